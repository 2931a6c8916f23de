"""A run's folder: its lock, its settings, its logs and its summary."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from attacktrain.errors import UsageError
from attacktrain.reporting.files import (
    FolderLock,
    check_writable,
    flush,
    read_json,
    refuse_changes,
    write_json,
    writing,
)
from attacktrain.training.args import FREE_ON_RESUME

RUN_FORMAT = 2
SETTINGS_FILE, SUMMARY_FILE, METRICS_FILE = "training_args.json", "summary.json", "metrics.jsonl"
_LOGS = (METRICS_FILE, "attack-train-*.jsonl", "attack-eval-*.jsonl", "attack-test.jsonl", "attack-validation.jsonl")


def refuse_used_folder(path: Path, resume: bool) -> None:
    if path.exists() and not path.is_dir():
        raise UsageError(f"{path} is a file. Choose another --output-dir.")
    if (path / SETTINGS_FILE).exists():
        if not resume:
            raise UsageError(
                f"{path} already holds a run. Pass --resume to continue it, or choose another --output-dir."
            )
    elif path.exists() and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise UsageError(f"{path} is not empty, and holds no run to resume. Choose a new or empty --output-dir.")
    check_writable(path / SETTINGS_FILE, "--output-dir")


def read_stored(path: Path) -> dict[str, Any]:
    return read_json(path, RUN_FORMAT)


class RunFolder:
    """Only the first process of a run writes."""

    def __init__(self, path: Path, writes: bool) -> None:
        self.path = path
        self.writes = writes
        self._lock: FolderLock | None = None

    def open(
        self, settings: Mapping[str, Any], resume: bool, migrate: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> dict[str, Any] | None:
        """Locks the folder, and stores or checks the settings. Returns the summary if the run has already finished."""
        self._lock = FolderLock(self.path / ".lock", self.path)
        refuse_used_folder(self.path, resume)
        for leftover in (*self.path.glob(".partial-*"), *self.path.glob(".old-*")):
            shutil.rmtree(leftover, ignore_errors=True)
        if not (self.path / SETTINGS_FILE).exists():
            write_json(self.path / SETTINGS_FILE, {"format_version": RUN_FORMAT, **settings})
            return None
        binding = {
            key: value
            for key, value in settings.items()
            if key not in FREE_ON_RESUME and key not in ("command", "method_source")
        }
        refuse_changes(migrate(read_stored(self.path / SETTINGS_FILE)), binding, self.path)
        return read_stored(self.path / SUMMARY_FILE) if (self.path / SUMMARY_FILE).exists() else None

    def close(self) -> None:
        if self._lock:
            self._lock.release()

    def append(self, name: str, records: Iterable[Mapping[str, Any]]) -> None:
        if self.writes:
            with (
                writing(self.path / name),
                (self.path / name).open("a", encoding="utf-8", errors="backslashreplace") as file,
            ):
                file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)

    def _log_sizes(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for pattern in _LOGS for path in self.path.glob(pattern)}

    def flush_logs(self) -> dict[str, int]:
        """Returns each log's size, once that much is on the disk."""
        sizes = self._log_sizes()
        for name in sizes:
            with writing(self.path / name):
                flush(self.path / name)
        return sizes

    def cut_logs(self, sizes: Mapping[str, int]) -> None:
        for name, size in self._log_sizes().items():
            os.truncate(self.path / name, min(size, sizes.get(name, 0)))

    def finish(self, summary: Mapping[str, Any]) -> None:
        write_json(self.path / SUMMARY_FILE, summary)
