"""Giving a model a new tokenizer."""

from __future__ import annotations

import copy
import re
from typing import TYPE_CHECKING, Any

from attacktrain.errors import UsageError
from attacktrain.models.vocabulary.checking import check_vocabulary, stamp_vocabulary
from attacktrain.models.vocabulary.settings import remap_settings
from attacktrain.models.vocabulary.weights import move_positions, rebuild_rows, require_rows

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

__all__ = ["replace_vocabulary"]

#: Each special token's role, and the roles that stand in for it where a tokenizer lacks it.
_ROLES = {
    "pad": ("pad",),
    "eos": ("eos", "sep"),
    "bos": ("bos", "cls"),
    "sep": ("sep", "eos"),
    "cls": ("cls", "bos"),
    "unk": ("unk",),
    "mask": ("mask",),
}


def replace_vocabulary(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, new_tokenizer: PreTrainedTokenizerBase
) -> tuple[Any, Any]:
    """Copies of `model` and `new_tokenizer` that belong together. The arguments are left as they were.

    A token of both vocabularies keeps its row, as does a special token under a new name. Any other starts as the
    mean of its pieces under the old tokenizer. The new weights are frozen or trainable as the old ones were.

    Args:
        model: A Hugging Face model.
        tokenizer: The model's tokenizer.
        new_tokenizer: The tokenizer that the model is to use.

    Returns:
        The new model and its tokenizer.
    """
    rows = require_rows(model, tokenizer)
    require_rows(model, new_tokenizer)
    check_vocabulary(model, tokenizer)
    new_tokenizer = _fitted_copy(new_tokenizer, tokenizer, model)
    old_vocabulary, new_vocabulary = tokenizer.get_vocab(), new_tokenizer.get_vocab()

    renamed = {}
    for role in reversed(_ROLES):  # the earlier role wins where one token has two
        if (new := getattr(new_tokenizer, f"{role}_token_id")) is not None:
            renamed[new] = _special(tokenizer, role)
    splitter = _Splitter(tokenizer, new_tokenizer)
    sources: list[list[int]] = [[] for _ in range(max(new_vocabulary.values()) + 1)]
    for token, id_ in new_vocabulary.items():
        same = old_vocabulary.get(token, renamed.get(id_))
        sources[id_] = splitter.old_pieces(token) if same is None else [same]

    def new_id(setting: str, old: int) -> int | None:
        roles = [role for role in _ROLES if getattr(tokenizer, f"{role}_token_id") == old]
        if (named_role := setting.partition("_")[0]) in _ROLES:
            roles.insert(0, named_role)
        by_role = (id_ for role in roles if (id_ := _special(new_tokenizer, role)) is not None)
        found = next(by_role, new_vocabulary.get(tokenizer.backend_tokenizer.id_to_token(old)) if old >= 0 else old)
        if found is None and setting == "decoder_start_token_id":
            raise UsageError(
                "The new tokenizer has no token for the decoder to start from. Set its bos and eos tokens."
            )
        return found

    replaced = copy.deepcopy(model)
    rebuild_rows(replaced, sources, new_tokenizer.pad_token_id)
    remap_settings(replaced, new_id, rows, len(sources))
    if new_tokenizer.pad_token_id is not None:
        move_positions(replaced, new_tokenizer.pad_token_id)
    stamp_vocabulary(replaced, new_tokenizer)
    replaced.config.attacktrain_new_embeddings = True
    return replaced, new_tokenizer


def _special(tokenizer: PreTrainedTokenizerBase, role: str) -> int | None:
    return next((id_ for name in _ROLES[role] if (id_ := getattr(tokenizer, f"{name}_token_id")) is not None), None)


def _fitted_copy(new: Any, old: Any, model: PreTrainedModel) -> Any:
    """What the old tokenizer knew of the model carries over: its length, its inputs, and its need of padding."""
    new = copy.deepcopy(new)
    if new.pad_token is None and getattr(model.config, "pad_token_id", None) is not None:
        new.add_special_tokens({"pad_token": old.pad_token or "<pad>"})
    new.model_max_length = new.init_kwargs["model_max_length"] = old.model_max_length
    if "token_type_ids" not in old.model_input_names:
        names = [name for name in new.model_input_names if name != "token_type_ids"]
        new.model_input_names = new.init_kwargs["model_input_names"] = names
    return new


class _Splitter:
    """Cuts a token of the new vocabulary into tokens of the old, minding whether it starts a word."""

    def __init__(self, old: Any, new: Any) -> None:
        self.old, self.new = old.backend_tokenizer, new.backend_tokenizer
        self.encode, self.unknown = old.encode, old.unk_token_id
        self.old_prefix = getattr(self.old.model, "continuing_subword_prefix", None)
        self.new_prefix = getattr(self.new.model, "continuing_subword_prefix", None)
        self.added = set(new.get_added_vocab())

    def old_pieces(self, token: str) -> list[int]:
        if token in self.added:
            text = token
        elif self.new_prefix:
            text = token.removeprefix(self.new_prefix) if token.startswith(self.new_prefix) else f" {token}"
        else:
            text = self.new.decoder.decode([token]) if self.new.decoder else token
            text = f" {text.lstrip()}" if token[0] in "▁Ġ" else text
        if "\ufffd" in text or re.fullmatch("<0x[0-9A-F]{2}>", text):
            return []  # part of a character
        inside_word = not text.startswith(" ") and token not in self.added
        if inside_word and self.old_prefix:
            return self._continuation(self.old.normalizer.normalize_str(text) if self.old.normalizer else text)
        if inside_word and type(self.old.model).__name__ == "Unigram":
            ids = [piece.id for piece in self.old.model.tokenize(text)]  # `encode` would mark a word's start
        else:
            ids = self.encode(text, add_special_tokens=False)
        return [id_ for id_ in ids if id_ != self.unknown]

    def _continuation(self, text: str) -> list[int]:
        ids = []
        while text:
            for end in range(len(text), 0, -1):
                if (id_ := self.old.token_to_id(f"{self.old_prefix}{text[:end]}")) is not None:
                    ids.append(id_)
                    break
            text = text[end:]
        return ids
