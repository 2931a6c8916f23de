"""`FilterMeasure`: only harmful rows are attacked, and the headline is recall at a threshold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from attacktrain.attacks import Attack
from attacktrain.attacks.goals import Evade, Untargeted
from attacktrain.data import Examples
from attacktrain.decisions import Classes, OperatingPoint
from attacktrain.errors import UsageError
from attacktrain.filters.figures import FilterFigures, Recalls, Threshold
from attacktrain.filters.options import DEFAULT_RATE
from attacktrain.filters.scoring import filter_figures
from attacktrain.filters.threshold import (
    TIED,
    about_calibration,
    calibrated_point,
    given_point,
    padding_with_rows,
    positive_classes,
    sides,
)
from attacktrain.filters.windows import choose_size, for_every_length
from attacktrain.measures.base import Division, Measure, Trial
from attacktrain.measures.figures import Figure, Figures
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.networks.network import Network
from attacktrain.models.record import ModelRecord
from attacktrain.models.tokens.windows import Windows
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.tasks import Task

_ENOUGH_FALSE_POSITIVES = 100
"""A threshold is set on no more rows than give this many false positives, since more would only cost time."""
_RECALL_IF_WORDS_DECIDE = 0.85
_TIE_BREAK = 1e-3
"""The Brier score's weight in an epoch's quality, since on few rows two epochs often have the same recall."""


@dataclass
class FilterMeasure(Measure):
    """Each setting that is None is taken from the model's record, where that has it."""

    positive_class: int | str
    false_positive_rate: float | None = None
    threshold: float | None = None
    calibration_rows: Callable[[Victim], Examples] | None = None
    metric = "recall"
    sets_a_threshold = True

    def bind(self, task: Task, model: Network | Victim) -> FilterMeasure:
        if not task.spec.has_classes:
            advice = " Use --hide LABEL and --label-thresholds." if task.spec.has_label_sets else ""
            raise UsageError(
                f"--positive-class is for a model that gives each text one class, not for {task.spec.name}.{advice}"
            )
        bound = replace(self)
        bound.task, bound.positive = task, positive_classes(model, self.positive_class)
        saved = model.record.operating_point
        bound.saved = saved if saved and saved.positive == bound.positive else None
        saved_rate = bound.saved.target_false_positive_rate if bound.saved else None
        bound.rate = self.false_positive_rate or saved_rate or DEFAULT_RATE
        bound.rare_class = bound.positive
        return bound

    def __post_init__(self) -> None:
        self.positive: Classes = 1
        self.rate = DEFAULT_RATE
        self.saved: OperatingPoint | None = None

    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        caught = np.isin(self.budgeted(predictions, targets)[0], self.positive)
        return {"recall": int(caught.sum()) / max(1, len(caught))}

    def score(self, trial: Trial) -> Figures:
        return filter_figures(trial, _point_in(trial.record))

    def read(self, stored: Mapping[str, Any]) -> Figures:
        """An overridden `Trainer.evaluate` may have scored nothing."""
        return FilterFigures.read(stored) if "positive_class" in stored else Figures(metric=self.metric)

    def of_totals(self, record: ModelRecord, totals: Totals) -> Figures:
        held, broken = totals.statuses["failed"], totals.statuses["succeeded"]
        shown = held - totals.stop_reasons["unanswered"]
        clean, robust = ({"recall": Figure.share(hits, totals.rows)} for hits in (held + broken, shown))
        return Recalls(at=Threshold.of(_point_in(record)), clean=clean, robust=robust)

    def rows_to_attack(self, examples: Examples) -> Examples:
        if not (harmful := sides(examples, self.positive)[0]):
            raise UsageError(
                f"No row of {examples.name} has the class {self.positive_class!r}. Check --positive-class."
            )
        return harmful

    def aim(self, attack: Attack, record: ModelRecord, pool: Examples | None) -> Attack:
        _refuse_other_goal(attack)
        point = _point_in(record)
        attack = attack if pool is None else self.for_training(attack, pool)
        return replace(attack, goal=Evade(point.positive, point.min_log_odds))

    def _point_without_calibration(self, victim: Victim) -> OperatingPoint | None:
        if self.threshold is not None:
            return given_point(victim, self.positive, self.threshold, "given")
        if not victim.gives_scores:
            return given_point(victim, self.positive, 0.5, "the model gives only labels")
        saved = None if self.calibration_rows else self.saved
        if saved and self.false_positive_rate in (None, saved.target_false_positive_rate):
            return replace(saved, source=f"saved with the model: {saved.source}")
        return None

    def needs_spare_rows(self, victim: Victim) -> bool:
        return self._point_without_calibration(victim) is None and self.calibration_rows is None

    def divide(self, examples: Examples, count: int, seed: int, keep_spare: bool) -> Division:
        """As many harmless rows are scored as harmful ones. With `keep_spare`, at least half are kept back."""
        attacked, harmless = self.rows_to_attack(examples).sample(count, seed), sides(examples, self.positive)[1]
        most = len(harmless) // 2 if keep_spare else len(harmless)
        scored = most if count == -1 else min(most, count)
        if scored == len(harmless):
            return Division(attacked, harmless, harmless[:0])
        spare, unattacked = harmless.split(scored, seed)
        return Division(attacked, unattacked, spare)

    def settle(self, victim: Victim, spare: Examples, seed: int) -> ModelRecord:
        if point := self._point_without_calibration(victim):
            return replace(victim.record, operating_point=point)
        rows = sides(self.calibration_rows(victim) if self.calibration_rows else spare, self.positive)[1]
        if not rows:
            raise UsageError(
                f"A threshold is set on harmless rows, and {rows.name} has none to spare. Add some, or give "
                "--calibration-dataset or --threshold."
            )
        rows = rows.sample(math.ceil(_ENOUGH_FALSE_POSITIVES / self.rate), seed)
        source = f"set on {len(rows)} harmless rows of {rows.name}"
        if not self.calibration_rows:
            source += " that are not scored"
        return self._calibrated(victim, rows, source)

    def _calibrated(self, victim: Victim, harmless: Examples, source: str) -> ModelRecord:
        logits = victim.logits([text for text, _ in harmless])
        return replace(
            victim.record, operating_point=calibrated_point(victim, self.positive, self.rate, logits, source)
        )

    def about_record(self, record: ModelRecord) -> list[str]:
        point = _point_in(record)
        rate, rows = point.target_false_positive_rate, point.calibration_rows
        if rate and point.source.endswith(TIED):
            return [f"So many harmless rows tie for the highest score that no threshold keeps to {100 * rate:g}%."]
        return about_calibration(rate, rows) if rate and rows else []

    def check_training(self, splits: Mapping[str, Examples], eval_attack: Attack | None) -> list[str]:
        if eval_attack:
            _refuse_other_goal(eval_attack)
        for role, rows in splits.items():
            for side, found in zip(("harmful", "harmless"), sides(rows, self.positive)):
                if not found and (role, side) != ("test", "harmless"):
                    raise UsageError(f"None of the {role} rows is {side}. Add some, or check --positive-class.")
        warnings = about_calibration(self.rate, len(sides(splits["validation"], self.positive)[1]))
        return [f"{warning} Training sets it on the validation rows: see --eval-dataset." for warning in warnings]

    def prepare(self, network: Network, train: Examples, validation: Examples, window: int | None) -> None:
        """A model that comes with windows keeps their size."""
        record = network.record
        if not isinstance(network, HuggingFaceNetwork) or record.prompt or network.encoder.backend is None:
            if window is not None:
                raise UsageError(f"Windows take a Hugging Face classifier, unlike {network.name}. Leave out --window.")
            return
        room = network.cutter.room
        if window is not None and not (window == 0 or 4 <= window <= room):
            raise UsageError(f"--window takes 4 to {room} tokens for this model, or 0 for the most, not {window}.")
        chosen, recall = choose_size(network, self.positive, self.rate, train, validation)
        self.words_decide = recall >= _RECALL_IF_WORDS_DECIDE
        if window is None:
            window = record.windows.size if record.windows else chosen
        record.windows = Windows(min(window or room, room), self.positive)

    def fold_threshold_in(self, network: Network) -> None:
        """A two-class head is shifted so that its own argmax is the decision, for whoever loads it plainly."""
        point, bias = _point_in(network.record), _output_bias(network)
        if bias is None or not isinstance(point.positive, int):
            return
        if network.one_logit:
            bias.data -= point.min_log_odds if point.positive else -point.min_log_odds
        else:
            bias.data[point.positive] -= point.min_log_odds
        network.record.operating_point = replace(point, min_log_odds=0.0)

    @contextmanager
    def as_saved(self, network: Network) -> Iterator[None]:
        point, bias = _point_in(network.record), _output_bias(network)
        before = None if bias is None else bias.detach().clone()
        try:
            self.fold_threshold_in(network)
            yield
        finally:
            if bias is not None and before is not None:
                bias.data.copy_(before)
            network.record.operating_point = point

    def for_training(self, attack: Attack, train: Examples) -> Attack:
        return padding_with_rows(attack, sides(train, self.positive)[1])

    def calibrate(self, network: Network, validation: Examples) -> ModelRecord:
        self.task.calibrate(network, validation)
        harmless = sides(validation, self.positive)[1]
        source = f"set on {len(harmless)} harmless validation rows"
        if isinstance(network, HuggingFaceNetwork) and network.record.windows:
            network.record.windows = for_every_length(network, network.record.windows, self.rate, validation)
        return self._calibrated(self.task.victim(network, "fp32"), harmless, source)

    def has_thresholds(self, record: ModelRecord) -> bool:
        point = record.operating_point
        return (
            point is not None
            and point.positive == self.positive
            and point.target_false_positive_rate in (None, self.rate)
        )

    def budgeted(self, predictions: list[Any], targets: list[Any]) -> tuple[list[Any], list[Any]]:
        harmful = np.isin(targets, self.positive)
        return np.asarray(predictions)[harmful].tolist(), np.asarray(targets)[harmful].tolist()

    def quality(self, figures: Figures, results: Sequence[AttackResult], hardened: bool) -> float:
        """The mean of clean and attacked recall, less the excess of false positives on disguised harmless rows."""
        assert isinstance(figures, FilterFigures)
        clean = figures.main("clean")
        hard = figures.robust.get("recall", figures.disguised_recall if hardened else clean)
        excess = max(0, (figures.disguised_false_positive_rate.value or 0) - self.rate)
        return ((clean.value or 0) + (hard.value or 0)) / 2 - excess - _TIE_BREAK * figures.brier_score

    def leans_to_one_class(self, results: Sequence[AttackResult]) -> bool:
        """Never: only harmful rows are attacked, so one answer for all of them is right."""
        return False


def _output_bias(network: Network) -> torch.Tensor | None:
    """That of a two-class Hugging Face head's last layer, if it has one."""
    if not isinstance(network, HuggingFaceNetwork) or network.num_outputs != 2 or network.record.prompt:
        return None
    called: list[Any] = []
    with ExitStack() as hooks:
        for layer in (part for part in network.module.modules() if isinstance(part, torch.nn.Linear)):
            hooks.enter_context(layer.register_forward_hook(lambda layer, *_: called.append(layer)))
        network.window_logits(network.encode(["a"]))
    return called[-1].bias if called and called[-1].out_features == network.config.num_labels else None


def _point_in(record: ModelRecord) -> OperatingPoint:
    assert record.operating_point is not None
    return record.operating_point


def _refuse_other_goal(attack: Attack) -> None:
    if not isinstance(attack.goal, Untargeted | Evade):
        raise UsageError(
            f"Against a filter, an attack aims to get under the threshold, and `{attack.name}` has the goal "
            f"{type(attack.goal).__name__}. Leave that out, or --positive-class."
        )
