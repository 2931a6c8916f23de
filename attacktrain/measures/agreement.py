"""`Agreement`: the measure for rows whose labels are a model's own answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from operator import eq
from typing import Any

from attacktrain.attacks import Attack
from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.measures.base import Division, Measure, Trial
from attacktrain.measures.figures import Figure, Figures, sides_in
from attacktrain.models.networks.network import Network
from attacktrain.models.record import ModelRecord
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.tasks.classification import is_robust

AGREEMENT = "agreement"


@dataclass(kw_only=True)
class Agreements(Figures):
    metric: str = AGREEMENT
    standing = AGREEMENT


class Agreement(Measure):
    """Aims as another measure does, and calls its one figure agreement. Thresholds stay: no label can set them."""

    metric = AGREEMENT

    def __init__(self, inner: Measure) -> None:
        self.inner, self.task, self.rare_class = inner, inner.task, inner.rare_class

    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        return {AGREEMENT: self.task.metrics(predictions, targets)[self.task.metric]}

    def attacked_metrics(self, victim: Victim, results: Sequence[AttackResult]) -> dict[str, float]:
        return {AGREEMENT: self.inner.attacked_metrics(victim, results)[self.task.metric]}

    def score(self, trial: Trial) -> Figures:
        if not self.task.spec.has_classes:
            plain = super().score(trial)
            return Agreements(clean=plain.clean, robust=plain.robust)
        robust = {AGREEMENT: Figure.of(map(is_robust, trial.results))} if trial.attacked else {}
        return Agreements(clean={AGREEMENT: Figure.of(map(eq, trial.predictions, trial.targets))}, robust=robust)

    def read(self, stored: Mapping[str, Any]) -> Figures:
        return Agreements(**sides_in(stored))

    def of_totals(self, record: ModelRecord, totals: Totals) -> Figures:
        held = totals.statuses["failed"]
        return Agreements(robust={AGREEMENT: Figure.share(held, totals.rows - totals.statuses["skipped"])})

    def rows_to_attack(self, examples: Examples) -> Examples:
        return self.inner.rows_to_attack(examples)

    def aim(self, attack: Attack, record: ModelRecord, pool: Examples | None) -> Attack:
        return self.inner.aim(attack, record, pool)

    def divide(self, examples: Examples, count: int, seed: int, keep_spare: bool) -> Division:
        return self.inner.divide(examples, count, seed, False)

    def settle(self, victim: Victim, spare: Examples, seed: int) -> ModelRecord:
        if self.inner.needs_spare_rows(victim):
            raise UsageError(
                "A filter's threshold is set on rows that are known to be harmless, and these have no labels. Give "
                "--threshold or --calibration-dataset."
            )
        return self.inner.settle(victim, spare, seed)

    def check_training(self, splits: Mapping[str, Examples], eval_attack: Attack | None) -> list[str]:
        self.inner.check_training(splits, eval_attack)  # Its warnings are of setting a threshold.
        return []

    def prepare(self, network: Network, train: Examples, validation: Examples, window: int | None) -> None:
        if not self.inner.sets_a_threshold:
            self.inner.prepare(network, train, validation, window)
        elif window is not None or self.inner.needs_spare_rows(self.task.victim(network, "fp32")):
            raise UsageError(
                "Without labels, a filter keeps the threshold and the window that it came with. To set them, give "
                "labelled rows as --eval-dataset."
            )

    def as_saved(self, network: Network) -> AbstractContextManager[None]:
        return self.inner.as_saved(network)

    def for_training(self, attack: Attack, train: Examples) -> Attack:
        return self.inner.for_training(attack, train)

    def calibrate(self, network: Network, validation: Examples) -> ModelRecord:
        return network.record if self.inner.sets_a_threshold else self.inner.calibrate(network, validation)

    def leans_to_one_class(self, results: Sequence[AttackResult]) -> bool:
        return self.inner.leans_to_one_class(results)
