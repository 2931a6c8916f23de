"""`Measure`: how a model is calibrated, aimed at and scored. This one measures it by its task's metrics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from attacktrain.attacks import Attack
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.goals.regression import RegressionError, margin_for
from attacktrain.attacks.runs import AttackRun
from attacktrain.data import Examples
from attacktrain.decisions import Classes
from attacktrain.errors import UsageError
from attacktrain.measures.figures import Figure, Figures, sides_in
from attacktrain.models.networks.network import Network
from attacktrain.models.record import ModelRecord
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.tasks import Task

_ROWS_TO_TELL_LEANING = 10


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What is known of a model on some rows, for a measure to score.

    Args:
        victim: The model.
        record: Its record, with the thresholds that it was tried at.
        rows: The scored rows.
        predictions: Its answer for each clean row. `eval` has them only for a classifier.
        targets: The right answers.
        results: For each row that was attacked, the worst that was found.
        attacked: If not, `results` is empty, or holds only the clean answers.
        seed: For any random choice.
        pool: The rows that an attack may draw text from.
        calibrated_on_these: Whether the same rows set the thresholds.
        kinds: A suite's attacks that each met every row, with their results.
    """

    victim: Victim
    record: ModelRecord
    rows: Examples
    predictions: list[Any]
    targets: list[Any]
    results: list[AttackResult]
    attacked: bool
    seed: int
    pool: Examples
    calibrated_on_these: bool = False
    kinds: Sequence[tuple[AttackRun, list[AttackResult]]] = ()


class Division(NamedTuple):
    attacked: Examples
    unattacked: Examples
    """Scored only as they are."""
    spare: Examples
    """Not scored, so that they may set a threshold."""


