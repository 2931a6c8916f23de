"""Texts and labels, kept in Arrow."""

import hashlib
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from attacktrain.data.lists import is_list
from attacktrain.data.table import BATCH_ROWS, as_strings, spell
from attacktrain.errors import UsageError
from attacktrain.messages import listing

__all__ = ["Examples"]

Example = tuple[Any, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Examples(Sequence[Example]):
    """A sequence of (text, label); the text is a tuple where there are several text columns.

    `load_examples` makes one. A selection shares its parent's arrays and owns only its `row_ids`: each row's number
    among the source's data rows, from 0.

    Args:
        name: The source, as messages call it.
        text_columns: The columns that the texts come from.
        label_column: None if the rows have no labels.
        row_ids: The selected rows.
        text_arrays: Each text column, for all rows of the source.
        label_array: Their labels.
        spelling_array: Their labels as the source spells them.
        label_names: Where labels are class ids that have names.
        dropped: The rows that were left out, by reason.
        notes: What was assumed in reading, for the warnings.
        answered: Marks the source's rows whose label is only a model's answer.
    """

    name: str
    text_columns: tuple[str, ...]
    label_column: str | None
    row_ids: np.ndarray
    # These three hold every row of the source, the dropped ones too.
    text_arrays: tuple[pa.Array, ...]
    label_array: pa.Array
    spelling_array: pa.Array
    #: Where labels are class ids that have names.
    label_names: tuple[str, ...] | None = None
    dropped: Mapping[str, int] = field(default_factory=dict)
    #: What a reader of a figure should know of how the rows and their labels were read.
    notes: tuple[str, ...] = ()
    answered: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.row_ids)

    def __repr__(self) -> str:
        return f"Examples({self.name!r}, rows={len(self)}, text={self.text_columns}, label={self.label_column!r})"

    @overload
    def __getitem__(self, index: int) -> Example: ...

    @overload
    def __getitem__(self, index: slice) -> "Examples": ...

    def __getitem__(self, index: int | slice) -> "Example | Examples":
        if isinstance(index, slice):
            return replace(self, row_ids=self.row_ids[index])
        row = int(self.row_ids[operator.index(index)])
        texts = tuple(array[row].as_py() for array in self.text_arrays)
        return texts[0] if len(texts) == 1 else texts, self.label_array[row].as_py()

    def __iter__(self) -> Iterator[Example]:
        for start in range(0, len(self), BATCH_ROWS):
            yield from self._fetch(self.row_ids[start : start + BATCH_ROWS])

    def _fetch(self, rows: np.ndarray) -> list[Example]:
        wanted = pa.array(rows)
        fields = [array.take(wanted).to_pylist() for array in self.text_arrays]
        return list(zip(fields[0] if len(fields) == 1 else zip(*fields), self.label_array.take(wanted).to_pylist()))

    def _rows_at(self, indices: Iterable[int]) -> np.ndarray:
        positions = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
        return self.row_ids[positions] if positions.size else self.row_ids[:0]

    def take(self, indices: Iterable[int]) -> list[Example]:
        return self._fetch(self._rows_at(indices))

    def select(self, indices: Iterable[int]) -> "Examples":
        return replace(self, row_ids=self._rows_at(indices))

    def drop(self, unwanted: np.ndarray, reason: str) -> "Examples":
        """Without the rows that the mask marks, which are counted in `dropped`."""
        if not unwanted.any():
            return self
        dropped = {**self.dropped, reason: self.dropped.get(reason, 0) + int(unwanted.sum())}
        return replace(self, row_ids=self.row_ids[~unwanted], dropped=dropped)

    def noting(self, note: str) -> "Examples":
        return self if note in self.notes else replace(self, notes=(*self.notes, note))

    def sample(self, n: int, seed: int = 0) -> "Examples":
        """`n` rows drawn from the whole, in their own order; -1 for all. A larger sample holds the smaller ones."""
        if n < -1:
            raise UsageError(f"Cannot take {n} examples. Give a count, or -1 for every row.")
        if n == -1 or n >= len(self):
            return self
        return self.select(np.sort(self._shuffled(seed)[:n]))

    def _shuffled(self, seed: int) -> np.ndarray:
        # Unlike Generator's, this stream is the same in every numpy release.
        return np.random.RandomState(seed % 2**32).permutation(len(self))

    def split(self, held_out: int, seed: int = 0, stratify: bool = False) -> tuple["Examples", "Examples"]:
        """The rows to train on and `held_out` others. Stratified, each label keeps its share and a row to train on."""
        if not 0 <= held_out < len(self):
            raise UsageError(
                f"Cannot hold out {held_out} of the {len(self)} rows of {self.name}. Add rows, or give --eval-dataset."
            )
        order = self._shuffled(seed)
        if stratify and self.label_column is not None:
            classes = self.label_values().dictionary_encode(null_encoding="encode").indices.to_numpy()[order]
            sizes = np.bincount(classes)
            rank = np.empty(len(self))
            rank[np.argsort(classes, kind="stable")] = np.arange(len(self)) - np.repeat(sizes.cumsum() - sizes, sizes)
            # Each class is spread evenly over [0, 1), so any prefix is proportional. Its last row goes last.
            place = (rank + 0.5) / sizes[classes] + (rank == sizes[classes] - 1)
            order = order[np.argsort(place, kind="stable")]
        return self.select(np.sort(order[held_out:])), self.select(np.sort(order[:held_out]))

    def is_answered(self) -> np.ndarray:
        """For each row: whether it came without a label, and has a model's answer in its place."""
        return np.zeros(len(self), bool) if self.answered is None else self.answered[self.row_ids]

    def label_values(self) -> pa.Array:
        return self.label_array.take(self.row_ids)

    @property
    def labels(self) -> np.ndarray:
        return self.label_values().to_numpy(zero_copy_only=False, writable=True)

    def label_counts(self) -> dict[str, int]:
        """How often each label, or each type of entity, occurs, as the source spells it and commonest first."""
        spellings = self.spelling_array.take(self.row_ids).drop_null()
        counts = pc.value_counts(pc.list_flatten(spellings) if is_list(spellings.type) else spellings)
        pairs = zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist())
        return dict(sorted(pairs, key=lambda pair: (-pair[1], pair[0])))

    def keep_labels(self, labels: Iterable[object]) -> "Examples":
        """Only the rows that have one of `labels`, by value or by spelling, in any case."""
        wanted = pa.array([str(spell(label)).strip().lower() for label in labels], pa.large_string())
        keep = np.zeros(len(self), dtype=bool)
        spellings = self.spelling_array.take(self.row_ids)
        if is_list(spellings.type):
            found = pc.is_in(pc.utf8_lower(pc.list_flatten(spellings)), wanted)
            keep[pc.list_parent_indices(spellings).filter(found).to_numpy()] = True
        else:
            for array in (self.label_values(), spellings):
                keep |= pc.is_in(pc.utf8_lower(array.cast(pa.large_string())), wanted).to_numpy(zero_copy_only=False)
        if not keep.any():
            raise UsageError(
                f"No row of {self.name} has the label {listing(wanted.to_pylist())}. "
                f"Its labels are {listing(self.label_counts())}."
            )
        return self.drop(~keep, "label filtered out")

    def fingerprint(self) -> str:
        """A hash of the texts and labels in order, whatever the source's name or format."""
        digest = hashlib.sha256(f"{len(self)} rows, {len(self.text_arrays)} texts".encode())
        for start in range(0, len(self), BATCH_ROWS):
            for array in (*self.text_arrays, self.label_array):
                cells = array.take(self.row_ids[start : start + BATCH_ROWS])
                cells = as_strings(cells) if is_list(cells.type) else cells.cast(pa.large_string())
                digest.update(pc.binary_length(cells).fill_null(-1).to_numpy().astype("<i8").tobytes())
                digest.update("".join(cells.drop_null().to_pylist()).encode())
        return digest.hexdigest()
