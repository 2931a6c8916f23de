"""Rows of token ids as bytes, which are joined and cut without a Python loop over tokens."""

from __future__ import annotations

import copy
import sys
from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from attacktrain.text import Candidates, Content
from attacktrain.text.text import spliced_string

__all__ = ["PackedTokens", "Splicer", "TokenRows", "Tokens"]

_CACHED_CHUNKS = 200_000
_BYTES_PER_ID = array("i").itemsize


class Tokens(NamedTuple):
    ids: list[int]
    type_ids: list[int] | None = None


class PackedTokens(NamedTuple):
    """Rows laid end to end."""

    ids: np.ndarray
    lengths: np.ndarray
    type_ids: np.ndarray | None


def _as_bytes(ids: Iterable[int]) -> bytes:
    return array("i", ids).tobytes()


class TokenRows:
    """Each row's ids as C ints; and by position, a byte for each token's segment, for the rows that have several."""

    def __init__(self, rows: Iterable[Tokens] = ()) -> None:
        self.ids: list[bytes] = []
        self.type_ids: dict[int, bytes] = {}
        for row in rows:
            self.append(row)

    def append(self, row: Tokens) -> None:
        if row.type_ids and any(row.type_ids):
            self.type_ids[len(self.ids)] = bytes(row.type_ids)
        self.ids.append(_as_bytes(row.ids))

    def lengths(self) -> np.ndarray:
        return np.fromiter(map(len, self.ids), np.int64, len(self.ids)) // _BYTES_PER_ID

    def tokens(self, positions: Iterable[int]) -> list[Tokens]:
        types = self.type_ids
        return [Tokens(array("i", self.ids[i]).tolist(), list(types[i]) if i in types else None) for i in positions]

    def packed(self, positions: Sequence[int] | None = None) -> PackedTokens:
        """The rows at these positions, or all."""
        positions = range(len(self.ids)) if positions is None else positions
        rows = list(map(self.ids.__getitem__, positions))
        lengths = np.fromiter(map(len, rows), np.int64, len(rows)) // _BYTES_PER_ID
        type_ids = None
        if self.type_ids:
            segments = (self.type_ids.get(i) or bytes(len(row) // _BYTES_PER_ID) for i, row in zip(positions, rows))
            type_ids = np.frombuffer(b"".join(segments), np.uint8).astype(np.intc)
        return PackedTokens(np.frombuffer(bytearray().join(rows), np.intc), lengths, type_ids)


class Splicer(dict[str, bytes]):
    """Remembers the ids of space-separated chunks. A candidate's row is its parent's with one chunk exchanged.

    This is exact for BERT's tokenizers, where nothing on one side of a space affects the tokens on the other.
    """

    def __init__(self, backend: Any, max_length: int) -> None:
        self.backend = copy.deepcopy(backend)
        # A word of small letters reaches the vocabulary as it is, unless an added token could match inside it.
        added = (backend.normalizer.normalize_str(t.content) for t in backend.get_added_tokens_decoder().values())
        self.model = None if any(token.isalpha() for token in added) else self.backend.model
        self.longest_word = backend.model.max_input_chars_per_word
        self.limit = max_length * _BYTES_PER_ID
        self.first, *_, self.last = (_as_bytes([token]) for token in backend.encode("a").ids)

    @classmethod
    def where_exact(cls, backend: Any, max_length: int, truncation_side: str) -> Splicer | None:
        """None for a tokenizer whose ids it could not reproduce."""
        parts = [type(part).__name__ for part in (backend.normalizer, backend.pre_tokenizer, backend.model)]
        added = backend.get_added_tokens_decoder().values()
        if parts != ["BertNormalizer", "BertPreTokenizer", "WordPiece"] or any(" " in t.content for t in added):
            return None
        if truncation_side != "right" or len(backend.encode("a").ids) != 3:
            return None
        splicer, rows, pair = cls(backend, max_length), TokenRows(), backend.encode("a b", "c")
        agrees = splicer.add(("a b", "c"), rows) and rows.tokens([0]) == [Tokens(pair.ids, pair.type_ids)]
        return splicer if agrees else None

    def __missing__(self, chunk: str) -> bytes:
        if len(self) >= _CACHED_CHUNKS:
            self.clear()
        if self.model is None or not (chunk.isascii() and chunk.isalpha() and chunk.islower()):
            ids = _as_bytes(self.backend.encode(chunk, add_special_tokens=False).ids)
        elif len(chunk) <= self.longest_word and (whole := self.model.token_to_id(chunk)) is not None:
            ids = whole.to_bytes(_BYTES_PER_ID, sys.byteorder)
        else:
            ids = _as_bytes([token.id for token in self.model.tokenize(chunk)])
        if len(chunk) <= 64:
            self[chunk] = ids
        return ids

    def _ids(self, string: str) -> bytes:
        return b"".join(map(self.__getitem__, string.split(" ")))

    def add(self, entry: Content, rows: TokenRows) -> bool:
        """Appends a string's or a pair's row. False for a pair that has to be cut, by the tokenizer's own rule."""
        if isinstance(entry, str):
            rows.ids.append((self.first + self._ids(entry))[: self.limit - _BYTES_PER_ID] + self.last)
            return True
        left, right = self.first + self._ids(entry[0]) + self.last, self._ids(entry[1]) + self.last
        if len(left) + len(right) > self.limit:
            return False
        rows.type_ids[len(rows.ids)] = _segments(len(left), len(right))
        rows.ids.append(left + right)
        return True

    def add_candidates(self, candidates: Candidates, rows: TokenRows) -> bool:
        """Appends a row for each. False, with none appended, if they have to be rendered as strings."""
        parent = candidates.parent
        content = parent.content
        if parent.has_deletions or (not isinstance(content, str) and len(content) != 2):
            return False
        if isinstance(content, str):
            spliced = self._edited(content, candidates, self.first, self.last)
            if max(map(len, spliced)) > self.limit:
                spliced = [
                    row if len(row) <= self.limit else row[: self.limit - _BYTES_PER_ID] + self.last for row in spliced
                ]
            rows.ids += spliced
            return True
        fields = set(map(parent.field_of, candidates.slots))
        if fields == {0}:
            right = self._ids(content[1]) + self.last
            spliced = self._edited(content[0], candidates, self.first, self.last + right)
            segments = [_segments(len(row) - len(right), len(right)) for row in spliced]
        elif fields == {1}:
            left = self.first + self._ids(content[0]) + self.last
            spliced = self._edited(content[1], candidates, left, self.last)
            segments = [_segments(len(left), len(row) - len(left)) for row in spliced]
        if len(fields) > 1 or max(map(len, spliced)) > self.limit:
            return False
        rows.type_ids.update(enumerate(segments, len(rows.ids)))
        rows.ids += spliced
        return True

    def _edited(self, string: str, candidates: Candidates, opening: bytes, closing: bytes) -> list[bytes]:
        """The ids of `string` under each edit, between `opening` and `closing`."""
        slots, words = candidates.slots, candidates.words
        if slots.count(slots[0]) == len(slots) and "" not in words:
            start, end = candidates.parent.span(slots[0])
            *earlier, prefix = string[:start].split(" ")
            suffix, *later = string[end:].split(" ")
            head, tail = opening + b"".join(map(self.__getitem__, earlier)), b"".join(map(self.__getitem__, later))
            tail += closing
            return [head + self[prefix + word + suffix] + tail for word in words]
        chunks = string.split(" ")
        pieces = list(map(self.__getitem__, chunks))
        whole = b"".join([opening, *pieces, closing])
        offsets = list(accumulate(map(len, pieces), initial=len(opening)))
        spliced, spans = [], candidates.parent.spans
        for slot, word in zip(slots, words):
            start, end = spans[slot]
            first = string.count(" ", 0, start)
            if chunks[first] == string[start:end] and string[start - 1 : start] in " ":
                spliced.append(whole[: offsets[first]] + self[word] + whole[offsets[first + 1] :])
                continue
            # The word shares its chunk with a mark, or holds a space. A deletion may join the chunks beside it.
            last = min(first + string.count(" ", start, end) + 1, len(chunks) - 1)
            left = string.rfind(" ", 0, start) + 1 - (len(chunks[first - 1]) + 1 if first else 0)
            first = max(0, first - 1)
            nearby = " ".join(chunks[first : last + 1])
            middle = self._ids(spliced_string(nearby, start - left, end - left, word))
            spliced.append(whole[: offsets[first]] + middle + whole[offsets[last + 1] :])
        return spliced


def _segments(first: int, second: int) -> bytes:
    return bytes(first // _BYTES_PER_ID) + b"\1" * (second // _BYTES_PER_ID)
