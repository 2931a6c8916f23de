"""A model's clean and attacked figures on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.data import Examples
from attacktrain.decisions import OperatingPoint
from attacktrain.evaluation.filter_figures import share_of, unattacked
from attacktrain.evaluation.operating_point import aim, sides
from attacktrain.models.batching import evaluating
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult
from attacktrain.tasks.classification import is_robust
from attacktrain.training import filters, quick
from attacktrain.training.batches import Batch, as_list
from attacktrain.training.job import Hooks, Job

# The sample is the same under every training seed, so that runs are compared on the same rows.
_SAMPLE_SEED = 765
_IGNORED = -100
_TIE_BREAK = 1e-3
"""A recall on few rows is often the same in two epochs."""


class Scores(NamedTuple):
    clean: dict[str, float]
    robust: dict[str, float]
    """Empty if nothing was attacked."""
    custom: dict[str, Any]
    results: list[AttackResult]
    rows: int
    predicted: tuple[list[Any], list[Any]] = ([], [])
    """The predictions and targets of the clean rows that `--max-clean-drop` counts: of a filter, the harmful ones."""
    of_filter: Mapping[str, Any] = {}
    """A filter's threshold, and its figures there."""
    quality: float | None = None
    """What chooses the best epoch, if not the task's metric."""
    quick: Mapping[str, float] = {}
    """In place of `robust`, after one round of edits. That ranks epochs, and shows no row to be robust."""

    def as_quick(self) -> Scores:
        figures = {key: value for key, value in self.of_filter.items() if not key.startswith("robust_")}
        edited = ("succeeded", "failed")
        rows = [replace(r, status="unverified", stop_reason="quick") if r.status in edited else r for r in self.results]
        return self._replace(robust={}, quick=self.robust, results=rows, of_filter=figures)

    def to_dict(self) -> dict[str, Any]:
        named = {
            f"{side}_{name}": value
            for side, metrics in (("clean", self.clean), ("robust", self.robust), ("quick", self.quick))
            for name, value in metrics.items()
        }
        return {**self.custom, **named, **self.of_filter, "rows": self.rows, "attacked_rows": len(self.results)}


