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
_MOST_VARIANTS = 20  # Augmenters make fewer of one text. A larger family of near copies comes from a template.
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
    """Enough of a model's rows to recognise them, and not to read them. Older runs kept only `hashes`."""

    hashes: np.ndarray
    """Of the rows that it trained on, as are `sketches`."""
    sketches: np.ndarray | None = None
    chosen_on: np.ndarray | None = None
    """The hashes of its validation rows."""

    @classmethod
    def of(cls, train: Examples) -> "KnownRows":
        return cls(row_hashes(train), row_sketches(train))

    def joined(self, other: "KnownRows | None") -> "KnownRows":
        if other is None:
            return self
        return KnownRows(*map(_concatenated, self, other))

    def with_validation(self, validation: Examples) -> "KnownRows":
        return self._replace(chosen_on=_concatenated(self.chosen_on, row_hashes(validation)))

    def trained_on(self) -> "KnownRows":
        return self._replace(chosen_on=None)

    def copies_in(self, examples: Examples) -> np.ndarray:
        return np.isin(row_hashes(examples), self.hashes)

    def seen_in(self, examples: Examples) -> dict[str, np.ndarray]:
        """The rows that would flatter the model, as a mask for each reason. No row has two."""
        hashes = row_hashes(examples)
        copies = np.isin(hashes, self.hashes)
        chosen = np.isin(hashes, () if self.chosen_on is None else self.chosen_on) & ~copies
        return {
            "in the training data": copies,
            "among the validation rows that chose the model": chosen,
            "near copies of training rows": self._variants_in(examples) & ~copies & ~chosen,
        }

    def has_seen(self, examples: Examples) -> np.ndarray:
        return np.any(list(self.seen_in(examples).values()), axis=0)

    def left_out_of(self, examples: Examples) -> Examples:
        """`examples` without the rows that were seen, which may leave none."""
        kept = examples
        for reason, seen in self.seen_in(examples).items():
            kept = kept.drop(np.isin(kept.row_ids, examples.row_ids[seen]), reason)
        return kept

    def _variants_in(self, examples: Examples) -> np.ndarray:
        """Near copies of a training row, but for those of a template: a new row of that is as new as any."""
        if self.sketches is None or not len(self.sketches):
            return np.zeros(len(examples), bool)
        sketches, original = row_sketches(examples), np.full(len(examples), -1)
        for known, asked in zip(_bands(self.sketches), _bands(sketches)):
            order = np.argsort(known, kind="stable")
            nearest = order[np.searchsorted(known, asked, sorter=order).clip(max=len(known) - 1)]
            original = np.where(_alike(self.sketches[nearest], sketches), nearest, original)
        if (original < 0).all():
            return np.zeros(len(examples), bool)
        families = _families(self.sketches)
        distinct = np.unique(self.sketches.view(f"V{_SKETCH_BYTES}"), return_index=True)[1]
        return (original >= 0) & (np.bincount(families[distinct])[families[original]] <= _MOST_VARIANTS)


def _concatenated(*arrays: np.ndarray | None) -> Any:
    given = [array for array in arrays if array is not None]
    return np.concatenate(given) if given else None


def copy_groups(examples: Examples) -> np.ndarray:
    """A number for each row, which it shares with its copies and near copies, and with theirs."""
    return _families(row_sketches(examples))


def _families(sketches: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = []
    for band in _bands(sketches):
        order = np.argsort(band, kind="stable")
        firsts = order[np.searchsorted(band[order], band[order])]
        for others in (firsts, np.roll(order, 1)):  # Each row meets its bucket's first, and the one before it.
            pairs = np.stack([order, others])[:, (band[order] == band[others]) & (order != others)]
            links.append(pairs[:, _alike(sketches[pairs[0]], sketches[pairs[1]])])
    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(sketches),) * 2)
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
