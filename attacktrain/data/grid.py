"""From the rows of a delimited file or a sheet to a table: where it starts, and whether it has a header."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from attacktrain.data.names import expected_names, is_number, is_sentence, plain
from attacktrain.data.options import DataOptions
from attacktrain.data.table import SAMPLE_ROWS, Table, batched, check_width, in_parts
from attacktrain.errors import UsageError
from attacktrain.messages import listing

__all__: list[str] = []

Line = tuple[int, list[str]]
TITLE_ROWS = 30


def filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def extent(row: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell.strip()), default=0)


def usual(counts: Iterable[int]) -> int:
    """The commonest count; the larger of a tie."""
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def named_header(rows: list[list[str]], options: DataOptions) -> int | None:
    """The row that names a column we know, if what stands above it can only be a title."""
    expected, width = expected_names(options), usual(map(filled, rows))
    candidates = []
    for position, row in enumerate(rows[:TITLE_ROWS]):
        known = sum(plain(cell) in expected for cell in row)
        if known > 1:
            return position
        if not known or filled(row) < min(2, width) or any(filled(above) >= max(width, 2) for above in rows[:position]):
            continue
        if (width > 1 or position < 3) and not _continues_into(row, rows[position + 1 :]):
            candidates.append(position)
    return candidates[0] if candidates else None


def _columns_below(row: list[str], rest: list[list[str]]) -> Iterator[tuple[str, list[str]]]:
    for position, cell in enumerate(row):
        below = [other[position].strip() for other in rest if position < len(other) and other[position].strip()]
        if cell.strip() and below:
            yield cell.strip(), below


def _numeric(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) >= 0.8 * len(cells)


def _continues_into(row: list[str], rest: list[list[str]]) -> bool:
    """Whether `row` is of a kind with the rows below it, and so is data."""
    columns = list(_columns_below(row, [other for other in rest if other != row]))
    if any(_numeric(below) and not is_number(cell) for cell, below in columns):
        return False
    return any((is_number(cell) and _numeric(below)) or cell in below for cell, below in columns)


def _is_header(row: list[str], rest: list[list[str]], name: str) -> bool:
    columns = list(_columns_below(row, rest))
    cells = [cell for cell, _ in columns]
    if len(cells) > 1 and cells == [str(position) for position in range(len(cells))]:
        return True  # pandas numbers columns that have no names
    if any(_numeric(below) and not is_number(cell) for cell, below in columns):
        return True
    if _continues_into(row, rest):
        return False
    if not any(map(is_sentence, cells)) and any(sum(map(is_sentence, below)) > len(below) / 2 for _, below in columns):
        return True
    if any(len(cell.split()) > 4 for cell in row):
        return False
    raise UsageError(
        f"{name}: cannot tell whether the first row ({listing(row)}) is a header. "
        "Pass --no-header if it is data, or name a column of it with --text-column."
    )


def _column_names(header: list[str], width: int) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for position, cell in enumerate(header[:width] + [""] * (width - len(header))):
        name = cell.strip() or str(position)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def grid_to_tables(
    lines: Iterable[Line], name: str, options: DataOptions, separator: str | None = None, part_rows: int | None = None
) -> Iterator[Table]:
    """Empty rows and a title above the header are not data; anything else that is left out is counted."""
    lines = (line for line in lines if "".join(line[1]).strip())
    sample = list(islice(lines, SAMPLE_ROWS))
    if not sample:
        raise UsageError(f"{name} has no rows.")
    rows = [row for _, row in sample]
    check_width(max(map(extent, rows)), name)
    dropped: Counter[str] = Counter()
    start = None if options.no_header else named_header(rows, options)
    has_header = start is not None
    if start is None:
        needed = min(2, usual(map(filled, rows)))
        start = next(position for position, row in enumerate(rows) if filled(row) >= needed)
        has_header = not options.no_header and _is_header(rows[start], rows[start + 1 :], name)
        if start and not has_header:
            dropped["a lone cell above the table"] = start
    header = rows[start] if has_header else []
    # A column without a name counts only where the header leaves room for it.
    width = min(len(header), max(map(extent, rows[start:]))) if has_header else usual(map(len, rows[start:]))
    if separator is None:
        width = max(map(extent, rows[start:]))
    body = chain(sample[start + has_header :], lines)
    for part in in_parts(_fit(body, header, width, dropped, name, separator), part_rows):
        chunks: list[list[pa.Array]] = [[] for _ in range(width)]
        for batch in batched(part):
            for parts, cells in zip(chunks, zip(*batch)):
                parts.append(pa.array(cells, pa.large_string()))
        columns = [pa.chunked_array(parts, pa.large_string()) for parts in chunks]
        while len(columns) > max(extent(header), 1) and not pc.any(pc.not_equal(columns[-1], "")).as_py():
            columns.pop()
        yield Table(pa.table(columns, names=_column_names(header, len(columns))), name, has_header, separator, dropped)


def _fit(
    lines: Iterable[Line], header: list[str], width: int, dropped: Counter[str], name: str, separator: str | None
) -> Iterator[list[str] | list[str | None]]:
    for number, row in lines:
        if row == header and width > 1:
            dropped["repeated header"] += 1
        elif len(row) < width:
            yield [*row, *[None if separator else ""] * (width - len(row))]
        elif len(row) == width or not "".join(row[width:]).strip():
            yield row[:width]
        elif separator is None:
            raise UsageError(f"{name}, row {number}: a cell lies beyond the last column. Name its column or clear it.")
        else:
            raise UsageError(
                f"{name}, line {number}: {extent(row)} cells where the table has {width}. Put quotes round a text "
                f"that holds {separator!r}, or pass the file's own --separator or --quote-char."
            )
