"""Turns a run or a checkpoint of an earlier release into today's settings, so that it goes on as it began."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow.feather

from attacktrain.training.args import TrainingArgs
from attacktrain.training.run.folder import SETTINGS_FILE, read_stored

_GROWN: dict[str, tuple[str, ...]] = {"disguise": ("transformation",), "swift": ("search",)}
_GROWN |= dict.fromkeys(("faithful", "exhaustive"), ("constraints", "transformation"))


@dataclass(frozen=True)
class Conventions:
    """Settings that have no flag, since only an older run differs in them."""

    holds_out_copies_together: bool = True
    sorts_by_tokens: bool = True
    unwraps_plain_modules: bool = True
    keeps_a_one_output_head: bool = True
    freezes_in_half_precision: bool = True
    takes_the_models_threshold: bool = True
    reads_in_windows: bool = True
    sets_test_rows_aside: bool = True
    """And keeps rows that were trained on out of the held-out ones."""
    refuses_idle_options: bool = True
    takes_unlabelled_rows: bool = True
    scales_the_margin: bool = True
    fewest_rows_for_a_baseline: int = 0
    validation_rows_for_more_epochs: int = 30
    is_trained: bool | None = None
    """Whether the model came trained. None for a new run, which finds that out."""


def resumed(args: TrainingArgs, folder: Path) -> tuple[dict[str, Any], Conventions]:
    """What to change in `args`, and the conventions, for the run in `folder`. A new run gets no changes."""
    changes, conventions = dict[str, Any](), Conventions()
    if not (folder / SETTINGS_FILE).exists():
        return changes, conventions
    stored = read_stored(folder / SETTINGS_FILE)
    if stored["format_version"] == 1:
        changes |= {"edit_table": False, "baseline": False}
        conventions = Conventions(
            holds_out_copies_together=False,
            sorts_by_tokens=False,
            unwraps_plain_modules=False,
            keeps_a_one_output_head=False,
        )
    if "repair_spelling" not in stored:
        changes["repair_spelling"] = False
    if "num_scored_epochs" not in stored:  # Few rows got no more epochs then.
        changes["num_epochs"] = args.epochs
    return changes, replace(
        conventions,
        freezes_in_half_precision="frozen_dtypes" in stored,
        takes_the_models_threshold="measure" in stored,
        reads_in_windows="window" in stored,
        sets_test_rows_aside="max_changed" in stored,
        refuses_idle_options=False,
        takes_unlabelled_rows="max_changed" in stored,
        scales_the_margin="max_changed" in stored,
        fewest_rows_for_a_baseline=0 if "max_changed" in stored else 30,
        validation_rows_for_more_epochs=30 if "max_changed" in stored else 100,
        is_trained=stored.get("is_trained", False),
    )


def comparable(stored: dict[str, Any]) -> dict[str, Any]:
    """An earlier release's settings, less the parts of recipes that have gained some since. It goes on with today's."""

    def kept(attack: dict[str, Any] | None) -> dict[str, Any] | None:
        return attack and {key: part for key, part in attack.items() if key not in _GROWN.get(attack["name"], ())}

    if "repair_spelling" in stored:
        return stored
    attacks = {key: kept(stored[key]) for key in ("attack", "eval_attack") if key in stored}
    return stored | attacks | {key: list(map(kept, stored[key])) for key in ("further_attacks",) if key in stored}


def recipe_of(folder: Path) -> str | None:
    """The recipe of the command that began the run in `folder`, which may have been that release's default."""
    stored = read_stored(folder / SETTINGS_FILE) if (folder / SETTINGS_FILE).exists() else {}
    return (stored.get("command") or {}).get("recipe") or (stored.get("attack") or {}).get("name")


def checkpoint_contents(contents: dict[str, Any], version: int, folder: Path) -> dict[str, Any]:
    """Format 1 kept the search's state in the run's own, and a round's texts in a file."""
    if version > 1:
        return contents
    state, rows = contents["state"], folder / "adversarial.arrow"
    texts = pyarrow.feather.read_table(rows, memory_map=False)["fields"] if rows.exists() else None
    adversary = {"round_epoch": state.pop("round_epoch"), "waiting": state.pop("twins"), "texts": texts}
    return contents | {"adversary": adversary, "kept": {"best": contents["best"]}}
