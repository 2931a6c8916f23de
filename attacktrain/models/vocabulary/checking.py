"""Whether a tokenizer's ids mean to a model what they mean to the tokenizer."""

from __future__ import annotations

import hashlib
import json
from typing import TYPE_CHECKING

from attacktrain.errors import UsageError
from attacktrain.models.vocabulary.weights import embedding_rows, positions_after_pad

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

__all__ = ["check_vocabulary"]

_STAMP_VERSION = 1
_REMEDY = "Load the tokenizer that was saved with this model, or fit the model to this one with replace_vocabulary."


def check_vocabulary(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
    """Raises `UsageError` if the two use different vocabularies. A pair that cannot be inspected passes.

    Args:
        model: A Hugging Face model.
        tokenizer: The model's tokenizer.
    """
    rows = embedding_rows(model)
    if rows is None or not hasattr(tokenizer, "get_vocab"):
        return
    vocabulary = tokenizer.get_vocab()
    last = max(vocabulary, key=vocabulary.__getitem__)
    if vocabulary[last] >= rows:
        raise UsageError(
            f"The tokenizer gives ids up to {vocabulary[last]} ({last!r}), but the model has {rows} embedding rows. "
            f"{_REMEDY} After adding tokens, call model.resize_token_embeddings(len(tokenizer))."
        )
    config = getattr(model, "config", None)
    stamp = getattr(config, "attacktrain_vocabulary", None)
    if stamp and stamp.get("version") == _STAMP_VERSION and stamp["sha256"] != _digest(vocabulary, stamp["tokens"]):
        raise UsageError(
            f"The model was fitted to a vocabulary of {stamp['tokens']} tokens, and this tokenizer's "
            f"{len(vocabulary)} are other ones. {_REMEDY}"
        )
    for role in ("pad", "eos", "bos"):
        _check_special(model, tokenizer, role, rows)
    if not stamp and rows > 2 * len(vocabulary) + 1000:  # models pad their tables, but not so far
        raise UsageError(
            f"The tokenizer has {len(vocabulary)} tokens, but the model has {rows} embedding rows. If only the "
            f"tokenizer was trimmed, its ids now mean other tokens. {_REMEDY} If they do belong together, call "
            "model.resize_token_embeddings(len(tokenizer))."
        )


def _check_special(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, role: str, rows: int) -> None:
    config = getattr(model, "config", None)
    setting, theirs = getattr(config, f"{role}_token_id", None), getattr(tokenizer, f"{role}_token_id", None)
    # An id outside the table is a default of the config class that nobody set.
    ours = [id_ for id_ in (setting if isinstance(setting, list) else [setting]) if id_ is not None and 0 <= id_ < rows]
    if not ours or theirs is None or theirs in ours:
        return
    # Published models often name another special token than their tokenizer does. That is harmless unless the
    # model itself looks for the id in its input.
    read_by_model = getattr(config, "is_encoder_decoder", False) and role != "bos"
    if role == "pad":
        read_by_model |= bool(positions_after_pad(model)) or hasattr(model, "score")
    special = {*tokenizer.all_special_ids, *getattr(tokenizer, "added_tokens_decoder", ())}
    if read_by_model or not special.intersection(ours):
        raise UsageError(
            f"The model's {role}_token_id is {setting}, but the tokenizer's is {theirs}. "
            f"{_REMEDY} If they do belong together, set model.config.{role}_token_id = {theirs}."
        )


def stamp_vocabulary(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
    """Records the vocabulary in the config, so that another of the same size is not taken for it."""
    vocabulary = tokenizer.get_vocab()
    tokens = max(vocabulary.values()) + 1
    stamp = {"version": _STAMP_VERSION, "tokens": tokens, "sha256": _digest(vocabulary, tokens)}
    model.config.attacktrain_vocabulary = stamp


def _digest(vocabulary: dict[str, int], tokens: int) -> str:
    """Tokens added later do not count."""
    return hashlib.sha256(
        json.dumps(sorted(item for item in vocabulary.items() if item[1] < tokens)).encode()
    ).hexdigest()
