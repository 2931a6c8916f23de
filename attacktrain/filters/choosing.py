"""The one place that decides whether a model is measured as a filter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from attacktrain.attacks import Attack
from attacktrain.attacks.goals import Untargeted
from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.filters.measure import FilterMeasure
from attacktrain.filters.options import NAMES
from attacktrain.measures import Measure
from attacktrain.models.networks.network import Network
from attacktrain.models.victims.victims import Victim


def choose_measure(
    args: Any,
    models: Sequence[Network | Victim],
    attacks: Sequence[Attack],
    given: Measure | None = None,
    read_rows: Callable[[Victim, Any], Examples] | None = None,
    needed_by: str | None = None,
) -> Measure:
    """The one that was given; else a filter's, if `args` or a model's record names a class to catch; else the task's.

    `read_rows` reads a calibration data set for a model. `needed_by` is a suite that measures only filters.
    """
    if not isinstance(given, Measure | None):
        raise UsageError(f"A measure is an instance of Measure, not {given!r}.")
    name, rate, threshold, source = (getattr(args, option, None) for option in NAMES)
    if name is None and given is None and all(isinstance(attack.goal, Untargeted) for attack in attacks):
        points = (model.record.operating_point for model in models)
        name = next((point.positive_class for point in points if point), None)
    elif str(name).casefold() == "none" and "none" not in map(str.casefold, models[0].label_names or ()):
        name = None
    if name is not None and given:
        raise UsageError("--positive-class chooses how to measure the model, and so does measure=. Give one.")
    if name is not None:
        rows = None if source is None or read_rows is None else lambda victim: read_rows(victim, source)
        return FilterMeasure(name, rate, threshold, rows)
    for option in NAMES[1:]:
        if getattr(args, option, None) is not None:
            raise UsageError(
                f"--{option.replace('_', '-')} is for a filter. Name what it catches with --positive-class."
            )
    if needed_by:
        raise UsageError(f"The suite {needed_by} measures a filter. Name what it catches with --positive-class.")
    return given or Measure()
