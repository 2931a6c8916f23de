"""What a saved model remembers of its training, so that an evaluation can tell what it has seen before."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attacktrain.attacks import Attack
from attacktrain.data.copies import KnownRows
from attacktrain.data.unlabelled import Parts
from attacktrain.errors import UsageError
from attacktrain.models.record import ModelRecord
from attacktrain.reporting.files import replacing
from attacktrain.reporting.result_files import read_results

ROWS_FILES = "training_rows.npy", "training_sketches.npy", "validation_rows.npy"
"""They stay in the run's folder: in a shared model, they would tell anyone which texts were trained on."""


def write_rows(run_folder: Path, rows: KnownRows) -> None:
    for name, values in zip(ROWS_FILES, rows):
        if values is not None:
            with replacing(run_folder / name) as partial:
                np.save(partial, values)


def _read_rows(run_folder: Path) -> KnownRows | None:
    paths = [run_folder / name for name in ROWS_FILES]
    try:
        hashes, sketches, chosen_on = (np.load(path, allow_pickle=False) if path.exists() else None for path in paths)
    except (ValueError, EOFError) as error:
        raise UsageError(f"The record of the training rows in {run_folder} is damaged: {error}") from None
    return None if hashes is None else KnownRows(hashes, sketches, chosen_on)


def unseen_parts(parts: Parts, known: KnownRows, results: Iterable[Path] = ()) -> Parts:
    """The rows that `known` lacks. All stay if `results` that are being resumed hold some of the others."""
    if resumed := [path for path in results if path.is_file()]:
        seen = {row for rows in parts if rows for row in rows.row_ids[known.has_seen(rows)].tolist()}
        if any(result.index in seen for path in resumed for result in read_results(path)):
            return parts
    return Parts(*((rows and known.left_out_of(rows)) or None for rows in parts))


def all_seen(parts: Parts) -> UsageError:
    return UsageError(
        f"The model was trained or chosen on every row of {next(filter(None, parts)).name}, or on a near copy of it, "
        "so a figure would flatter it. Give other rows, or take these all the same with --keep-seen-rows."
    )


class Lineage(NamedTuple):
    """None stands for what is not known."""

    method: str | None = None
    trained_against: list[dict[str, Any]] | None = None
    rows: KnownRows | None = None

    @classmethod
    def of(cls, record: ModelRecord) -> Lineage:
        rows = _read_rows(record.folder.resolve().parent) if record.method and record.folder else None
        return cls(record.method, record.trained_against, rows)

    def has_seen(self, attack: Attack) -> bool | None:
        """Another search over the same source of words is no new attack, and the same search over another is."""
        if self.trained_against is None:
            return None
        made_by = attack.provenance()
        sources: list[str] = [key for key in ("lexicon", "masked_lm") if key in made_by]
        return any(
            trained.get(key) == made_by[key] for trained in self.trained_against for key in sources or ["recipe"]
        )
