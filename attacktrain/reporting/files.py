"""The one way to write a file or a folder: checked first, whole or not at all, and locked if it can be resumed."""

from __future__ import annotations

import errno
import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from attacktrain.errors import RunError, UsageError
from attacktrain.messages import warn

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
        except NotImplementedError:  # Older releases of filelock, on a disk without flock.
            warn(f"This disk has no locks, so nothing keeps a second run from writing to {guarded}.")
        except OSError as error:
            raise UsageError(f"Cannot write to {guarded}: {error.strerror}. Choose another place.") from None

    def release(self) -> None:
        self._lock.release()


def check_writable(path: Path, flag: str) -> None:
    """Refuses, before the long work, a file that could not be made or replaced. `flag` is the option that named it."""
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    try:
        if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
            code = errno.EISDIR if path.is_dir() else errno.EACCES
            raise OSError(code, os.strerror(code))
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another {flag}.") from None


def check_ours(path: Path, flag: str, mark: str | None) -> None:
    """Refuses a file that holds anything, unless it begins as the pattern `mark` says that one of ours does."""
    if path.is_file() and path.stat().st_size:
        with path.open(encoding="utf-8", errors="replace") as file:
            if mark is None or not re.match(mark, file.read(1024)):
                whose = "" if mark is None else ", and attacktrain did not write it"
                raise UsageError(f"{path} already exists{whose}. Move it, or choose another {flag}.")


@contextmanager
def writing(path: Path, resumable: bool = True) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        denied = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact. "
            f"{'Make it writable' if denied else 'Free some space'}, then "
            + ("go on with --resume." if resumable else "try again.")
        ) from error


@contextmanager
def replacing(path: Path, resumable: bool = True) -> Iterator[Path]:
    """Gives a hidden path to write, which then takes the place and the mode of `path`. A link to it stays a link."""
    target = path.resolve()
    partial = target.with_name(f".partial-{path.name}")
    with writing(path, resumable):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            flush(partial)
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()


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


def write_text(path: Path, text: str, resumable: bool = True) -> None:
    with replacing(path, resumable) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2))


def write_folder(folder: Path, fill: Callable[[Path], None], resumable: bool = True) -> None:
    """Fills a hidden folder, flushes it to the disk, and only then gives it its name."""
    partial, old = (folder.with_name(f".{stage}-{folder.name}") for stage in ("partial", "old"))
    with writing(folder, resumable):
        for leftover in (partial, old):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            partial.mkdir(parents=True)
            fill(partial)
            # safetensors makes private files whatever the umask. The folder's own mode shows what that allows.
            mode = stat.S_IMODE(partial.stat().st_mode) & 0o666
            for path in (*partial.rglob("*"), partial):
                if path.is_file():
                    with suppress(OSError):  # Some network disks have no modes.
                        path.chmod(mode)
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
            if old.exists() and not folder.exists():
                old.rename(folder)
            for leftover in (partial, old):
                shutil.rmtree(leftover, ignore_errors=True)


def refuse_changes(stored: Mapping[str, object], current: Mapping[str, object], place: Path) -> None:
    if changes := list(_differences(stored, json.loads(json.dumps(current)), "")):
        raise UsageError(
            f"Cannot resume {place}: {'; '.join(changes[:5])}. Use the same data and settings, or start afresh."
        )


def _differences(stored: object, current: object, name: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(current, dict):
        # A setting that a later release added is absent from older runs, which therefore had its default.
        for key in (key for key in current if key in stored):
            yield from _differences(stored[key], current[key], f"{name}.{key}" if name else key)
    elif isinstance(stored, list) and isinstance(current, list) and len(stored) == len(current):
        for index, pair in enumerate(zip(stored, current)):
            yield from _differences(*pair, f"{name}[{index}]")
    elif stored != current:
        yield f"{name} was {str(stored)[:80]} and is now {str(current)[:80]}"
