"""Setting a filter's threshold, and the two sides of its rows."""

from __future__ import annotations

import math

import numpy as np
from scipy.stats import beta

from attacktrain.attacks import Attack
from attacktrain.attacks.transformations.disguises import padding_with
from attacktrain.data import Examples
from attacktrain.decisions import OperatingPoint, log_odds, logit
from attacktrain.errors import RunError
from attacktrain.models.victims.victims import Victim

_LEAST_FALSE_POSITIVES = 5
"""A threshold that rests on fewer flagged rows is warned of."""
_ABOVE_ROUNDING = 1e-3
_PADDING_TEXTS = 1000


def given_point(model: Victim, positive: int, threshold: float, source: str) -> OperatingPoint:
    return OperatingPoint(_name(model, positive), positive, float(logit(threshold)), source)


def calibrated_point(model: Victim, positive: int, rate: float, harmless: np.ndarray, source: str) -> OperatingPoint:
    """Just above the k-th highest score of n harmless rows' logits. A new one passes with probability k / (n + 1)."""
    odds = log_odds(harmless, positive)
    if not len(odds := np.sort(odds[~np.isnan(odds)])):
        raise RunError(f"{model.name} gave no score to any harmless row, so no threshold can be set.")
    cut = float(odds[-_rank(rate, len(odds))]) + _ABOVE_ROUNDING
    return OperatingPoint(_name(model, positive), positive, cut, source, rate, len(odds))


def _rank(rate: float, rows: int) -> int:
    return max(1, math.floor(round(rate * (rows + 1), 9)))


def highest_rate(rate: float, rows: int) -> float:
    """The top of the 95% interval of the true false-positive rate, for a threshold that was set on so many rows."""
    rank = _rank(rate, rows)
    return float(beta.ppf(0.975, rank, rows + 1 - rank))


def about_calibration(rate: float, rows: int) -> list[str]:
    if rows >= (wanted := math.ceil(round(_LEAST_FALSE_POSITIVES / rate, 6))):
        return []
    return [
        f"{rows} harmless rows are too few to set a threshold for {100 * rate:g}% false positives: the true rate "
        f"may be as high as {highest_rate(rate, rows):.1%}. Set it on {wanted} or more."
    ]


def _name(victim: Victim, positive: int) -> str:
    return victim.label_names[positive] if victim.label_names else str(positive)


def sides(examples: Examples, positive: int) -> tuple[Examples, Examples]:
    """The harmful rows, and the harmless ones."""
    harmful = examples.labels == positive
    return examples.select(np.flatnonzero(harmful)), examples.select(np.flatnonzero(~harmful))


def padding_with_rows(attack: Attack, harmless: Examples) -> Attack:
    texts = (text if isinstance(text, str) else text[-1] for text, _ in harmless.sample(_PADDING_TEXTS))
    return padding_with(attack, texts)
