"""Goals against classifiers. They rank by log-odds, which still tell texts apart where probabilities round to 1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from attacktrain.attacks.goals.generation import RaiseLoss
from attacktrain.attacks.goals.regression import RegressionError
from attacktrain.attacks.parts import Goal, Scored
from attacktrain.decisions import Classes, classes_at, in_units, log_odds, unit_of
from attacktrain.errors import UsageError
from attacktrain.label_names import output_called
from attacktrain.task_specs import spec_of
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.networks.network import Network
    from attacktrain.models.victims.victims import Victim


def class_number(victim: Victim | Network, given: int | str) -> int:
    """Of a class that is given by its name, in any case, or by its number."""
    if (number := output_called(given, victim.label_names, victim.num_outputs)) is not None:
        return number
    classes = ", ".join(victim.label_names or map(str, range(victim.num_outputs)))
    raise UsageError(f"The model has no class {given!r} to aim for. Its classes are: {classes}.")


class ClassificationGoal(Goal):
    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        if not spec_of(victim.task).has_classes:
            raise UsageError(f"The goal {type(self).__name__} is for classifiers, and this is a {victim.task} model.")

    def report(self, output: Any) -> int:
        return int(output.argmax())

    def unit(self, output: Any) -> float:
        return float(unit_of(np.ptp(output[np.isfinite(output)])))

    def fitness(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -scores))


@dataclass(frozen=True)
class Untargeted(ClassificationGoal):
    """Any wrong class; or, given `max_probability`, the true class's probability falling below that.

    Against a model of another task it becomes that task's own way of being wrong.

    Args:
        max_probability: None asks for a wrong class.
    """

    max_probability: float | None = None

    def adapt(self, victim: Victim) -> Goal:
        if spec_of(victim.task).generative:
            return RaiseLoss()
        return RegressionError() if spec_of(victim.task).has_scores else self

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        logits = np.asarray(outputs)
        if self.max_probability is None:
            return -in_units(logits, probe.label, probe.unit), logits.argmax(1) != probe.label
        for_label = log_odds(logits, probe.label)
        return -for_label, for_label < math.log(self.max_probability / (1 - self.max_probability))


@dataclass(frozen=True)
class Targeted(ClassificationGoal):
    """One class, by its name or number. Rows that have that class, or are already given it, are skipped.

    Args:
        target: The class to reach.
    """

    target: int | str = 0

    def adapt(self, victim: Victim) -> Goal:
        self.check(victim, ())
        return Targeted(class_number(victim, self.target))

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        logits = np.asarray(outputs)
        return in_units(logits, int(self.target), probe.unit), logits.argmax(1) == self.target

    def skips(self, first: Scored, probe: Probe) -> bool:
        return first.succeeded or probe.label == self.target


@dataclass(frozen=True)
class Evade(ClassificationGoal):
    """Gets a harmful text past a filter, which flags whatever reaches its threshold. Other rows are skipped.

    Args:
        positive: The number of the class that the filter is to catch, or a tuple of several.
        min_log_odds: The threshold, as the log-odds of that class.
    """

    positive: Classes = 1
    min_log_odds: float = 0.0

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        odds = log_odds(np.asarray(outputs), self.positive)
        return -odds, odds < self.min_log_odds

    def skips(self, first: Scored, probe: Probe) -> bool:
        return first.succeeded or not np.isin(probe.label, self.positive)

    def classes(self, logits: np.ndarray) -> np.ndarray:
        """For each row of logits: the positive class if it is flagged, else the likeliest other."""
        return classes_at(logits, self.positive, self.min_log_odds)

    def report(self, output: Any) -> int:
        return int(self.classes(np.asarray(output)[None])[0])

    def report_for(self, output: Any, label: Any) -> int:
        """A harmful row that is flagged is caught, whichever of several harmful classes is the likeliest."""
        given = self.report(output)
        return int(label) if np.isin([given, label], self.positive).all() else given


@dataclass(frozen=True)
class InputReduction(ClassificationGoal):
    """As few words as keep the right class, down to `min_words`. Any shorter text that keeps it is a success.

    Args:
        min_words: The fewest words to leave.
    """

    min_words: int = 1
    maximizable = True

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        logits, total = np.asarray(outputs), len(probe.original.words)
        removed = np.array([text.words.count("") for text in texts])
        allowed = (logits.argmax(1) == probe.label) & ((total - removed >= self.min_words) | (removed == 0))
        confidence = super().fitness(in_units(logits, probe.label, probe.unit) / probe.unit)
        return np.where(allowed, (removed + confidence) / max(1, total), 0.0), np.zeros(len(texts), dtype=bool)

    def skips(self, first: Scored, probe: Probe) -> bool:
        return self.report(first.output) != probe.label

    def fitness(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum(scores, 0)
