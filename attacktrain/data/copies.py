"""Finding rows that are copies or near copies of each other, in time and memory that grow with the rows alone."""

import hashlib
import zlib
from typing import Any, NamedTuple

import numpy as np
import regex

from attacktrain.data.examples import Examples
from attacktrain.data.table import batched

__all__: list[str] = []

NEAR_COPY_SIMILARITY = 0.6
"""The least Jaccard similarity of two texts' sets of words. Two variants of a row with a tenth changed have 0.67."""
_FEWEST_WORDS = 6  # Shorter texts share most of their words by chance.
_SKETCH_BYTES = 64
_WORD = regex.compile(r"\w+")
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"attacktrain").digest(8 * _SKETCH_BYTES), "<u8") | np.uint64(1)


def _folded(content: Any) -> str:
    return (content if isinstance(content, str) else " ".join(content)).casefold()


def _hash(text: str) -> int:
    letters = "".join(filter(str.isalnum, "".join(_WORD.findall(text)))) or text
    return int.from_bytes(hashlib.blake2b(letters.encode(errors="replace"), digest_size=8).digest(), "little")


def row_hashes(examples: Examples) -> np.ndarray:
    """The same for texts that differ only in case, spacing and punctuation."""
    return np.fromiter((_hash(_folded(text)) for text, _ in examples), np.uint64, len(examples))


def row_sketches(examples: Examples) -> np.ndarray:
    """A MinHash of each text's words, a byte from each permutation. Two sketches agree about as much as the sets do."""

    def features(text: str) -> list[int]:
        words = set(_WORD.findall(text))
        return [zlib.crc32(word.encode()) for word in words] if len(words) >= _FEWEST_WORDS else [_hash(text)]

    blocks = [np.empty((0, _SKETCH_BYTES), np.uint8)]
    for batch in batched(features(_folded(text)) for text, _ in examples):
        values = np.fromiter((value for row in batch for value in row), np.uint64)
        starts = np.cumsum([0, *map(len, batch[:-1])])
        least = [np.minimum.reduceat(values * multiplier, starts) >> np.uint64(32) for multiplier in _MULTIPLIERS]
        blocks.append(np.stack(least, axis=1).astype(np.uint8))
    return np.concatenate(blocks)


def _bands(sketches: np.ndarray) -> np.ndarray:
    """Four bytes at a time. Near copies almost surely agree on some band, so only such rows are compared."""
    return np.ascontiguousarray(sketches).view(np.uint32).T


def _alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first == second).mean(1) >= NEAR_COPY_SIMILARITY


class KnownRows(NamedTuple):
    """Enough of some rows to recognise them, and not to read them. Older runs kept no sketches."""

    hashes: np.ndarray
    sketches: np.ndarray | None = None

    @classmethod
    def of(cls, examples: Examples) -> "KnownRows":
        return cls(row_hashes(examples), row_sketches(examples))

    def joined(self, other: "KnownRows | None") -> "KnownRows":
        if other is None:
            return self
        sketches = [part.sketches for part in (self, other) if part.sketches is not None]
        return KnownRows(np.concatenate([self.hashes, other.hashes]), np.concatenate(sketches) if sketches else None)

    def copies_in(self, examples: Examples) -> np.ndarray:
        return np.isin(row_hashes(examples), self.hashes)

    def left_out_of(self, examples: Examples) -> Examples:
        """`examples` without the copies of these rows, unless that would leave none."""
        copies = self.copies_in(examples)
        return examples if copies.all() else examples.drop(copies, "in the training data")

    def count_in(self, examples: Examples) -> tuple[int, int]:
        """How many of `examples` are copies of these rows, and how many others are near copies."""
        exact = self.copies_in(examples)
        near = np.zeros(len(examples), bool)
        if self.sketches is not None and len(self.sketches):
            sketches = row_sketches(examples)
            for known, asked in zip(_bands(self.sketches), _bands(sketches)):
                order = np.argsort(known, kind="stable")
                nearest = order[np.searchsorted(known, asked, sorter=order).clip(max=len(known) - 1)]
                near |= _alike(self.sketches[nearest], sketches)
        return int(exact.sum()), int((near & ~exact).sum())


def copy_groups(examples: Examples) -> np.ndarray:
    """A number for each row, which it shares with its copies and near copies, and with theirs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    sketches, links = row_sketches(examples), []
    for band in _bands(sketches):
        order = np.argsort(band, kind="stable")
        firsts = order[np.searchsorted(band[order], band[order])]
        for others in (firsts, np.roll(order, 1)):  # Each row meets its bucket's first, and the one before it.
            pairs = np.stack([order, others])[:, (band[order] == band[others]) & (order != others)]
            links.append(pairs[:, _alike(sketches[pairs[0]], sketches[pairs[1]])])
    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(examples),) * 2)
    return connected_components(graph, directed=False)[1]


def split_apart(examples: Examples, held_out: int, seed: int, stratify: bool) -> tuple[Examples, Examples]:
    """As `Examples.split`, but a row is held out with its near copies, where the groups are small enough for that."""
    by_row = examples.split(held_out, seed, stratify)
    groups = copy_groups(examples)
    firsts = np.sort(np.unique(groups, return_index=True)[1])
    if len(firsts) in (1, len(examples)):
        return by_row
    count = min(len(firsts) - 1, max(1, round(held_out * len(firsts) / len(examples))))
    chosen = examples.select(firsts).split(count, seed, stratify)[1]
    held = np.isin(groups, groups[np.isin(examples.row_ids, chosen.row_ids)])
    train, validation = examples.select(np.flatnonzero(~held)), examples.select(np.flatnonzero(held))
    keeps_classes = not stratify or len(train.label_values().unique()) == len(examples.label_values().unique())
    return (train, validation) if keeps_classes and held_out / 3 <= len(validation) <= 3 * held_out else by_row
