"""Keeping a `</s>` or `[SEP]` that a text spells out from being read as the special token."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

__all__ = ["private_backend", "reserved_tokens"]

_ROLES = ("bos_token", "eos_token", "sep_token", "cls_token", "pad_token", "mask_token")
_NONCHARACTER = "\ufdd0"  # Unicode keeps it for a program's internal use.


def reserved_tokens(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """The tokens that frame or pad a text. Those of a chat template are left out: a prompt has to spell them."""
    template = str(getattr(tokenizer, "chat_template", None) or "")
    tokens = {role: str(token) for role in _ROLES if (token := getattr(tokenizer, role, None))}
    in_template = {token for role, token in tokens.items() if role in template or token in template}
    return sorted(set(tokens.values()) - in_template)


def private_backend(tokenizer: PreTrainedTokenizerBase) -> tuple[Any, dict[str, str]]:
    """Copies a fast tokenizer's backend, with the reserved tokens under spellings that no text has.

    `split_special_tokens` would not do: a SentencePiece vocabulary holds `</s>` as a piece too, and the attacks
    themselves write the separator and the unknown token.

    Args:
        tokenizer: A Hugging Face tokenizer that has a `backend_tokenizer`.

    Returns:
        The copy, and the new spelling of each reserved token.
    """
    backend = tokenizer.backend_tokenizer
    spec = json.loads(backend.to_str())
    model, reserved = spec["model"], set(reserved_tokens(tokenizer))
    merges = (merge.split(" ") if isinstance(merge, str) else merge for merge in model.get("merges", ()))
    reserved.difference_update(piece for left, right in merges for piece in (left, right, left + right))
    spellings = {}
    for token in spec["added_tokens"]:
        if token["content"] in reserved:
            spellings[token["content"]] = _NONCHARACTER + token["content"]
            token.update(content=spellings[token["content"]], normalized=False)
    if isinstance(model["vocab"], dict):
        model["vocab"] = {spellings.get(piece, piece): index for piece, index in model["vocab"].items()}
    else:
        model["vocab"] = [(spellings.get(piece, piece), score) for piece, score in model["vocab"]]
    if model.get("unk_token") in spellings:
        model["unk_token"] = spellings[model["unk_token"]]
    return type(backend).from_str(json.dumps(spec)), spellings
