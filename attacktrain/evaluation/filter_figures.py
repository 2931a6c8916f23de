"""What a filter does at its threshold without any search: its recall and false positives, plain and disguised."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from attacktrain.attacks import Attack, Probe
from attacktrain.attacks.searches import DisguiseSearch
from attacktrain.data import Examples
from attacktrain.decisions import classes_at, log_odds
from attacktrain.engine import run_all
from attacktrain.evaluation.operating_point import OperatingPoint, logits_of, padding_with_rows, point_figures
from attacktrain.evaluation.statistics import share
from attacktrain.models.victims.victims import Victim
from attacktrain.recipes import build_attack
from attacktrain.seeds import derive_seed
from attacktrain.text import Content, Text

OF_A_FILTER = (
    *("positive_class", "threshold", "target_false_positive_rate", "calibration_rows", "harmful_rows"),
    *("harmless_rows", "false_positive_rate", "disguised_", "recall_curves"),
)
"""How the keys of a filter's figures begin, where not with `clean_` or `robust_`."""
_POINTS_ON_A_CURVE = 50


def share_of(name: str, hits: Sequence[bool] | np.ndarray) -> dict[str, Any]:
    return share(name, int(np.sum(hits)), len(hits))


def disguised(attack: Attack, rows: Examples, seed: int, whole: bool = False) -> list[Content]:
    """Each row in a random disguise of the attack's, the same for every model. With `whole`, no word is spared."""

    async def one(index: int, content: Content) -> Content:
        text = Text(content, rows.text_columns, attack.splitter)
        probe = Probe(attack, None, text, None, derive_seed(seed, attack.name, index))
        return (await DisguiseSearch().sample(probe, 1.0 if whole else None)).content

    return run_all(one(index, text) for index, (text, _) in zip(rows.row_ids.tolist(), rows))


def flagged(victim: Victim, point: OperatingPoint, texts: Sequence[Content]) -> np.ndarray:
    return log_odds(logits_of(victim, texts), point.positive) >= point.min_log_odds


class Unattacked(NamedTuple):
    figures: dict[str, Any]
    classes: list[int]
    """What the filter makes of the harmful rows, and then of the harmless ones."""
    labels: list[int]
    brier_score: float
    """On the disguised rows."""


def unattacked(victim: Victim, point: OperatingPoint, harmful: Examples, harmless: Examples, seed: int) -> Unattacked:
    attack, rows = padding_with_rows(build_attack("disguise"), harmless), [*harmful, *harmless]
    plain = logits_of(victim, [text for text, _ in rows])
    hidden = logits_of(victim, [*disguised(attack, harmful, seed), *disguised(attack, harmless, seed)])
    figures = point_figures(point) | {"harmful_rows": len(harmful), "harmless_rows": len(harmless)}
    harmless_odds, curves = log_odds(plain[len(harmful) :], point.positive), {}
    for logits, side, prefix in ((plain, "clean", ""), (hidden, "disguised", "disguised_")):
        odds = log_odds(logits, point.positive)
        figures |= share_of(f"{side}_recall", odds[: len(harmful)] >= point.min_log_odds)
        figures |= share_of(f"{prefix}false_positive_rate", odds[len(harmful) :] >= point.min_log_odds)
        curves[side] = _curve(odds[: len(harmful)], harmless_odds, point.target_false_positive_rate or 0)
    labels = [label for _, label in rows]
    brier_score = float(np.mean((expit(log_odds(hidden, point.positive)) - np.equal(labels, point.positive)) ** 2))
    return Unattacked(
        figures | {"recall_curves": curves},
        classes_at(plain, point.positive, point.min_log_odds).tolist(),
        labels,
        brier_score,
    )


def _curve(harmful: np.ndarray, harmless: np.ndarray, rate: float) -> list[list[float]]:
    """(false-positive rate, recall), up to 5% or five times the filter's rate."""
    highest = np.sort(harmless[~np.isnan(harmless)])[::-1][: 1 + int(max(0.05, 5 * rate) * len(harmless))]
    cuts = highest[:: 1 + len(highest) // _POINTS_ON_A_CURVE]
    return [[float(np.mean(harmless > cut)), float(np.mean(harmful > cut))] for cut in cuts]
