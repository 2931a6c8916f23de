"""What a saved model remembers of its training, so that an evaluation can tell what it has seen before."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attacktrain.attacks import Attack
from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.reporting.files import read_json, write_json, writing
from attacktrain.text import split_words

LINEAGE_FORMAT = 1
LINEAGE_FILE = "attacktrain_training.json"
ROWS_FILE = "training_rows.npy"
"""It stays in the run's folder: in a shared model, it would tell anyone which texts were trained on."""


def row_hashes(examples: Examples) -> np.ndarray:
    """The same for texts that differ only in case, spacing and punctuation."""

    def hashed(content: Any) -> int:
        text = (content if isinstance(content, str) else " ".join(content)).casefold()
        letters = "".join(filter(str.isalnum, "".join(text[start:end] for start, end in split_words(text)))) or text
        return int.from_bytes(hashlib.blake2b(letters.encode(errors="replace"), digest_size=8).digest(), "little")

    return np.fromiter((hashed(text) for text, _ in examples), np.uint64, len(examples))


def write_lineage(model_folder: Path, method: str, trained_against: list[dict[str, Any]]) -> None:
    record = {"format_version": LINEAGE_FORMAT, "method": method, "trained_against": trained_against}
    write_json(model_folder / LINEAGE_FILE, record)


def write_rows(run_folder: Path, hashes: np.ndarray) -> None:
    with writing(run_folder / ROWS_FILE):
        np.save(run_folder / ROWS_FILE, hashes)


class Lineage(NamedTuple):
    """None stands for what is not known."""

    method: str | None = None
    trained_against: list[Mapping[str, Any]] | None = None
    rows: np.ndarray | None = None

    @classmethod
    def of(cls, model: Any) -> Lineage:
        if not isinstance(model, str | os.PathLike):
            return cls()
        folders = (folder for folder in (Path(model), Path(model, "best_model")) if (folder / LINEAGE_FILE).exists())
        if (folder := next(folders, None)) is None:
            return cls()
        rows = folder.resolve().parent / ROWS_FILE
        record = read_json(folder / LINEAGE_FILE, LINEAGE_FORMAT)
        try:
            hashes = np.load(rows, allow_pickle=False) if rows.exists() else None
        except (ValueError, EOFError) as error:
            raise UsageError(f"{rows} is damaged: {error}") from None
        return cls(record["method"], record["trained_against"], hashes)

    def has_seen(self, attack: Attack) -> bool | None:
        """Another search over the same source of words is no new attack, and the same search over another is."""
        if self.trained_against is None:
            return None
        made_by = attack.provenance()
        sources: list[str] = [key for key in ("lexicon", "masked_lm") if key in made_by]
        return any(
            trained.get(key) == made_by[key] for trained in self.trained_against for key in sources or ["recipe"]
        )
