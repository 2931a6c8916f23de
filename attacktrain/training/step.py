"""One optimizer step. On the default path it reads nothing back from the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch

from attacktrain.errors import explaining_memory
from attacktrain.models.networks.network import Network, to_device
from attacktrain.models.networks.plain import batch_norm_for
from attacktrain.models.precision import HALF_TYPES, autocast
from attacktrain.models.victims.victims import automatic_precision
from attacktrain.seeds import derive_seed
from attacktrain.tasks import Forward, Task
from attacktrain.training.adversaries.base import Adversary
from attacktrain.training.batches import Batch
from attacktrain.training.embedding_gradient import EmbeddingGradient
from attacktrain.training.gradient_sum import GradientSum
from attacktrain.training.job import Hooks, Job
from attacktrain.training.lean import LeanPass
from attacktrain.training.methods.base import Method, Step
from attacktrain.training.metrics import Metrics, StepMetrics

_STEPS_WORTH_COMPILING = 1000
_SMALLER_BATCH = (
    "A training batch does not fit in memory. Start afresh with half the --batch-size and twice the "
    "--gradient-accumulation-steps, which trains alike, or with a lower --model-max-length."
)


class _Scaler(torch.amp.GradScaler):
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict:  # Empty if the run began on a device that needs no scaling.
            super().load_state_dict(state_dict)


def weighted_loss(
    network: Network, task: Task, batch: Batch, alpha: float, metrics: Metrics
) -> tuple[torch.Tensor, Forward]:
    """The default `training_step`: the mean loss, with adversarial rows weighted by `alpha`, and the task's pass."""
    losses = (passed := task.forward(network, batch.texts, batch.targets)).losses
    sizes = task.sizes(network, batch.texts, batch.targets)
    flags, counts = to_device(batch.is_adversarial, losses.device), to_device(sizes, losses.device)
    for name, chosen in (("clean_loss", ~flags), ("adversarial_loss", flags)):
        counted = chosen if batch.counted is None else chosen & to_device(batch.counted, losses.device)
        metrics.note(name, (losses.detach() * counted).sum(), (counts * counted).sum())
    return (losses * torch.where(flags, alpha, 1.0)).sum() / max(1, sum(sizes)), passed


def _is_ours(code: Any) -> bool:
    return code.__module__.startswith("attacktrain.")


def _chosen_precision(network: Network) -> str:
    """That of a frozen base in 16 bits, whose gradients then get the scaling that they need."""
    held = {parameter.dtype for parameter in network.module.parameters()}
    return next((name for name, dtype in HALF_TYPES.items() if dtype in held), None) or automatic_precision(network)


