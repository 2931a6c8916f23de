"""A model's clean and attacked figures on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_map

from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.data import Examples
from attacktrain.measures import Figures, Trial
from attacktrain.models.batching import evaluating
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult
from attacktrain.training import quick
from attacktrain.training.batches import Batch, as_list
from attacktrain.training.job import Hooks, Job

# The sample is the same under every training seed, so that runs are compared on the same rows.
SAMPLE_SEED = 765


class Scores(NamedTuple):
    figures: Figures
    custom: dict[str, Any]
    results: list[AttackResult]
    rows: int
    predicted: tuple[list[Any], list[Any]]
    """The predictions and targets of the clean rows that `--max-clean-drop` counts."""
    quick: Mapping[str, float] = {}
    """The figures after one round of edits, in place of `robust`. They are too high for more than ranking epochs."""
    answers: Sequence[Any] = ()
    """The prediction for each clean row."""

    def as_quick(self) -> Scores:
        edited = ("succeeded", "failed")
        rows = [replace(r, status="unverified", stop_reason="quick") if r.status in edited else r for r in self.results]
        return self._replace(figures=replace(self.figures, robust={}), quick=self.robust, results=rows)

    @property
    def clean(self) -> dict[str, Any]:
        return {name: figure.value for name, figure in self.figures.clean.items()}

    @property
    def robust(self) -> dict[str, Any]:
        """Empty if nothing was attacked."""
        return {name: figure.value for name, figure in self.figures.robust.items()}

    def to_dict(self) -> dict[str, Any]:
        quick = {f"quick_{name}": value for name, value in self.quick.items()}
        return {**self.custom, **self.figures.to_dict(), **quick, "rows": self.rows, "attacked_rows": len(self.results)}


class Scorer:
    """With `ranks`, it attacks by one quick round where the recipe and the model allow that."""

    def __init__(self, job: Job, hooks: Hooks, ranks: bool = False) -> None:
        self.job, self.hooks = job, hooks
        attack = job.eval_attack
        self.is_quick = (
            ranks and attack is not None and quick.can_be_quick(attack, job.task.victim(job.network, "fp32"))
        )

    def attack_run(self, aimed: bool = True) -> AttackRun:
        """The scoring attack, in fp32. If `aimed`, its goal uses the thresholds in the model's record."""
        job = self.job
        assert job.eval_attack is not None
        attack, victim = job.eval_attack, job.task.victim(job.network, "fp32")
        attack = quick.one_round(attack) if self.is_quick else quick.in_full(attack, victim, job.args.query_budget)
        if aimed:
            attack = job.measure.aim(attack, job.network.record, job.train)
        limits, fields = Limits(job.args.query_budget), job.validation.text_columns
        return AttackRun(attack, victim, fields, SAMPLE_SEED, limits, job.processes, job.profile)

    def calibrate(self) -> None:
        """Sets the thresholds for the present weights, the same on every process."""
        job = self.job
        job.processes.broadcast(job.network.module.buffers())
        job.network.record = job.processes.on_main(lambda: job.measure.calibrate(job.network, job.validation))

    def score(self, examples: Examples, num_attacked: int, pause: Callable[[], None]) -> Scores:
        """`pause` is called between pieces of work, where a run may be stopped."""
        self.calibrate()
        return self.score_as_it_is(examples, num_attacked, pause)

    def score_as_it_is(self, examples: Examples, num_attacked: int, pause: Callable[[], None]) -> Scores:
        job = self.job
        predictions, targets, custom = self._clean(examples)
        results = self._attack(examples, num_attacked, pause)
        trial = Trial(
            victim=job.task.victim(job.network, "fp32"),
            record=job.network.record,
            rows=examples,
            predictions=predictions,
            targets=targets,
            results=results,
            attacked=bool(results),
            seed=SAMPLE_SEED,
            pool=job.train,
            calibrated_on_these=examples is job.validation,
        )
        figures = job.processes.on_main(lambda: job.measure.score(trial))
        return Scores(
            figures, custom, results, len(examples), job.measure.budgeted(predictions, targets), answers=predictions
        )

    def _attack(self, examples: Examples, count: int, pause: Callable[[], None]) -> list[AttackResult]:
        if self.job.eval_attack is None or not count:
            return []
        run, results = self.attack_run(), []
        sample = self.job.measure.rows_to_attack(examples).sample(count, SAMPLE_SEED)
        with terminal.progress(len(sample), f"scoring under {run.attack.name}", "row", self.job.verbose) as bar:
            for result in run.results(sample):
                results.append(result)
                bar.update()
                pause()
        return results

    def _clean(self, examples: Examples) -> tuple[list[Any], list[Any], dict[str, Any]]:
        """The predictions, the targets, and what `compute_metrics` gives."""
        job, hooks, processes, network = self.job, self.hooks, self.job.processes, self.job.network
        outputs: list[Any] = []
        record = replace(network.record)
        with evaluating(network.module), network.unrepaired():
            for number, batch in enumerate(hooks.get_eval_dataloader(examples, job.args.per_device_eval_batch_size)):
                if number % processes.count == processes.rank:
                    if record.spelling:  # Here, since a user's hook may tokenize the texts itself.
                        batch = (record.repaired(batch[0]), *batch[1:])
                    predictions, targets = hooks.evaluate_step(network.module, network.tokenizer, batch)
                    arrays = self._metric_inputs(Batch.of(batch)) if hooks.compute_metrics else None
                    outputs.append((as_list(predictions), as_list(targets), arrays))
        outputs = processes.unshard(outputs)
        predictions, targets = ([row for batch in outputs for row in batch[side]] for side in (0, 1))
        custom = {}
        if hooks.compute_metrics:
            from transformers import EvalPrediction

            logits, label_ids = (tree_map(_joined, *(batch[2][side] for batch in outputs)) for side in (0, 1))
            found = hooks.compute_metrics(EvalPrediction(predictions=logits, label_ids=label_ids))
            custom = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in found.items()}
        return predictions, targets, custom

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


def _joined(*batches: Any) -> Any:
    """Batches laid end to end, the narrower ones padded with -100. By halves, since each join copies both sides."""
    from transformers.trainer_pt_utils import nested_concat

    if len(batches) == 1 or batches[0] is None:
        return batches[0]
    return nested_concat(_joined(*batches[: len(batches) // 2]), _joined(*batches[len(batches) // 2 :]))
