"""A source's rows in Arrow, before any column is chosen."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from attacktrain.data.limits import MAX_COLUMNS
from attacktrain.errors import UsageError

__all__ = ["Table"]

BATCH_ROWS = 8192
SAMPLE_ROWS = 500
T = TypeVar("T")


@dataclass(frozen=True)
class Table:
    """Every column of a source. Cells of delimited files and spreadsheets are strings, as they were typed."""

    arrow: pa.Table
    name: str
    has_header: bool = True
    separator: str | None = None
    dropped: Mapping[str, int] = field(default_factory=dict)
    #: For columns of class ids that come with names, such as a `datasets.ClassLabel`.
    label_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: Text columns and label column, where the form of the source settles them.
    layout: tuple[tuple[str, ...], str | None] | None = None
    #: What a reader of a figure should know of how the source was read.
    notes: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return self.arrow.column_names

    def __len__(self) -> int:
        return self.arrow.num_rows

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each row by column name. The n-th is the one that `Examples.row_ids` calls n."""
        for batch in self.arrow.to_batches(BATCH_ROWS):
            yield from batch.to_pylist()


def in_parts(items: Iterable[T], rows: int | None) -> Iterator[Iterator[T]]:
    """At least one part. None takes all the rows as one. Each must be read to its end before the next is asked for."""
    remaining = iter(items)
    yield islice(remaining, rows)
    for first in remaining:
        yield islice(chain([first], remaining), rows)


def batched(items: Iterable[object]) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_ROWS)):
        yield batch


def check_width(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise UsageError(f"{name} has over {MAX_COLUMNS:,} columns, which is the limit. Give one example to a row.")


def spell(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return None if value != value else repr(value).removesuffix(".0")
    if isinstance(value, int | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def as_strings(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array: Arrow's `take` on a chunked one joins the chunks anew at each call."""
    if pa.types.is_nested(column.type):
        parts = (column.slice(start, BATCH_ROWS).to_pylist() for start in range(0, len(column), BATCH_ROWS))
        column = pa.chunked_array([[spell(value) for value in part] for part in parts], pa.large_string())
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    column = column.cast(pa.large_string())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def to_array(values: Sequence[object]) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([spell(value) for value in values], pa.large_string())


def records_to_arrow(records: Iterable[Mapping[Any, Any]], name: str) -> pa.Table:
    """Records may differ in their keys and in the types of their values."""
    chunks: dict[Any, list[pa.Array]] = {}
    rows = 0
    for batch in batched(records):
        for key in dict.fromkeys(key for record in batch for key in record):
            if key not in chunks:
                chunks[key] = [pa.nulls(rows)]
                check_width(len(chunks), name)
        for key, parts in chunks.items():
            try:
                parts.append(to_array([record.get(key) for record in batch]))
            except UnicodeEncodeError as error:
                raise UsageError(
                    f"{name}: {key!r} holds half of a Unicode character (a lone surrogate) in "
                    f"{error.object[max(0, error.start - 30) : error.end]!r}. Remove it."
                ) from None
        rows += len(batch)
    return pa.table([_join(parts) for parts in chunks.values()], names=[str(key) for key in chunks])


def _join(parts: list[pa.Array]) -> pa.ChunkedArray:
    try:
        return pa.concat_tables([pa.table({"": part}) for part in parts], promote_options="permissive").column(0)
    except pa.ArrowException:
        return pa.chunked_array([as_strings(part) for part in parts])
