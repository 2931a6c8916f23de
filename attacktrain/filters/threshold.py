"""Setting a filter's threshold, and the two sides of its rows."""

from __future__ import annotations

import math

import numpy as np
from scipy.stats import beta

from attacktrain.attacks import Attack
from attacktrain.attacks.goals.classification import class_number
from attacktrain.attacks.transformations.disguises import padding_with
from attacktrain.data import Examples
from attacktrain.decisions import Classes, OperatingPoint, log_odds, logit, sigmoid
from attacktrain.errors import RunError, UsageError
from attacktrain.models.networks.network import Network
from attacktrain.models.victims.victims import Victim

_LEAST_FALSE_POSITIVES = 5
"""A threshold that rests on fewer flagged rows gets a warning."""
_ABOVE_ROUNDING = 1e-3
_PADDING_TEXTS = 1000
TIED = ", and below those that tie for the highest score"


def positive_classes(model: Network | Victim, given: int | str) -> Classes:
    """One class, or several that are parted by commas. A class whose own name has a comma is one."""
    names = [name.casefold() for name in model.label_names or ()]
    if isinstance(given, int) or "," not in given or given.strip().casefold() in names:
        return class_number(model, given)
    numbers = tuple(sorted({class_number(model, name) for name in given.split(",")}))
    if len(numbers) == model.num_outputs:
        raise UsageError(f"--positive-class names every class of {model.name}. Leave out the harmless ones.")
    return numbers if len(numbers) > 1 else numbers[0]


def given_point(model: Victim, positive: Classes, threshold: float, source: str) -> OperatingPoint:
    return OperatingPoint(_name(model, positive), positive, float(logit(threshold)), source)


def calibrated_point(
    model: Victim, positive: Classes, rate: float, harmless: np.ndarray, source: str
) -> OperatingPoint:
    """Just above the k-th highest score of n harmless rows' logits. A new one passes with probability k / (n + 1)."""
    odds = log_odds(harmless, positive)
    if not len(odds := np.sort(odds[~np.isnan(odds)])):
        raise RunError(f"{model.name} gave no score to any harmless row, so no threshold can be set.")
    cut = float(odds[-rank_of(rate, len(odds))]) + _ABOVE_ROUNDING
    # Near 1, rows below the cut can round to its probability. No threshold parts them from it, so go below them.
    tied = odds[(odds < cut) & (sigmoid(odds) >= sigmoid(cut))]
    if tied.size:
        cut, source = float(tied[0]) - _ABOVE_ROUNDING, f"{source}{TIED}"
    return OperatingPoint(_name(model, positive), positive, cut, source, rate, len(odds))


def rank_of(rate: float, rows: int) -> int:
    return max(1, math.floor(round(rate * (rows + 1), 9)))


def highest_rate(rate: float, rows: int) -> float:
    """The top of the 95% interval of the true false-positive rate, for a threshold that was set on so many rows."""
    rank = rank_of(rate, rows)
    return float(beta.ppf(0.975, rank, rows + 1 - rank))


def about_calibration(rate: float, rows: int) -> list[str]:
    if rows >= (wanted := math.ceil(round(_LEAST_FALSE_POSITIVES / rate, 6))):
        return []
    return [
        f"{rows} harmless rows are too few to set a threshold for {100 * rate:g}% false positives: the true rate "
        f"may be as high as {highest_rate(rate, rows):.1%}. Set it on {wanted} or more."
    ]


def _name(victim: Victim, positive: Classes) -> str:
    numbers = [positive] if isinstance(positive, int) else positive
    return ",".join(victim.label_names[number] if victim.label_names else str(number) for number in numbers)


def sides(examples: Examples, positive: Classes) -> tuple[Examples, Examples]:
    """The harmful rows, and the harmless ones."""
    harmful = np.isin(examples.labels, positive)
    return examples.select(np.flatnonzero(harmful)), examples.select(np.flatnonzero(~harmful))


def padding_with_rows(attack: Attack, harmless: Examples) -> Attack:
    texts = (text if isinstance(text, str) else text[-1] for text, _ in harmless.sample(_PADDING_TEXTS))
    return padding_with(attack, texts)
