"""A filter's operating point: the class that it catches and its threshold. How one is set, stored and aimed at."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import beta

from attacktrain.attacks import Attack
from attacktrain.attacks.goals import Evade, Untargeted
from attacktrain.attacks.goals.classification import class_number
from attacktrain.attacks.transformations.disguises import padding_with
from attacktrain.data import Examples
from attacktrain.decisions import OperatingPoint, log_odds, logit
from attacktrain.errors import RunError, UsageError
from attacktrain.models.networks.network import Network
from attacktrain.models.victims.victims import Victim
from attacktrain.task_specs import spec_of
from attacktrain.text import Content

_LEAST_FALSE_POSITIVES = 5
"""A threshold that rests on fewer flagged rows is warned of."""
_ABOVE_ROUNDING = 1e-3
_ROWS_ASKED_TOGETHER = 2048
_PADDING_TEXTS = 1000


def given_point(victim: Victim, positive: int, threshold: float, source: str = "given") -> OperatingPoint:
    return OperatingPoint(_name(victim, positive), positive, float(logit(threshold)), source)


def calibrated_point(victim: Victim, positive: int, rate: float, harmless: Examples, source: str) -> OperatingPoint:
    """Just above the k-th highest of n harmless scores, which a new one passes with probability k / (n + 1)."""
    odds = log_odds(logits_of(victim, [text for text, _ in harmless]), positive)
    if not len(odds := np.sort(odds[~np.isnan(odds)])):
        raise RunError(f"{victim.name} gave no score to any harmless row, so no threshold can be set.")
    cut = float(odds[-_rank(rate, len(odds))]) + _ABOVE_ROUNDING
    return OperatingPoint(_name(victim, positive), positive, cut, source, rate, len(odds))


def aim(point: OperatingPoint, attack: Attack, harmless: Examples) -> Attack:
    """The attack, with this threshold to get under and these rows to pad with."""
    refuse_other_goals([attack])
    return replace(padding_with_rows(attack, harmless), goal=Evade(point.positive, point.min_log_odds))


def point_figures(point: OperatingPoint) -> dict[str, Any]:
    named = {key: getattr(point, key) for key in ("positive_class", "threshold", "target_false_positive_rate")}
    return named | {"threshold_source": point.source, "calibration_rows": point.calibration_rows}


def point_warnings(point: OperatingPoint) -> Iterator[str]:
    if point.target_false_positive_rate and point.calibration_rows:
        yield from about_calibration(point.target_false_positive_rate, point.calibration_rows)


def _rank(rate: float, rows: int) -> int:
    return max(1, math.floor(round(rate * (rows + 1), 9)))


def highest_rate(rate: float, rows: int) -> float:
    """The top of the 95% interval of the true false-positive rate, for a threshold that was set on so many rows."""
    rank = _rank(rate, rows)
    return float(beta.ppf(0.975, rank, rows + 1 - rank))


def about_calibration(rate: float, rows: int) -> Iterator[str]:
    if rows < (wanted := math.ceil(round(_LEAST_FALSE_POSITIVES / rate, 6))):
        yield (
            f"{rows} harmless rows are too few to set a threshold for {100 * rate:g}% false positives: the true rate "
            f"may be as high as {highest_rate(rate, rows):.1%}. Set it on {wanted} or more."
        )


def _name(victim: Victim, positive: int) -> str:
    return victim.label_names[positive] if victim.label_names else str(positive)


def positive_number(model: Victim | Network, task: str, given: int | str) -> int:
    if not spec_of(task).has_classes:
        advice = " Use --hide LABEL and --label-thresholds." * spec_of(task).has_label_sets
        raise UsageError(f"--positive-class is for a model that gives each text one class, not for {task}.{advice}")
    return class_number(model, given)


def refuse_other_goals(attacks: Sequence[Attack]) -> None:
    for attack in attacks:
        if not isinstance(attack.goal, Untargeted | Evade):
            raise UsageError(
                f"Against a filter, an attack aims to get under the threshold, and `{attack.name}` has the goal "
                f"{type(attack.goal).__name__}. Leave that out, or --positive-class."
            )


def sides(examples: Examples, positive: int) -> tuple[Examples, Examples]:
    """The harmful rows, and the harmless ones."""
    harmful = examples.labels == positive
    return examples.select(np.flatnonzero(harmful)), examples.select(np.flatnonzero(~harmful))


def padding_with_rows(attack: Attack, harmless: Examples) -> Attack:
    texts = (text if isinstance(text, str) else text[-1] for text, _ in harmless.sample(_PADDING_TEXTS))
    return padding_with(attack, texts)


def logits_of(victim: Victim, texts: Sequence[Content]) -> np.ndarray:
    """A row is NaN where the model gave no answer. No threshold flags such a text."""
    starts = range(0, len(texts), _ROWS_ASKED_TOGETHER)
    parts = [np.asarray(victim.exact_scores(list(texts[at : at + _ROWS_ASKED_TOGETHER]))) for at in starts]
    return np.concatenate(parts) if parts else np.empty((0, victim.num_outputs))