class Scorer:
    """With `ranks`, it attacks by one quick round where the recipe and the model allow that."""

    def __init__(self, job: Job, hooks: Hooks, ranks: bool = False) -> None:
        self.job, self.hooks, attack = job, hooks, job.eval_attack
        self.is_quick = (
            ranks and attack is not None and quick.can_be_quick(attack, job.task.victim(job.network, "fp32"))
        )

    def attack_run(self, point: OperatingPoint | None = None) -> AttackRun:
        """At the model's own precision."""
        job = self.job
        assert job.eval_attack is not None
        attack, victim = job.eval_attack, job.task.victim(job.network, "fp32")
        attack = quick.one_round(attack) if self.is_quick else quick.in_full(attack, victim, job.args.query_budget)
        attack = aim(point, attack, sides(job.train, point.positive)[1]) if point else attack
        limits, fields = Limits(job.args.query_budget), job.validation.text_columns
        return AttackRun(attack, victim, fields, _SAMPLE_SEED, limits, job.processes, job.profile)

    def score(self, examples: Examples, num_attacked: int, pause: Callable[[], None]) -> Scores:
        """`pause` is called between pieces of work, where a run may be stopped."""
        job = self.job
        job.processes.broadcast(job.network.module.buffers())
        job.task.calibrate(job.network, job.validation)
        scores = self._clean(examples)
        if job.args.positive_class is not None:
            return self._as_filter(scores, examples, num_attacked, pause)
        if not (results := self._attack(examples, num_attacked, pause)):
            return scores
        return scores._replace(robust=job.task.attacked_metrics(job.network, results), results=results)

    def _attack(
        self, examples: Examples, count: int, pause: Callable[[], None], point: OperatingPoint | None = None
    ) -> list[AttackResult]:
        if self.job.eval_attack is None or not count:
            return []
        run, sample, results = self.attack_run(point), examples.sample(count, _SAMPLE_SEED), []
        with terminal.progress(len(sample), f"scoring under {run.attack.name}", "row", self.job.verbose) as bar:
            for result in run.results(sample):
                results.append(result)
                bar.update()
                pause()
        return results

    def _as_filter(self, scores: Scores, examples: Examples, num_attacked: int, pause: Callable[[], None]) -> Scores:
        """The threshold is set anew for these weights. Flagging people who merely write oddly counts against them."""
        job, victim = self.job, self.job.task.victim(self.job.network, "fp32")
        point = job.processes.on_main(lambda: filters.operating_point(job))
        harmful, harmless = sides(examples, point.positive)
        found = job.processes.on_main(lambda: unattacked(victim, point, harmful, harmless, _SAMPLE_SEED))
        figures, results = found.figures, self._attack(harmful, num_attacked, pause, point)
        if examples is job.validation:  # These rows set the threshold, so they cannot test it.
            figures |= share_of("false_positive_rate", [])
        right = np.equal(found.classes, found.labels)
        clean, robust = {"accuracy": float(right.mean()), "recall": figures["clean_recall"]}, {}
        if results:
            figures |= share_of("robust_recall", list(map(is_robust, results)))
            held = figures["robust_recall"] * len(harmful) + right[len(harmful) :].sum()
            robust = {"accuracy": float(held / len(right)), "recall": figures["robust_recall"]}
        excess = (figures["disguised_false_positive_rate"] or 0) - (point.target_false_positive_rate or 0)
        hard = robust.get("recall", figures["disguised_recall" if job.attacks else "clean_recall"])
        quality = (clean["recall"] + hard) / 2 - max(0, excess) - _TIE_BREAK * found.brier_score
        predicted = found.classes[: len(harmful)], found.labels[: len(harmful)]
        return Scores(clean, robust, scores.custom, results, len(examples), predicted, figures, quality)

    def _clean(self, examples: Examples) -> Scores:
        job, hooks, processes, network = self.job, self.hooks, self.job.processes, self.job.network
        outputs: list[Any] = []
        with evaluating(network.module):
            for number, batch in enumerate(hooks.get_eval_dataloader(examples, job.args.per_device_eval_batch_size)):
                if number % processes.count == processes.rank:
                    predictions, targets = hooks.evaluate_step(network.module, network.tokenizer, batch)
                    arrays = self._metric_inputs(Batch.of(batch)) if hooks.compute_metrics else None
                    outputs.append((as_list(predictions), as_list(targets), arrays))
        outputs = processes.unshard(outputs)
        predictions, targets = ([row for batch in outputs for row in batch[side]] for side in (0, 1))
        custom = {}
        if hooks.compute_metrics:
            from transformers import EvalPrediction

            logits, label_ids = (_joined([batch[2][side] for batch in outputs]) for side in (0, 1))
            found = hooks.compute_metrics(EvalPrediction(predictions=logits, label_ids=label_ids))
            custom = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in found.items()}
        return Scores(job.task.metrics(predictions, targets), {}, custom, [], len(examples), (predictions, targets))

    def _metric_inputs(self, batch: Batch) -> tuple[Any, Any]:
        logits, label_ids = self.job.task.metric_inputs(self.job.network, batch.texts, batch.targets)
        if preprocess := self.hooks.preprocess_logits_for_metrics:
            logits = preprocess(logits, torch.as_tensor(label_ids, device=logits.device))
        return _as_arrays(logits), _as_arrays(label_ids)


def _as_arrays(value: object) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_arrays(part) for key, part in value.items()}
    if isinstance(value, tuple) or (isinstance(value, list) and any(map(torch.is_tensor, value))):
        return tuple(map(_as_arrays, value))
    if isinstance(value, torch.Tensor):  # Copied, since a slice would keep all of its batch's logits alive.
        return (value.float() if value.dtype == torch.bfloat16 else value).cpu().numpy().copy()
    return value if value is None else np.asarray(value)


def _joined(batches: list[Any]) -> Any:
    """Batches laid end to end, the narrower ones padded with -100, as transformers does."""
    first = batches[0]
    if isinstance(first, dict):
        return {key: _joined([batch[key] for batch in batches]) for key in first}
    if isinstance(first, tuple):
        return tuple(_joined(list(parts)) for parts in zip(*batches))
    if first is None or first.ndim < 2:
        return first if first is None else np.concatenate([np.atleast_1d(batch) for batch in batches])
    width = max(batch.shape[1] for batch in batches)
    rest = [(0, 0)] * (first.ndim - 2)
    return np.concatenate(
        [np.pad(b, [(0, 0), (0, width - b.shape[1]), *rest], constant_values=_IGNORED) for b in batches]
    )
