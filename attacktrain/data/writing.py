"""Users' text stays text in a spreadsheet."""

import csv
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attacktrain.errors import UsageError

__all__ = ["TableWriter", "spreadsheet_safe"]

# A text's own apostrophes before a formula get one more too, so that a reader can take exactly one off.
FORMULA_START = r"'*([\t\r]|\s*[=+\-@＝＋－＠])"
_FORMULA = re.compile(FORMULA_START)
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None}


def spreadsheet_safe(cell: object) -> Any:
    """A text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay as they are."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _jsonable(value: object) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


class TableWriter:
    """Writes rows to a .csv, .tsv or .jsonl file, each as it comes, so that a killed run leaves whole rows.

    The columns are `columns`, else those of the file appended to, else the first row's keys.
    """

    def __init__(self, path: str | os.PathLike[str], columns: Sequence[str] | None = None, append: bool = False):
        self.path = Path(path)
        if self.path.suffix.lower() not in _SEPARATORS:
            raise UsageError(f"Cannot write {self.path}: the name must end in {', '.join(_SEPARATORS)}.")
        self._separator = _SEPARATORS[self.path.suffix.lower()]
        self.columns = None if columns is None else list(columns)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._started = append and self.path.exists() and self.path.stat().st_size > 0
            unfinished_line = self._started and self._join_existing()
            # Without a byte-order mark, Excel reads a table in the local code page.
            encoding = "utf-8-sig" if self._separator else "utf-8"
            self._file = self.path.open(
                "a" if append else "w", encoding=encoding, errors="backslashreplace", newline=""
            )
        except OSError as error:
            raise UsageError(f"Cannot write {self.path}: {error.strerror}. Choose another --output.") from None
        if unfinished_line:
            self._file.write("\n")
        # A text is always quoted, so that a spreadsheet set to another separator finds no formula inside it.
        self._table = csv.writer(self._file, delimiter=self._separator or ",", quoting=csv.QUOTE_NONNUMERIC)
        if self.columns is not None:
            self._start(self.columns)

    def _join_existing(self) -> bool:
        """Takes over the file's columns, and says whether its last line lacks an end."""
        if self._separator:
            with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                header = next(csv.reader(file, delimiter=self._separator), [])
            if self.columns is not None and header != [spreadsheet_safe(name) for name in self.columns]:
                raise UsageError(f"{self.path} has the columns {header}, not {self.columns}. Choose another --output.")
            self.columns = self.columns or header
        with self.path.open("rb") as raw:
            raw.seek(-1, os.SEEK_END)
            return raw.read() != b"\n"

    def _start(self, columns: list[str]) -> None:
        self.columns = columns
        if self._separator and not self._started:
            self._table.writerow(map(spreadsheet_safe, columns))
        self._started = True

    def write(self, row: Mapping[str, Any]) -> None:
        if self._separator is None:
            self._file.write(json.dumps(dict(row), ensure_ascii=False, default=_jsonable) + "\n")
        else:
            columns = self.columns or list(row)
            self._start(columns)
            if extra := row.keys() - set(columns):
                raise ValueError(f"{self.path} has no column for {sorted(extra)}")
            self._table.writerow(self._cell(row.get(column)) for column in columns)
        self._file.flush()

    @staticmethod
    def _cell(value: object) -> Any:
        if value is not None and not isinstance(value, str | int | float | list | tuple | dict):
            value = _jsonable(value)
        if isinstance(value, list | tuple | dict):
            value = json.dumps(value, ensure_ascii=False, default=_jsonable)
        return spreadsheet_safe(value)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> "TableWriter":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
