"""Result files: one row for each example, written as it comes, with the run's settings in a file beside it."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from attacktrain.data.writing import TableWriter
from attacktrain.errors import UsageError
from attacktrain.reporting.files import FolderLock, flush, read_json, refuse_changes, write_json, writing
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
    """The results in a .jsonl, .csv or .tsv file that attacktrain wrote."""
    return map(AttackResult.from_dict, _records(Path(path)))


class ResultFile:
    """An existing file is continued under `resume` if its settings match, and is otherwise refused.

    Scores move with batch shape, so a resumed run starts again at the beginning of its last unfinished chunk.
    """

    def __init__(
        self, path: str | os.PathLike[str], settings: Mapping[str, Any], rows: int, chunk_size: int, resume: bool
    ) -> None:
        self.path = Path(path)
        self._made_by = settings["made_by"]
        self._columns = None if self.path.suffix.lower() == ".jsonl" else _TABLE_COLUMNS
        if self.path.suffix.lower() not in (".jsonl", ".csv", ".tsv"):
            raise UsageError(f"Cannot write {self.path}: the name must end in .jsonl, .csv or .tsv.")
        self._lock = FolderLock(self.path.with_name(f".{self.path.name}.lock"), self.path)
        try:
            self.kept = self._prepare(settings, rows, chunk_size, resume)
            self._writer = TableWriter(self.path, self._columns, append=True)
        except BaseException:
            self._lock.release()
            raise

    def _prepare(self, settings: Mapping[str, Any], rows: int, chunk_size: int, resume: bool) -> int:
        settings_path = self.path.with_name(f"{self.path.name}.settings.json")
        if not self.path.exists() or (self.path.is_file() and not self.path.stat().st_size):
            write_json(settings_path, {"format_version": RESULT_FORMAT, **settings})
            return 0
        if not resume or not settings_path.exists():
            remedy = "Pass --resume to continue it, or choose" if settings_path.exists() else "Choose"
            raise UsageError(f"{self.path} already exists. {remedy} another --output.")
        refuse_changes(read_json(settings_path, RESULT_FORMAT), settings, self.path)
        found = sum(1 for _ in read_results(self.path))
        kept = found if found == rows else found - found % chunk_size
        shortened = self.path.with_name(f".partial-{self.path.name}")
        with writing(self.path):
            with TableWriter(shortened, self._columns) as writer:
                for result in islice(read_results(self.path), kept):
                    writer.write(self._row(result))
            flush(shortened)
            shortened.replace(self.path)
        return kept

    def _row(self, result: AttackResult) -> dict[str, Any]:
        record = {**result.to_dict(), "made_by": self._made_by}
        # A table's own cells are made safe for spreadsheets, which can change them; `record` is exact.
        return {name: record.get(name, record) for name in self._columns} if self._columns else record

    def write(self, result: AttackResult) -> None:
        with writing(self.path):
            self._writer.write(self._row(result))

    def close(self) -> None:
        try:
            with writing(self.path):
                self._writer.close()
        finally:
            self._lock.release()
