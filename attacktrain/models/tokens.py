"""Strings to token ids, with a private copy of a Hugging Face tokenizer."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from attacktrain.profile import spending
from attacktrain.text import Content

__all__ = ["TextEncoder", "Tokens"]

_CACHED_CHUNKS = 200_000


class Tokens(NamedTuple):
    ids: list[int]
    type_ids: list[int] | None = None


class TextEncoder:
    """Gives the ids that `tokenizer(text, truncation=True, max_length=...)` would, and leaves that tokenizer alone."""

    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.separator = f" {tokenizer.sep_token} " if tokenizer.sep_token else " "
        self.backend: Any = copy.deepcopy(getattr(tokenizer, "backend_tokenizer", None))
        self._splicer: _Splicer | None = None
        if self.backend is not None:
            self.backend.no_padding()
            self.backend.no_truncation()
            self.backend.encode_special_tokens = getattr(tokenizer, "split_special_tokens", False)
            self._splicer = _Splicer.where_exact(self.backend, max_length, tokenizer.truncation_side)
            self.backend.enable_truncation(max_length, direction=tokenizer.truncation_side)

    def _as_input(self, content: Content) -> Content:
        """Tokenizers take two fields at most: the third and later join the second."""
        if isinstance(content, str):
            return content
        return content[0] if len(content) == 1 else (content[0], self.separator.join(content[1:]))

    def __call__(self, contents: Sequence[Content]) -> list[Tokens]:
        with spending("tokenizer"):
            inputs = [content if type(content) is str else self._as_input(content) for content in contents]
            if self._splicer is None:
                return self._encode(inputs)
            return [self._splicer(entry) or self._encode([entry])[0] for entry in inputs]

    def _encode(self, inputs: list[Content]) -> list[Tokens]:
        if self.backend is None:
            encoded = self.tokenizer(inputs, truncation=True, max_length=self.max_length)
            return list(map(Tokens, encoded["input_ids"], encoded.get("token_type_ids", [None] * len(inputs))))
        return [Tokens(row.ids, row.type_ids) for row in self.backend.encode_batch_fast(inputs)]

    def with_offsets(self, contents: Sequence[Content]) -> list[tuple[Tokens, list[tuple[int, int] | None]]]:
        """Each row, and for each token the field and the position of its last character (None for special tokens)."""
        with spending("tokenizer"):
            rows = []
            for content, row in zip(contents, self.backend.encode_batch([self._as_input(c) for c in contents])):
                places = [
                    None if field is None or start == end else self._place(content, field, end - 1)
                    for field, (start, end) in zip(row.sequence_ids, row.offsets)
                ]
                rows.append((Tokens(row.ids, row.type_ids), places))
            return rows

    def _place(self, content: Content, field: int, position: int) -> tuple[int, int]:
        while 0 < field < len(content) - 1 and position >= len(content[field]):
            position -= len(content[field]) + len(self.separator)
            field += 1
        return field, position

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """The ids of each word as it would be in the middle of a sentence."""
        spaced = [" " + word for word in words]
        with spending("tokenizer"):
            if self.backend is None:
                return self.tokenizer(spaced, add_special_tokens=False)["input_ids"]
            return [row.ids for row in self.backend.encode_batch_fast(spaced, add_special_tokens=False)]


class _Splicer(dict[str, list[int]]):
    """Joins the remembered ids of space-separated chunks: a candidate differs from its parent in one chunk.

    This is exact for BERT's tokenizers, where nothing on one side of a space affects the tokens on the other.
    """

    def __init__(self, backend: Any, max_length: int) -> None:
        self.backend = copy.deepcopy(backend)
        self.max_length = max_length
        self.first, *_, self.last = backend.encode("a").ids

    @classmethod
    def where_exact(cls, backend: Any, max_length: int, truncation_side: str) -> _Splicer | None:
        parts = [type(part).__name__ for part in (backend.normalizer, backend.pre_tokenizer, backend.model)]
        added = backend.get_added_tokens_decoder().values()
        if parts != ["BertNormalizer", "BertPreTokenizer", "WordPiece"] or any(" " in t.content for t in added):
            return None
        if truncation_side != "right" or len(backend.encode("a").ids) != 3:
            return None
        splicer = cls(backend, max_length)
        pair = backend.encode("a b", "c")
        return splicer if splicer(("a b", "c")) == Tokens(pair.ids, pair.type_ids) else None

    def __missing__(self, chunk: str) -> list[int]:
        if len(self) >= _CACHED_CHUNKS:
            self.clear()
        ids = self.backend.encode(chunk, add_special_tokens=False).ids
        if len(chunk) <= 64:
            self[chunk] = ids
        return ids

    def __call__(self, entry: Content) -> Tokens | None:
        """None for a pair that has to be cut, which is left to the tokenizer's own rule."""
        lookup = self.__getitem__
        if isinstance(entry, str):
            ids = [self.first, *chain.from_iterable(map(lookup, entry.split(" ")))]
            del ids[self.max_length - 1 :]
            ids.append(self.last)
            return Tokens(ids)
        left = [self.first, *chain.from_iterable(map(lookup, entry[0].split(" "))), self.last]
        right = [*chain.from_iterable(map(lookup, entry[1].split(" "))), self.last]
        if len(left) + len(right) > self.max_length:
            return None
        return Tokens(left + right, [0] * len(left) + [1] * len(right))
