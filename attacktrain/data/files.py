"""A reader for each kind of file."""

import json
import warnings
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pyarrow as pa

from attacktrain.data.conll import is_conll, read_conll
from attacktrain.data.delimited import read_delimited
from attacktrain.data.grid import Line, grid_to_tables
from attacktrain.data.objects import items_to_table, mapping_to_table
from attacktrain.data.options import DataOptions
from attacktrain.data.table import Table, in_parts, spell
from attacktrain.data.textfiles import open_lines
from attacktrain.errors import UsageError
from attacktrain.messages import listing
from attacktrain.task_specs import spec_of

__all__: list[str] = []


def _read_json(path: Path, options: DataOptions, part_rows: int | None) -> Iterator[Table]:
    """One value to a line, or one document: either is met under either suffix."""
    with open_lines(path, options.encoding) as lines:
        numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        first, second = next(numbered, None), next(numbered, None)
        if first is None:
            raise UsageError(f"{path} has no rows.")
        if second is not None and _is_json(first[1]):
            rows = (_parse_json(line, path, number) for number, line in chain([first, second], numbered))
            yield from (items_to_table(part, str(path)) for part in in_parts(rows, part_rows))
            return
    with open_lines(path, options.encoding) as lines:
        document = _parse_json("".join(lines), path, 1)
    if isinstance(document, dict):
        yield mapping_to_table(document, str(path), options)
    else:
        yield items_to_table(document if isinstance(document, list) else [document], str(path))


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return _JSON.decode(text.rstrip())
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{path}, line {first_line + error.lineno - 1}, character {error.colno}: not valid JSON ({error.msg}). "
            "Give one object to a line, or one list of objects."
        ) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}, line {first_line}: cannot be read as JSON ({error}).") from None


_JSON = json.JSONDecoder(strict=False)


def _read_parquet(path: Path, options: DataOptions, part_rows: int | None) -> Iterator[Table]:
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            if part_rows is None or not pq.read_metadata(file).num_rows:
                yield _with_class_names(pq.read_table(file), path)
                return
            for batch in pq.ParquetFile(file).iter_batches(part_rows):
                yield _with_class_names(pa.Table.from_batches([batch]), path)
    except pa.ArrowException as error:
        raise UsageError(f"{path} is not a whole Parquet file ({error}). Export it again.") from None


def _with_class_names(arrow: pa.Table, path: Path) -> Table:
    stored = json.loads((arrow.schema.metadata or {}).get(b"huggingface", "{}"))
    features = stored.get("info", {}).get("features", {})
    kinds = {column: kind.get("feature", kind) for column, kind in features.items() if isinstance(kind, dict)}
    names = {column: kind["names"] for column, kind in kinds.items() if isinstance(kind, dict) and "names" in kind}
    return Table(arrow.flatten(), str(path), label_names=names)


def _read_workbook(path: Path, options: DataOptions, part_rows: int | None) -> Iterator[Table]:
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which we do not read
        try:
            workbook = load_workbook(file, read_only=True, data_only=True)
            yield from grid_to_tables(_sheet_lines(_choose_sheet(workbook, path, options)), str(path), options)
        except (BadZipFile, KeyError, SyntaxError) as error:
            raise UsageError(f"{path} is not a whole, unlocked xlsx workbook ({error}). Save it again.") from None


def _choose_sheet(workbook: Any, path: Path, options: DataOptions) -> Any:
    sheets = workbook.worksheets
    if options.subset is not None:
        chosen = [sheet for sheet in sheets if sheet.title.casefold() == options.subset.casefold()]
    else:
        used = [sheet for sheet in sheets if sheet.sheet_state == "visible" and _has_rows(sheet, cells=1)]
        chosen = [sheet for sheet in used if _has_rows(sheet, cells=2)] or used or sheets[:1]
    if len(chosen) != 1:
        raise UsageError(f"{path} has the sheets {listing(sheet.title for sheet in sheets)}. Choose one with --subset.")
    return chosen[0]


def _has_rows(sheet: object, cells: int) -> bool:
    return any(sum(map(bool, row)) >= cells for _, row in _sheet_lines(sheet))


def _sheet_lines(sheet: Any) -> Iterator[Line]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some writers state a wrong size, which would cut rows off
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, [unescape(spell(cell) or "").replace("\r\n", "\n") for cell in row]


def _read_lines(path: Path, options: DataOptions, part_rows: int | None) -> Iterator[Table]:
    return (_read_conll if is_conll(path, options) else read_delimited)(path, options, part_rows)


def _read_conll(path: Path, options: DataOptions, part_rows: int | None) -> Iterator[Table]:
    yield read_conll(path, options)


READERS: dict[str, Callable[[Path, DataOptions, int | None], Iterator[Table]]] = {
    ".csv": read_delimited,
    ".tsv": _read_lines,
    ".tab": _read_lines,
    ".txt": _read_lines,
    ".conll": _read_conll,
    ".iob": _read_conll,
    ".iob2": _read_conll,
    ".bio": _read_conll,
    ".bioes": _read_conll,
    ".bmes": _read_conll,
    ".json": _read_json,
    ".jsonl": _read_json,
    ".ndjson": _read_json,
    ".parquet": _read_parquet,
    ".xlsx": _read_workbook,
    ".xlsm": _read_workbook,
}


def read_file(path: Path, options: DataOptions) -> Table:
    (table,) = read_file_in_parts(path, options, None)
    return table


def read_file_in_parts(path: Path, options: DataOptions, part_rows: int | None) -> Iterator[Table]:
    """CSV, TSV, JSONL and Parquet come `part_rows` at a time, and the other kinds whole."""
    other = _read_conll if spec_of(options.task).has_tags else read_delimited if options.separator else None
    reader = READERS.get(path.suffix.lower(), other)
    if reader is None:
        raise UsageError(f"{path} is not a kind of file that can be read. Save it as one of: {', '.join(READERS)}.")
    try:
        yield from reader(path, options, part_rows)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from None
