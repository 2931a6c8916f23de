"""Goals against classifiers. They rank by log-odds, which still tell texts apart where probabilities round to 1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from attacktrain.attacks.goals.regression import RegressionError
from attacktrain.attacks.parts import Goal
from attacktrain.errors import UsageError
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.victims import Victim


def log_odds(logits: np.ndarray, label: int) -> np.ndarray:
    """log(p / (1 - p)) of one class, for each row of logits."""
    others = logits.astype(np.float64)
    others[:, label] = -np.inf
    return logits[:, label] - np.logaddexp.reduce(others, axis=1)


class ClassificationGoal(Goal):
    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        if victim.task != "classification":
            raise UsageError(f"The goal {type(self).__name__} is for classifiers, and this is a {victim.task} model.")

    def report(self, output: Any) -> int:
        return int(output.argmax())

    def fitness(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -scores))


@dataclass(frozen=True)
class Untargeted(ClassificationGoal):
    """Any wrong class; or, given `max_probability`, the true class's probability falling below that.

    Against a model of another task it becomes that task's own way of being wrong.
    """

    max_probability: float | None = None

    def adapt(self, victim: Victim) -> Goal:
        return RegressionError() if victim.task == "regression" else self

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        logits = np.asarray(outputs)
        for_label = log_odds(logits, probe.label)
        if self.max_probability is None:
            return -for_label, logits.argmax(1) != probe.label
        return -for_label, for_label < math.log(self.max_probability / (1 - self.max_probability))
