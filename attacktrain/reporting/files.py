"""What every resumable output needs: a lock, whole writes, and a check that the settings are still the same."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from attacktrain.errors import RunError, UsageError

# safetensors and tokenizers report a full disk as an error of their own, in one of Rust's two wordings.
_OS_ERROR_MARKS = ("(os error ", "Os { code: ")


class FolderLock:
    """The operating system holds the lock, so a killed run's lock is gone with it."""

    def __init__(self, lock_path: Path, guarded: Path) -> None:
        self._lock = FileLock(lock_path, timeout=0)
        try:
            lock_path.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise UsageError(f"Another run is writing to {guarded}. Wait for it, or choose another place.") from None
        except OSError as error:
            raise UsageError(f"Cannot write to {guarded}: {error.strerror}. Choose another place.") from None

    def release(self) -> None:
        self._lock.release()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact. "
            "Free some space, then go on with --resume."
        ) from error


def flush(path: Path) -> None:
    """Waits until a file, or a folder's list of names, would survive a power cut."""
    if path.is_file():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some network disks cannot do this for a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        is_newer = stored["format_version"] > newest_format
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged ({type(error).__name__}: {error}). Restore it, or start afresh.") from None
    if is_newer:
        raise UsageError(f"{path} was written by a newer attacktrain. Upgrade to open it.")
    return stored


def write_json(path: Path, value: Any) -> None:
    """The file is either its old self or whole."""
    partial = path.with_name(f".partial-{path.name}")
    with writing(path):
        try:
            with partial.open("w", encoding="utf-8") as file:
                json.dump(value, file, indent=2)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with suppress(FileNotFoundError):
                partial.unlink()


def write_folder(folder: Path, fill: Callable[[Path], None]) -> None:
    """Fills a hidden folder, flushes it to the disk, and only then gives it its name."""
    partial, old = (folder.with_name(f".{stage}-{folder.name}") for stage in ("partial", "old"))
    with writing(folder):
        for leftover in (partial, old):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            partial.mkdir()
            fill(partial)
            for path in (*partial.rglob("*"), partial):
                flush(path)
            if folder.exists():
                folder.rename(old)
            partial.rename(folder)
            flush(folder.parent)
        except Exception as error:
            if any(mark in str(error) for mark in _OS_ERROR_MARKS):
                raise OSError(str(error)) from error
            raise
        finally:
            for leftover in (partial, old):
                shutil.rmtree(leftover, ignore_errors=True)


def refuse_changes(stored: Mapping[str, Any], current: Mapping[str, Any], place: Path) -> None:
    if changes := list(_differences(stored, json.loads(json.dumps(current)), "")):
        raise UsageError(
            f"Cannot resume {place}: {'; '.join(changes[:5])}. Use the same data and settings, or start afresh."
        )


def _differences(stored: Any, current: Any, name: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(current, dict):
        # A setting that a later release added is absent from older runs, which therefore had its default.
        for key in (key for key in current if key in stored):
            yield from _differences(stored[key], current[key], f"{name}.{key}" if name else key)
    elif isinstance(stored, list) and isinstance(current, list) and len(stored) == len(current):
        for index, pair in enumerate(zip(stored, current)):
            yield from _differences(*pair, f"{name}[{index}]")
    elif stored != current:
        yield f"{name} was {str(stored)[:80]} and is now {str(current)[:80]}"
