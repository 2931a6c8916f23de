"""A model's clean and attacked figures on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.attacks.searches.exhaustive import with_second_search
from attacktrain.data import Examples
from attacktrain.models.batching import evaluating
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult
from attacktrain.training.batches import Batch, as_list
from attacktrain.training.job import Hooks, Job

# The sample is the same under every training seed, so that runs are compared on the same rows.
_SAMPLE_SEED = 765
_IGNORED = -100


class Scores(NamedTuple):
    clean: dict[str, float]
    robust: dict[str, float]
    """Empty if nothing was attacked."""
    custom: dict[str, Any]
    results: list[AttackResult]
    rows: int
    predicted: tuple[list[Any], list[Any]] = ([], [])
    """The clean rows' predictions and targets."""

    def to_dict(self) -> dict[str, Any]:
        named = {
            f"{side}_{name}": value
            for side, metrics in (("clean", self.clean), ("robust", self.robust))
            for name, value in metrics.items()
        }
        return {**self.custom, **named, "rows": self.rows, "attacked_rows": len(self.results)}


class Scorer:
    def __init__(self, job: Job, hooks: Hooks) -> None:
        self.job, self.hooks = job, hooks

    def attack_run(self) -> AttackRun:
        """The recipe's own search at the model's own precision; then, on its survivors, one that is not greedy."""
        job = self.job
        assert job.eval_attack is not None
        attack, victim = with_second_search(job.eval_attack), job.task.victim(job.network, "fp32")
        limits, fields = Limits(job.args.query_budget), job.validation.text_columns
        return AttackRun(attack, victim, fields, _SAMPLE_SEED, limits, job.processes, job.profile)

    def score(self, examples: Examples, num_attacked: int, pause: Callable[[], None]) -> Scores:
        """`pause` is called between pieces of work, where a run may be stopped."""
        job = self.job
        job.processes.broadcast(job.network.module.buffers())
        scores = self._clean(examples)
        if job.eval_attack is None or not num_attacked:
            return scores
        run, sample, results = self.attack_run(), examples.sample(num_attacked, _SAMPLE_SEED), []
        with terminal.progress(len(sample), f"scoring under {run.attack.name}", "row", job.verbose) as bar:
            for result in run.results(sample):
                results.append(result)
                bar.update()
                pause()
        return scores._replace(robust=job.task.attacked_metrics(job.network, results), results=results)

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


def _as_arrays(value: Any) -> Any:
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
