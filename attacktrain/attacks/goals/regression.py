"""The goal against a model that predicts a number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from attacktrain.attacks.goals.generation import RaiseLoss
from attacktrain.attacks.parts import Goal
from attacktrain.errors import UsageError
from attacktrain.task_specs import spec_of
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.victims.victims import Victim


def margin_for(labels: np.ndarray) -> float:
    """A fifth of the labels' range, outliers aside: 1.0 on a scale from 0 to 5. Two digits keep it stable."""
    low, high = np.quantile(labels, [0.01, 0.99], method="nearest")
    return float(f"{(high - low or np.ptp(labels)) / 5:.2g}") or 1.0


@dataclass(frozen=True)
class RegressionError(Goal):
    """An error larger than `margin`, in the labels' own units. Against a generative model, a rise in its loss.

    Args:
        margin: The error that counts as a success.
    """

    margin: float = 1.0

    def adapt(self, victim: Victim) -> Goal:
        return RaiseLoss(self.margin) if spec_of(victim.task).generative else self

    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        if not spec_of(victim.task).has_scores:
            raise UsageError(f"A margin of error is for regression, and this is a {victim.task} model.")

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        errors = np.abs(np.asarray(outputs, dtype=np.float64)[:, 0] - probe.label)
        return errors, errors > self.margin

    def report(self, output: Any) -> float:
        return float(output[0])