class Measure:
    """Subclass it, override what differs, and pass it as `measure=` to `Trainer` or `evaluate`.

    Its `metric` chooses the best epoch, counts the budget of `--max-clean-drop`, and is what `--fail-under` tests.
    """

    task: Task
    scales_the_margin = True
    sets_a_threshold = False
    """Whether `calibrate` has work to do for a classifier."""
    rare_class: Classes | None = None
    """A class that training should disguise more often than it occurs."""
    words_decide = False
    """Whether a linear model of a row's tokens finds nearly all of that class."""

    @property
    def metric(self) -> str:
        """A key of `metrics`."""
        return self.task.metric

    def bind(self, task: Task, model: Network | Victim) -> Measure:
        """A copy for this model. Raise `UsageError` here for one that it cannot measure."""
        bound = copy(self)
        bound.task = task
        return bound

    # Scoring.

    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        return self.task.metrics(predictions, targets)

    def resampled(self, predictions: list[Any], targets: list[Any], samples: np.ndarray) -> list[float]:
        """`metric` on each row of `samples`, which holds positions in the two lists."""
        if type(self) is Measure:  # The task may know a quicker way.
            return self.task.resampled(predictions, targets, samples)
        pairs = (([predictions[at] for at in sample], [targets[at] for at in sample]) for sample in samples.tolist())
        return [self.metrics(*pair)[self.metric] for pair in pairs]

    def attacked_metrics(self, victim: Victim, results: Sequence[AttackResult]) -> dict[str, float]:
        """The same keys as `metrics`, on the texts that an attack left."""
        return self.task.attacked_metrics(getattr(victim, "network", None), results)  # type: ignore[arg-type]

    def score(self, trial: Trial) -> Figures:
        """With several processes, only the first calls this."""
        if trial.targets:
            clean = self.metrics(trial.predictions, trial.targets)
        else:
            clean = self.attacked_metrics(trial.victim, unedited(trial.results))
        robust = self.attacked_metrics(trial.victim, trial.results) if trial.attacked else {}
        figures = Figures(metric=self.metric, clean=_figures(clean), robust=_figures(robust))
        return self._with_intervals(figures, len(trial.targets), len(trial.results))

    def read(self, stored: Mapping[str, Any]) -> Figures:
        """From a run's stored summary or epoch, which holds what `Figures.to_dict` gave."""
        figures = Figures(metric=self.metric, **sides_in(stored))
        return self._with_intervals(figures, stored.get("rows"), stored.get("attacked_rows"))

    def _with_intervals(self, figures: Figures, rows: int | None, attacked_rows: int | None) -> Figures:
        for side, count in ((figures.clean, rows), (figures.robust, attacked_rows)):
            if count and (accuracy := side.get("accuracy")) and accuracy.value is not None:
                side["accuracy"] = accuracy._replace(interval=Figure.share(accuracy.value * count, count).interval)
        return figures

    def of_totals(self, record: ModelRecord, totals: Totals) -> Figures | None:
        """What `attack` adds to its counts."""
        return None

    # Aiming.

    def rows_to_attack(self, examples: Examples) -> Examples:
        return examples

    def aim(self, attack: Attack, record: ModelRecord, pool: Examples | None) -> Attack:
        """The attack that tests a model with this record. It may draw text from the rows in `pool`."""
        return attack if pool is None else self._with_margin(attack, pool)

    def _with_margin(self, attack: Attack, rows: Examples) -> Attack:
        """A regressor's error is large or small only beside its labels' spread."""
        if self.scales_the_margin and self.task.spec.has_scores and type(attack.goal) is Untargeted:
            return replace(attack, goal=RegressionError(margin_for(rows.labels)))
        return attack

    # In `attack` and `eval`.

    def needs_spare_rows(self, victim: Victim) -> bool:
        return False

    def divide(self, examples: Examples, count: int, seed: int, keep_spare: bool) -> Division:
        return Division(self.rows_to_attack(examples).sample(count, seed), examples[:0], examples[:0])

    def settle(self, victim: Victim, spare: Examples, seed: int) -> ModelRecord:
        """The record to measure it with. The victim's own stays as it is."""
        return replace(victim.record, operating_point=None)

    def about_record(self, record: ModelRecord) -> list[str]:
        """Warnings of what `settle` gave."""
        return []

    # In training.

    def check_training(self, splits: Mapping[str, Examples], eval_attack: Attack | None) -> list[str]:
        """Refuses rows that will not do, by their role, such as "validation". Returns any warnings."""
        return []

    def prepare(self, network: Network, train: Examples, validation: Examples, window: int | None) -> None:
        """Sets how the model reads, before it trains."""
        if window is not None:
            raise UsageError("--window is for a filter. Name what it catches with --positive-class.")
        network.record.windows = None

    def fold_threshold_in(self, network: Network) -> None:
        """Puts the calibrated model in the form in which it is written. Its decisions stay the same."""

    def as_saved(self, network: Network) -> AbstractContextManager[None]:
        """Inside, the threshold is folded in. Afterwards it is as before, bit for bit, so training can go on."""
        return nullcontext()

    def for_training(self, attack: Attack, train: Examples) -> Attack:
        return self._with_margin(attack, train)

    def calibrate(self, network: Network, validation: Examples) -> ModelRecord:
        """The record for the present weights. Called before they are scored or saved."""
        self.task.calibrate(network, validation)
        return replace(network.record, operating_point=None)

    def has_thresholds(self, record: ModelRecord) -> bool:
        """Whether a model that comes with this record can be scored as it is."""
        return not self.sets_a_threshold

    def budgeted(self, predictions: list[Any], targets: list[Any]) -> tuple[list[Any], list[Any]]:
        """Those of the clean rows on which `--max-clean-drop` is counted."""
        return predictions, targets

    def quality(self, figures: Figures, results: Sequence[AttackResult], hardened: bool) -> float:
        """The best epoch has the largest: the mean of clean and attacked quality."""

        def of(side: dict[str, Figure]) -> float:
            values: dict[str, Any] = {name: figure.value for name, figure in side.items()}
            return self.task.quality(values) if self.metric == self.task.metric else values[self.metric]

        if not figures.robust:
            return of(figures.clean)
        # No attack can move a constant model, which would otherwise be the best.
        return (of(figures.clean) + (0.0 if self.leans_to_one_class(results) else of(figures.robust))) / 2

    def leans_to_one_class(self, results: Sequence[AttackResult]) -> bool:
        """Whether a classifier has gone over half of the way from the labels' balance to always giving one class."""
        if not self.task.spec.has_classes or len(results) < _ROWS_TO_TELL_LEANING:
            return False
        given, times = Counter(result.original_output for result in results).most_common(1)[0]
        return times > (sum(result.label == given for result in results) + len(results)) / 2


def unedited(results: Sequence[AttackResult]) -> list[AttackResult]:
    """As if no attack had edited the rows, or crashed after the model's first answer."""
    return [
        replace(r, status="failed", perturbed=r.original, perturbed_output=r.original_output, changes=[])
        if r.original_output is not None
        else replace(r, perturbed=r.original)
        for r in results
    ]


def _figures(values: Mapping[str, float]) -> dict[str, Figure]:
    return {name: Figure(value) for name, value in values.items()}
