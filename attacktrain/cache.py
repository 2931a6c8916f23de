"""Work that later runs can reuse. It may be damaged or deleted at any time, and never outgrows its limit."""

from __future__ import annotations

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from attacktrain.errors import UsageError

__all__: list[str] = []

_DEFAULT_GB = 4.0
_SHARE_OF_ANSWERS = 0.5
"""The rest is for the edit tables."""


def cache_folder() -> Path | None:
    """None if it cannot be written to. Only its owner may read it, since it holds words of their texts."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "attacktrain")
    folder = Path(os.environ.get("ATTACKTRAIN_CACHE") or default)
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) and _limit() else None


def _limit() -> float:
    """In bytes."""
    given = os.environ.get("ATTACKTRAIN_CACHE_GB") or _DEFAULT_GB
    try:
        return max(0.0, float(given)) * 1e9
    except ValueError:
        raise UsageError(f"ATTACKTRAIN_CACHE_GB is {given!r}. Set it to a number, such as 4.") from None


def trim_tables(folder: Path, in_use: Path) -> None:
    """Marks one table as just used, and deletes the least recently used others while there is too much."""
    with suppress(OSError):  # Another run may be trimming too.
        os.utime(in_use)
        entries = [path for path in folder.iterdir() if path.suffix in (".arrow", ".parts", ".partial")]
        sizes = {path: [file.stat().st_size for file in (path, *path.glob("*"))] for path in entries}
        total = sum(map(sum, sizes.values()))
        for path in sorted(entries, key=lambda path: path.stat().st_mtime):
            if total > _limit() * (1 - _SHARE_OF_ANSWERS) and path != in_use:
                total -= sum(sizes[path])
                for file in (*path.glob("*"), *folder.glob(f"{path.stem}.*.lock")):
                    file.unlink()
                if path.is_dir():
                    path.rmdir()
                else:
                    path.unlink()


class Answers:
    """One helper model's answers, as bytes, by a digest of what it was asked. Any failure is only a miss."""

    def __init__(self, model: str) -> None:
        self.model = model

    def _key(self, question: object) -> bytes:
        return hashlib.blake2b(ascii((self.model, question)).encode(), digest_size=16).digest()

    @contextmanager
    def _database(self, folder: Path) -> Iterator[sqlite3.Connection]:
        path = folder / "answers-1.sqlite"
        try:
            with closing(sqlite3.connect(path, timeout=30)) as database, database:
                yield database
        except sqlite3.OperationalError:  # Locked, full, or still without its table.
            pass
        except sqlite3.DatabaseError:
            path.unlink(missing_ok=True)

    def get(self, questions: Sequence[object]) -> list[bytes | None]:
        """The stored answer to each question, or None."""
        keys, found = list(map(self._key, questions)), dict[bytes, bytes]()
        if folder := cache_folder():
            with self._database(folder) as database:
                for key in keys:
                    found.update(database.execute("SELECT key, answer FROM answers WHERE key = ?", [key]))
                database.executemany("REPLACE INTO uses VALUES (?, ?)", [(key, time.time()) for key in found])
        return list(map(found.get, keys))

    def put(self, answers: Mapping[Any, bytes]) -> None:
        """Stores these, and drops the least recently used while there is too much."""
        rows = [(self._key(question), answer) for question, answer in answers.items()]
        if not rows or not (folder := cache_folder()):
            return
        with self._database(folder) as database:
            database.execute("CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer BLOB)")
            # Apart from the answers, which would otherwise be written anew at each use.
            database.execute("CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, time REAL)")
            database.executemany("REPLACE INTO answers VALUES (?, ?)", rows)
            database.executemany("REPLACE INTO uses VALUES (?, ?)", [(key, time.time()) for key, _ in rows])
            oldest = "SELECT key FROM uses ORDER BY time LIMIT (SELECT 1 + count(*) / 8 FROM uses)"
            while _bytes_in(database) > _limit() * _SHARE_OF_ANSWERS:
                database.execute(f"DELETE FROM answers WHERE key IN ({oldest})")
                if not database.execute(f"DELETE FROM uses WHERE key IN ({oldest})").rowcount:
                    break


def _bytes_in(database: sqlite3.Connection) -> int:
    """Those in use. SQLite fills freed pages before it grows the file."""
    names = ("page_count", "freelist_count", "page_size")
    pages, free, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
    return (pages - free) * size
