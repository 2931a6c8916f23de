"""Result files: one row for each example, written as it comes, with the run's settings in a file beside it."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from attacktrain.data.writing import TableWriter
from attacktrain.errors import UsageError
from attacktrain.reporting.files import (
    FolderLock,
    check_writable,
    read_json,
    refuse_changes,
    replacing,
    write_json,
    writing,
)
from attacktrain.reporting.results import RESULT_FORMAT, AttackResult

__all__ = ["ResultFile", "read_results"]

_TABLE_COLUMNS = [
    *("index", "status", "stop_reason", "original", "perturbed", "label", "original_output", "perturbed_output"),
    *("words_changed", "queries", "record"),
]


def _records(path: Path) -> Iterator[dict[str, Any]]:
    """Each whole record. Only the last line may be torn, by a kill in the middle of a write."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lines: Iterator[str] = (line for line in file if line.strip())
        if path.suffix.lower() != ".jsonl":
            csv.field_size_limit(2**31 - 1)
            rows = csv.DictReader(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
            lines = (row.get("record") or "" for row in rows)
        for number, line in enumerate(lines, start=1):
            try:
                yield json.loads(line)
            except ValueError:
                if next(lines, None) is not None:
                    raise UsageError(f"Result {number} of {path} is damaged, or it is not a result file.") from None


def read_results(path: str | os.PathLike[str]) -> Iterator[AttackResult]:
    """The results in a .jsonl, .csv or .tsv file that attacktrain wrote.

    Args:
        path: The file.

    Returns:
        Each result in turn.
    """
    return map(AttackResult.from_dict, _records(Path(path).expanduser()))


class ResultFile:
    """An existing file is continued under `resume` if its settings match, and is otherwise refused.

    Read what it has from `stored`, say what to keep with `start`, and then `write` the rest.
    """

    def __init__(
        self, path: str | os.PathLike[str], settings: Mapping[str, object], resume: bool, rows_may_change: bool = False
    ) -> None:
        self.path = Path(path).expanduser()
        self._settings = {"format_version": RESULT_FORMAT, **settings}
        self._settings_path = self.path.with_name(f"{self.path.name}.settings.json")
        self._columns = None if self.path.suffix.lower() == ".jsonl" else _TABLE_COLUMNS
        self._writer: TableWriter | None = None
        self.same_rows = True
        """Whether the stored results are of the rows that are now asked for."""
        if self.path.suffix.lower() not in (".jsonl", ".csv", ".tsv"):
            raise UsageError(f"Cannot write {self.path}: the name must end in .jsonl, .csv or .tsv.")
        check_writable(self.path, "--output")
        self._lock = FolderLock(self.path.with_name(f".{self.path.name}.lock"), self.path)
        try:
            self._continues = self.path.exists() and self.path.stat().st_size > 0
            if self._continues:
                self._check(resume, rows_may_change)
        except BaseException:
            self._lock.release()
            raise

    def _check(self, resume: bool, rows_may_change: bool) -> None:
        if not resume or not self._settings_path.exists():
            remedy = "Pass --resume to continue it, or choose" if self._settings_path.exists() else "Choose"
            raise UsageError(f"{self.path} already exists. {remedy} another --output.")
        stored = read_json(self._settings_path, RESULT_FORMAT)
        if rows_may_change:
            self.same_rows = stored.pop("data") == self._settings["data"]
        refuse_changes(stored, self._settings, self.path)

    def stored(self) -> Iterator[AttackResult]:
        return read_results(self.path) if self._continues else iter(())

    def start(self, kept: Iterable[AttackResult]) -> None:
        """Leaves only `kept` in the file, ready for more."""
        if self._continues:
            with replacing(self.path) as partial, TableWriter(partial, self._columns) as writer:
                for result in kept:
                    writer.write(self._row(result))
        write_json(self._settings_path, self._settings)
        self._writer = TableWriter(self.path, self._columns, append=True)

    def _row(self, result: AttackResult) -> dict[str, Any]:
        record = {**result.to_dict(), "made_by": self._settings["made_by"]}
        # A table's own cells are made safe for spreadsheets, which can change them; `record` is exact.
        return {name: record.get(name, record) for name in self._columns} if self._columns else record

    def write(self, result: AttackResult) -> None:
        assert self._writer is not None
        with writing(self.path):
            self._writer.write(self._row(result))

    def close(self) -> None:
        try:
            with writing(self.path):
                if self._writer:
                    self._writer.close()
        finally:
            self._lock.release()
