"""CSV and TSV: finding the separator, and whether quotes are marks or text."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from attacktrain.data.grid import Line, grid_to_tables, named_header, usual
from attacktrain.data.labelled_lines import line_pattern, read_labelled_lines
from attacktrain.data.limits import MAX_TEXT_CHARACTERS
from attacktrain.data.names import expected_names, is_sentence, plain
from attacktrain.data.options import DataOptions
from attacktrain.data.table import SAMPLE_ROWS, Table
from attacktrain.data.textfiles import open_lines
from attacktrain.data.writing import FORMULA_START
from attacktrain.errors import UsageError

__all__: list[str] = []

SEPARATORS = ("\t", ",", ";", "|")
ONE_COLUMN = "\x1f"  # the unit separator, which no text holds
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_FENCE = "```"  # Around a table that was pasted from Markdown.
_QUOTED_CELL = re.compile(r' *"(?:[^"]|"")*"')


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quote: str | None
    padded: bool = False

    def parse(self, lines: Iterable[str], strict: bool) -> Iterator[Line]:
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=strict,
        )
        number = 1
        try:
            for row in reader:
                yield number, row
                number = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise csv.Error(
                    f"line {number}: a cell is over the limit of {MAX_TEXT_CHARACTERS:,} characters. "
                    "Shorten it or, if a stray quote opens it, pass --quote-char none."
                ) from None
            raise csv.Error(
                f"line {number}: a quote opens a cell and does not close it at its end. "
                "Double the quotes inside quoted cells or, if quotes are plain text here, pass --quote-char none."
            ) from None

    def sample(self, lines: list[str]) -> list[list[str]]:
        rows: list[list[str]] = []
        with suppress(csv.Error):  # the full read reports it
            rows.extend(row for _, row in self.parse(lines, strict=False) if "".join(row).strip())
        return rows


def read_delimited(path: Path, options: DataOptions, part_rows: int | None) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    with open_lines(path, options.encoding) as lines:
        head = list(islice(lines, SAMPLE_ROWS))
    if pattern := line_pattern(head, options):
        yield read_labelled_lines(path, pattern, options)
        return
    hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
    first_line = 1 if hint else 0
    head = head[first_line:]
    quote = None if options.quote_char == "none" else options.quote_char or '"'
    separator = options.separator or (hint[1] if hint else _find_separator(head, quote, path, options))
    dialect = _Dialect(separator, quote)
    rows = dialect.sample(head)
    if separator == ONE_COLUMN and path.suffix.lower() == ".txt" and named_header(rows[:1], options) is None:
        options = replace(options, no_header=True)
    # A cell that needs quotes is left out: some writers put no space before those.
    after_separator = [cell for row in rows for cell in row[1:] if cell and separator not in cell and '"' not in cell]
    if sum(cell.startswith(" ") for cell in after_separator) > 0.9 * len(after_separator):
        dialect = replace(dialect, padded=True)
    if options.quote_char is None:
        if _quotes_are_text(path, separator, options):
            dialect = replace(dialect, quote=None)
        elif rows and sum(len(row[0]) > 1 and row[0][0] == row[-1][-1:] == "'" for row in rows[:20]) == len(rows[:20]):
            raise UsageError(
                f"{path} seems to quote its cells with '. Pass --quote-char \"'\", or none if it does not."
            )
    with open_lines(path, options.encoding) as lines:
        try:
            parsed: Iterator[Line] = islice(dialect.parse(lines, strict=True), first_line, None)
            if head and head[0].startswith(_FENCE):
                parsed = (line for line in parsed if line[1] != [_FENCE])
            for table in grid_to_tables(parsed, str(path), options, separator, part_rows):
                yield _without_apostrophes(table) if _is_ours(path, table) else table
        except csv.Error as error:
            raise UsageError(f"{path}, {error}") from None


def _is_ours(path: Path, table: Table) -> bool:
    """Whether `TableWriter` guarded cells here: it starts with a BOM and a quote, and leaves no formula unguarded."""
    with path.open("rb") as file:
        if file.read(4) != codecs.BOM_UTF8 + b'"':
            return False

    def holds(pattern: str) -> bool:
        return any(pc.any(pc.match_substring_regex(cells, pattern)).as_py() for cells in table.arrow.columns)

    return holds(r"^'\s*[=+\-@＝＋－＠]") and not holds(r"^([=@]|[+\-]($|[^0-9.]))")


def _without_apostrophes(table: Table) -> Table:
    def restored(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        guarded = pc.match_substring_regex(cells, f"^'{FORMULA_START}")
        return pc.if_else(guarded, pc.utf8_slice_codeunits(cells, 1), cells)

    return replace(table, arrow=pa.table([*map(restored, table.arrow.columns)], names=table.columns))


def _find_separator(head: list[str], quote: str | None, path: Path, options: DataOptions) -> str:
    """The separator that lays bare a header we know; failing that, the one that cuts the rows evenly."""
    scores: dict[str, tuple[bool, float, bool]] = {}
    for separator in SEPARATORS:
        for rows in (_Dialect(separator, mark).sample(head) for mark in {quote, None}):
            header = None if options.no_header else named_header(rows, options)
            width = usual(map(len, rows))
            named = header is not None and len(rows[header]) > 1
            even = sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0.0
            if named or even >= 0.6:
                # Commas in prose can fall evenly by chance, but then they leave no column of short cells.
                short = any(not any(is_sentence(row[side]) for row in rows[len(rows) // 2 :]) for side in (0, -1))
                if named or separator == "\t" or (path.suffix.lower() != ".txt" and (short or even == 1)):
                    scores[separator] = max(scores.get(separator, (False, 0.0, False)), (named, even, short))
    first = next((line for line in head if line.strip()), "")
    lone_header = plain(first.strip().strip('"')) in expected_names(options)
    if not scores or (lone_header and not any(named for named, _, _ in scores.values())):
        return ONE_COLUMN
    if path.suffix.lower() == ".tsv" and "\t" in scores:
        return "\t"
    return max(scores, key=scores.__getitem__)


def _quotes_are_text(path: Path, separator: str, options: DataOptions) -> bool:
    """A TSV is often written with no quoting. Then its lines are even, and hold quotes no CSV writer would leave."""
    if separator == ONE_COLUMN:
        return path.suffix.lower() == ".txt" or _quoted_widths(path, separator, options) is None
    if separator != "\t":
        return False
    widths: Counter[int] = Counter()
    widths_with_quotes = set()
    unpaired = inside = doubled = False
    with open_lines(path, options.encoding) as lines:
        for line in filter(str.strip, lines):
            cells = line.rstrip("\n").split(separator)
            if not widths and len(cells) > 1 and all(map(_QUOTED_CELL.fullmatch, cells)):
                return False  # a quoted header
            widths[len(cells)] += 1
            for cell in (cell for cell in cells if '"' in cell):
                widths_with_quotes.add(len(cells))
                unpaired |= not _QUOTED_CELL.fullmatch(cell)
                inside |= '"' in cell.strip(" ").replace('""', "")[1:-1]
                doubled |= '""' in cell
    width = usual(widths.elements())
    if not unpaired or widths_with_quotes != {width} or width == 1:
        return False
    quoted = _quoted_widths(path, separator, options)
    if quoted is not None and len(quoted) < len(widths):
        return False
    if quoted is None or inside or quoted.keys() != widths.keys():
        return True
    if quoted != widths and not doubled:
        raise UsageError(
            f"{path} has {widths.total()} rows if its quotes are plain text, and {quoted.total()} if they enclose "
            "cells. Pass --quote-char none for the first, or --quote-char '\"' for the second."
        )
    return False


def _quoted_widths(path: Path, separator: str, options: DataOptions) -> Counter[int] | None:
    """How many rows have each width when quotes enclose cells; None if the file cannot be read so."""
    with open_lines(path, options.encoding) as lines:
        try:
            return Counter(len(row) for _, row in _Dialect(separator, '"').parse(lines, True) if "".join(row).strip())
        except csv.Error:
            return None
