"""Shrinking a model and its tokenizer to a corpus."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol

import regex

from attacktrain.errors import UsageError
from attacktrain.models.vocabulary.checking import check_vocabulary, stamp_vocabulary
from attacktrain.models.vocabulary.settings import ids_in_settings, remap_settings
from attacktrain.models.vocabulary.tokenizer_file import keep_tokens, needed_ids
from attacktrain.models.vocabulary.weights import positions_after_pad, rebuild_rows, require_rows
from attacktrain.text import match_case

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

__all__ = ["trim_vocabulary"]

_BATCH_TEXTS = 1024
_WITNESSES = 20_000
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:['’-]\p{L}[\p{L}\p{M}]*)*")


class _Lexicon(Protocol):
    def neighbours(self, word: str, /) -> Iterable[str]: ...


def trim_vocabulary(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    texts: Iterable[object],
    *,
    lexicon: _Lexicon | None = None,
) -> tuple[Any, Any]:
    """Copies of `model` and `tokenizer` that hold only the tokens `texts` need, in their old order.

    An item of `texts` is a string, or a row whose strings all count. Other words are still spelled, in shorter
    pieces. With a `lexicon`, the replacements that an attack may offer for the corpus's words stay whole too.

    Args:
        model: A Hugging Face model.
        tokenizer: The model's tokenizer.
        texts: The corpus.
        lexicon: Also keep the tokens of the corpus's neighbours in it.

    Returns:
        The smaller model and its tokenizer.
    """
    rows = require_rows(model, tokenizer)
    check_vocabulary(model, tokenizer)
    used: set[int] = set()
    words: set[str] = set()
    witnesses: list[tuple[str, list[int]]] = []

    def read(strings: Iterator[str]) -> Iterator[str]:
        while batch := list(islice(strings, _BATCH_TEXTS)):
            for text, ids in zip(batch, _encode(tokenizer, batch)):
                if not used.issuperset(ids) and len(witnesses) < _WITNESSES:
                    witnesses.append((text, ids))
                used.update(ids)
                yield text

    for text in read(_strings(texts)):
        if lexicon is not None:
            words.update(_WORD.findall(text))
    if not used:
        raise UsageError("There are no texts to trim the vocabulary to. Give the corpus that the model will see.")
    if lexicon is not None:
        for _ in read(_replacements(words, lexicon)):
            pass

    used.update(id_ for id_ in ids_in_settings(model) if 0 <= id_ < rows)
    for module in positions_after_pad(model):
        used.update(range(module.position_embeddings.padding_idx + 1))
    # Rows past the tokenizer's end belong to no token.
    known = set(tokenizer.get_vocab().values())
    new_ids = {old: new for new, old in enumerate(sorted(needed_ids(tokenizer, used & known)))}
    trimmed_tokenizer = keep_tokens(tokenizer, new_ids)
    _verify(tokenizer, trimmed_tokenizer, new_ids, witnesses)

    trimmed = copy.deepcopy(model)
    rebuild_rows(trimmed, [(old,) for old in new_ids], new_ids.get(getattr(model.config, "pad_token_id", None) or 0))
    remap_settings(trimmed, lambda _, old: old if old < 0 else new_ids.get(old), rows, len(new_ids))
    stamp_vocabulary(trimmed, trimmed_tokenizer)
    # An adapter alone no longer rebuilds this model from its base.
    trimmed.config.attacktrain_new_embeddings = True
    return trimmed, trimmed_tokenizer


def _encode(tokenizer: PreTrainedTokenizerBase, texts: list[str]) -> list[list[int]]:
    return tokenizer(texts, return_attention_mask=False, return_token_type_ids=False, verbose=False)["input_ids"]


def _strings(item: object) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    elif isinstance(item, Iterable):
        # A DataFrame would give its column names.
        rows = item.itertuples(index=False) if hasattr(item, "itertuples") else item
        for part in item.values() if isinstance(item, Mapping) else rows:
            yield from _strings(part)


def _replacements(words: set[str], lexicon: _Lexicon) -> Iterator[str]:
    """In the case of the word they replace, both at the start of a text and after a space."""
    forms = set()
    for word in words:
        for other in lexicon.neighbours(word.lower()):
            forms.add(match_case(other, word))
    for form in sorted(forms):
        yield from (form, f" {form}")


def _verify(old: Any, new: Any, new_ids: dict[int, int], witnesses: list[tuple[str, list[int]]]) -> None:
    """Tokenizer classes rebuild parts of themselves as they load, and ids that moved would fail silently."""
    expected = {token: new_ids[id_] for token, id_ in old.get_vocab().items() if id_ in new_ids}
    encoded = _encode(new, [text for text, _ in witnesses]) if witnesses else []
    if new.get_vocab() != expected or any(
        got != [new_ids[id_] for id_ in ids] for got, (_, ids) in zip(encoded, witnesses)
    ):
        raise UsageError(
            f"{type(old).__name__} does not keep its ids when it is trimmed. "
            "Train a smaller tokenizer and use replace_vocabulary."
        )
