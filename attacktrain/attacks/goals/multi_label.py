"""Goals against multi-label models. An example's label, and a result's output, has a 0 or 1 for each label.

In an example's label, -1 marks an output that the data does not rate. No goal counts it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from attacktrain.attacks.parts import Goal, Scored
from attacktrain.decisions import cutoffs, unit_of
from attacktrain.errors import UsageError
from attacktrain.task_specs import spec_of
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.victims.victims import Victim


@dataclass(frozen=True)
class MultiLabelGoal(Goal):
    """Aims at some of the labels that the model has right. The score is the log of how many it expects to turn."""

    thresholds: Sequence[float] | None = field(default=None, kw_only=True)
    """Each label's probability. By default the victim's."""

    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        if not spec_of(victim.task).has_label_sets:
            raise UsageError(f"The goal {type(self).__name__} is for multi-label models, not for {victim.task}.")

    def adapt(self, victim: Victim) -> Goal:
        self.check(victim, ())
        return replace(self, thresholds=self.thresholds or victim.record.label_thresholds)

    def _wanted(self, true: np.ndarray) -> np.ndarray:
        """Which of a row's labels it would make wrong."""
        return np.ones_like(true)

    def _margins(self, outputs: object) -> np.ndarray:
        logits = np.asarray(outputs)
        return (logits - cutoffs(self.thresholds, logits.shape[-1])).astype(np.float64)

    def unit(self, output: Any) -> float:
        return float(unit_of(np.abs(self._margins(output)).mean()))

    def _aimed_at(self, first_output: Any, probe: Probe) -> np.ndarray:
        label = np.asarray(probe.label)
        return self._wanted(label > 0) & ((self._margins(first_output) > 0) == label)

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        first = outputs[0] if probe.first is None else probe.first.output
        margins, true, aimed = self._margins(outputs), np.greater(probe.label, 0), self._aimed_at(first, probe)
        log_p_wrong = -np.logaddexp(0, np.where(true, margins, -margins) / probe.unit)
        scores = probe.unit * np.logaddexp.reduce(log_p_wrong[:, aimed], axis=1) if aimed.any() else 0 * margins.sum(1)
        rated = np.greater_equal(probe.label, 0)
        wrong, wrong_at_first = ((margins > 0) != true) & rated, ((self._margins(first) > 0) != true) & rated
        return scores, self._succeeds(wrong, wrong_at_first, aimed)

    def _succeeds(self, wrong: np.ndarray, wrong_at_first: np.ndarray, aimed: np.ndarray) -> np.ndarray:
        return wrong[:, aimed].sum(1) > 0

    def skips(self, first: Scored, probe: Probe) -> bool:
        return not self._aimed_at(first.output, probe).any()

    def gradient_label(self, text: Text, probe: Probe) -> Any:
        true = np.greater(probe.label, 0)
        aimed = self._wanted(true) if probe.first is None else self._aimed_at(probe.first.output, probe)
        return np.where(aimed, true, -1).tolist()

    def report(self, output: Any) -> list[int]:
        return (self._margins(output) > 0).astype(int).tolist()

    def fitness(self, scores: np.ndarray) -> np.ndarray:
        return -np.expm1(-np.exp(scores))


@dataclass(frozen=True)
class ChangeLabels(MultiLabelGoal):
    """More wrong labels than the original has, whether hidden or added.

    Args:
        thresholds: Each label's probability. By default the victim's.
    """

    def _succeeds(self, wrong: np.ndarray, wrong_at_first: np.ndarray, aimed: np.ndarray) -> np.ndarray:
        return wrong.sum(1) > wrong_at_first.sum()


@dataclass(frozen=True)
class _OneLabel(MultiLabelGoal):
    label: int | str | None = None
    skip_reason = "no_target"

    def adapt(self, victim: Victim) -> Goal:
        from attacktrain.models.victims.multi_label import label_index

        goal: Any = super().adapt(victim)
        return goal if self.label is None else replace(goal, label=label_index(self.label, victim))

    def _wanted(self, true: np.ndarray) -> np.ndarray:
        return np.ones_like(true) if self.label is None else np.arange(len(true)) == self.label


@dataclass(frozen=True)
class HideLabel(_OneLabel):
    """A true label that the model gives falls below its threshold. Rows with no such label are skipped.

    Args:
        label: Its name or number. None takes any.
        thresholds: Each label's probability. By default the victim's.
    """

    def _wanted(self, true: np.ndarray) -> np.ndarray:
        return super()._wanted(true) & true


@dataclass(frozen=True)
class AddLabel(_OneLabel):
    """A false label rises above its threshold. Rows that have it, or are already given it, are skipped.

    Args:
        label: Its name or number. None takes any.
        thresholds: Each label's probability. By default the victim's.
    """

    def _wanted(self, true: np.ndarray) -> np.ndarray:
        return super()._wanted(true) & ~true
