"""An endpoint's answers, kept by a digest of the request."""

from __future__ import annotations

import json
import sqlite3
from pathlib import Path
from typing import Any

from attacktrain.errors import RunError, UsageError

CACHE_FORMAT = 1


class AnswerCache:
    """An SQLite file, or memory if there is no path. Each answer is committed alone, so a kill loses none."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path or ":memory:", 30, isolation_level=None, check_same_thread=False)
            (version,), (tables,) = map(self._one, ("PRAGMA user_version", "SELECT count(*) FROM sqlite_master"))
            if version > CACHE_FORMAT:
                raise UsageError(f"{path} was written by a newer attacktrain. Upgrade to open it.")
            if tables and not version:
                raise sqlite3.DatabaseError("it is another program's database")
            self._db.executescript(
                f"PRAGMA user_version = {CACHE_FORMAT}; PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE;"
                "CREATE TABLE IF NOT EXISTS answers (request TEXT PRIMARY KEY, answer TEXT)"
            )
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"Cannot keep answers in {path}: {error}. Choose another --answer-cache.") from None

    def _one(self, query: str, *values: str) -> Any:
        return self._db.execute(query, values).fetchone()

    def get(self, digest: str) -> dict[str, Any] | None:
        found = self._one("SELECT answer FROM answers WHERE request = ?", digest)
        return found and json.loads(found[0])

    def put(self, digest: str, answer: dict[str, Any]) -> None:
        try:
            self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", (digest, json.dumps(answer)))
        except sqlite3.Error as error:
            raise RunError(f"Cannot keep an answer in {self.path}: {error}. Make room, and add --resume.") from None

    def clear(self) -> None:
        self._db.execute("DELETE FROM answers")