class Stepper:
    """`overrides_step` says that the user has overridden `training_step`, which then gets every batch as strings."""

    def __init__(self, job: Job, hooks: Hooks, overrides_step: bool, metrics: Metrics, total_steps: int) -> None:
        self.job, self.hooks, self.overrides_step, self.metrics = job, hooks, overrides_step, metrics
        network, asked = job.network, job.args.precision
        self.optimizer, self.scheduler = hooks.get_optimizer_and_scheduler(network.module, total_steps)
        self.parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.precision = _chosen_precision(network) if asked in ("auto", "int8") else asked
        self.scaler = _Scaler(network.device.type, enabled=self.precision == "fp16")
        # The scale is made on first use, and a process that gets no rows still has to unscale the others' gradients.
        self.scaler.scale(torch.zeros((), device=network.device))
        self.gradient_sum = GradientSum(job.processes, network.module, self.parameters)
        pays = network.device.type == "cuda" and total_steps >= _STEPS_WORTH_COMPILING
        compiles = {"auto": pays, "on": True, "off": False}[job.args.compile]
        self.lean = LeanPass(network, self.precision, compiles and not overrides_step)

    @explaining_memory(_SMALLER_BATCH)
    def step(
        self, batches: Sequence[Batch], method: Method, adversary: Adversary | None, adversarial: bool, progress: float
    ) -> StepMetrics:
        """Each batch counts by its size, so accumulation and processes change nothing."""
        job = self.job
        job.network.module.zero_grad()
        self.lean.begin_step()
        self.metrics.current = noted = StepMetrics([], [])
        try:
            shards = [batch.take(at) for batch in batches if (at := job.processes.shard(range(len(batch.texts))))]
            steps = [self._make_step(shard, adversary, adversarial, progress) for shard in shards]
            # A method with a search pairs each row with its adversarial row; any other adds those as further rows.
            adds_rows = not method.search and adversary is not None and adversary.each_step
            sizes = [self._size(step.rows if adds_rows else step.batch) for step in steps]
            whole = sum(job.processes.gather(sum(sizes)) if adds_rows else map(self._size, batches))
            with self.lean.retaining_graphs():
                for step, size in zip(steps, sizes):
                    self._backward(method, step, size / max(1, whole), is_last_batch=step is steps[-1])
            self._update()
        finally:
            self.metrics.current = None
        method.after_step(job.network.module)
        return noted

    def _size(self, batch: Batch) -> int:
        return self.job.task.size(self.job.network, batch.texts, batch.targets)

    def _make_step(self, batch: Batch, adversary: Adversary | None, adversarial: bool, progress: float) -> Step:
        job = self.job
        step = Step(
            batch=batch,
            forward=self._forward,
            network=job.network,
            task=job.task,
            alpha=job.args.alpha,
            adversarial=adversarial,
            progress=progress,
            note=self.metrics.note,
            seed=derive_seed(job.args.random_seed, "method", progress),  # No two steps have the same progress.
            attacked=adversary is not None,
            gives_logits=not self.overrides_step and _is_ours(type(job.task).forward),
        )
        choosing = None
        if adversary is not None and adversary.each_step:
            gradient = EmbeddingGradient(
                job.network, adversary.gradient_layer, partial(self._task_loss, batch), lambda loss: step.scaled(loss)
            )
            if adversary.needs_gradients and not self.overrides_step:
                step.forward = partial(self._forward_for_edits, batch, gradient)
                step.before_backward = gradient.before_backward
            step.perturb = partial(self._perturb, adversary, batch, gradient)
            choosing = gradient if adversary.needs_gradients else None
        if job.targets and step.gives_logits:
            step.forward = partial(self._taught, step.forward, choosing)
        return step

    def _taught(
        self, forward: Callable[[Batch], Any], gradient: EmbeddingGradient | None, batch: Batch
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """A pass in which the rows without labels have their teacher's scores as targets."""
        assert self.job.targets is not None
        loss, logits = forward(batch)
        if (correction := self.job.targets.correction(self.job.task, batch, logits)) is None:
            return loss, logits
        if gradient:  # Edits are chosen against the label: a soft target that is met points nowhere.
            gradient()
        return loss + correction, self.job.targets.anchors(batch, cast(torch.Tensor, logits))

    def _perturb(self, adversary: Adversary, batch: Batch, gradient: Callable[[], torch.Tensor]) -> Batch:
        assert self.metrics.current is not None
        edited = batch.as_adversarial(adversary.perturb(batch, gradient))
        assert edited.counted is not None
        self.metrics.note("adversarial_rows", edited.counted.sum())
        self.metrics.note("errored_rows", 0)
        adversary.note(batch, edited, self.metrics.current)
        return edited

    def _task_loss(self, batch: Batch) -> tuple[torch.Tensor, None]:
        network = self.job.network
        with autocast(network.device, "fp32" if self.precision == "fp16" else self.precision):
            return self.job.task.forward(network, batch.texts, batch.targets).losses.sum(), None

    def _forward(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor | None]:
        job, network = self.job, self.job.network
        with autocast(network.device, self.precision):
            if self.overrides_step:
                with batch_norm_for(network.module, len(batch.texts)):
                    return self.hooks.training_step(network.module, network.tokenizer, batch.rendered())[0], None
            with self.lean.applied():
                loss, passed = weighted_loss(network, job.task, batch, job.args.alpha, self.metrics)
        return loss, passed.logits

    def _forward_for_edits(
        self, clean: Batch, gradient: EmbeddingGradient, batch: Batch
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The clean rows' pass leaves the gradient that chooses their edits."""
        return gradient.record(partial(self._forward, batch)) if batch is clean else self._forward(batch)

    def _backward(self, method: Method, step: Step, weight: float, is_last_batch: bool) -> None:
        note = self.metrics.note
        step.note = lambda name, mean: note(name, mean * weight, weight)
        step.scaled = lambda loss: self.scaler.scale(loss * weight)
        # A user's method may yield more after the loss that a built-in one, inside it, marked as its last.
        may_overlap = is_last_batch and _is_ours(type(method))
        for loss in method.losses(step):
            step.before_backward(loss)
            with self.gradient_sum.overlapping(may_overlap and step.is_last_loss):
                step.scaled(loss).backward()
            note("loss", loss * weight, 0)
        adversarial = sum(step.batch.is_adversarial.numpy().tolist())
        note("loss", 0.0, weight)
        note("clean_rows", len(step.batch.texts) - adversarial)
        note("adversarial_rows", adversarial)

    def _update(self) -> None:
        self.gradient_sum.finish()
        if any(parameter.grad is not None for parameter in self.parameters):
            self.scaler.unscale_(self.optimizer)
            grads, foreach = [p.grad for p in self.parameters if p.grad is not None], not self.parameters[0].is_mps
            norm = torch.nn.utils.get_total_norm(grads, foreach=foreach)
            if self.scaler.is_enabled():  # The scaler expects overflows, and skips those steps.
                self.metrics.note("skipped_steps", ~norm.isfinite())
            else:
                self.metrics.note("gradient_norm", norm)
            if limit := self.job.args.max_grad_norm:
                torch.nn.utils.clip_grads_with_norm_(self.parameters, limit, norm, foreach=foreach)
            self.scaler.step(self.optimizer)
            self.scaler.update()
        self.optimizer.zero_grad()
        self.job.network.module.zero_grad()
        if self.scheduler is not None:
            self.scheduler.step()
