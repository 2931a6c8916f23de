"""A model's clean and attacked figures on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.data import Examples
from attacktrain.models.batching import evaluating
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult
from attacktrain.training.batches import Batch, as_list

if TYPE_CHECKING:
    from attacktrain.training.trainer import Trainer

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

    def to_dict(self) -> dict[str, Any]:
        named = {
            f"{side}_{name}": value
            for side, metrics in (("clean", self.clean), ("robust", self.robust))
            for name, value in metrics.items()
        }
        return {**self.custom, **named, "rows": self.rows, "attacked_rows": len(self.results)}


def evaluation_run(trainer: Trainer) -> AttackRun:
    """The recipe's own search, at the model's own precision."""
    assert trainer.eval_attack is not None
    victim = trainer.task.victim(trainer.network, "fp32")
    limits = Limits(trainer.args.query_budget)
    fields = trainer.eval_dataset.text_columns
    return AttackRun(trainer.eval_attack, victim, fields, _SAMPLE_SEED, limits, trainer.processes, trainer.profile)


def score(trainer: Trainer, examples: Examples, num_attacked: int, pause: Callable[[], None]) -> Scores:
    """`pause` is called between pieces of work, where a run may be stopped."""
    trainer.processes.share(trainer.model.buffers())
    clean, custom = _clean_metrics(trainer, examples)
    if trainer.eval_attack is None or not num_attacked:
        return Scores(clean, {}, custom, [], len(examples))
    run, sample, results = evaluation_run(trainer), examples.sample(num_attacked, _SAMPLE_SEED), []
    with terminal.progress(len(sample), f"scoring under {run.attack.name}", "row", trainer.speaks) as bar:
        for result in run.results(sample):
            results.append(result)
            bar.update()
            pause()
    return Scores(clean, trainer.task.attacked_metrics(trainer.network, results), custom, results, len(examples))


def _clean_metrics(trainer: Trainer, examples: Examples) -> tuple[dict[str, float], dict[str, Any]]:
    processes = trainer.processes
    outputs: list[Any] = []
    with evaluating(trainer.model):
        for number, batch in enumerate(trainer.get_eval_dataloader(examples, trainer.args.per_device_eval_batch_size)):
            if number % processes.count == processes.rank:
                predictions, targets = trainer.evaluate_step(trainer.model, trainer.tokenizer, batch)
                arrays = _metric_inputs(trainer, Batch.of(batch)) if trainer.compute_metrics else None
                outputs.append((as_list(predictions), as_list(targets), arrays))
    outputs = processes.unstripe(outputs)
    predictions, targets = ([row for batch in outputs for row in batch[side]] for side in (0, 1))
    clean = trainer.task.metrics(predictions, targets)
    if trainer.compute_metrics is None:
        return clean, {}
    from transformers import EvalPrediction

    logits, label_ids = (_joined([batch[2][side] for batch in outputs]) for side in (0, 1))
    custom = trainer.compute_metrics(EvalPrediction(predictions=logits, label_ids=label_ids))
    return clean, {name: value.tolist() if hasattr(value, "tolist") else value for name, value in custom.items()}


def _metric_inputs(trainer: Trainer, batch: Batch) -> tuple[Any, Any]:
    logits, label_ids = trainer.task.metric_inputs(trainer.network, batch.texts, batch.targets)
    if trainer.preprocess_logits_for_metrics:
        logits = trainer.preprocess_logits_for_metrics(logits, torch.as_tensor(label_ids, device=logits.device))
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
