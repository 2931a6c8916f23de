"""One optimizer step: forward passes through the hook, backward, and the update."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from attacktrain.errors import RunError
from attacktrain.models.batching import is_out_of_memory
from attacktrain.models.precision import autocast
from attacktrain.models.victims import automatic_precision
from attacktrain.seeds import derive_seed
from attacktrain.text import Content
from attacktrain.training.batches import Batch
from attacktrain.training.methods.base import Step

if TYPE_CHECKING:
    from attacktrain.training.trainer import Trainer


class Tally:
    """The values to log from one step. They stay on the device until the step is done."""

    def __init__(self) -> None:
        self._entries: list[tuple[str, Any, float]] = []
        self.open = False

    def note(self, name: str, total: Any, count: float = 1) -> None:
        if self.open:
            self._entries.append((name, total.detach() if isinstance(total, torch.Tensor) else total, count))

    def note_rows(self, losses: torch.Tensor, batch: Batch, size_of: Callable[[Batch], int]) -> None:
        for name, chosen in (("clean_loss", ~batch.is_adversarial), ("adversarial_loss", batch.is_adversarial)):
            if positions := chosen.nonzero()[:, 0].tolist():
                self.note(name, losses.detach()[positions].sum(), size_of(batch.take(positions)))

    def take(self) -> list[tuple[str, float, float]]:
        entries, self._entries = self._entries, []
        return [(name, float(total), count) for name, total, count in entries]


class Stepper:
    def __init__(self, trainer: Trainer, total_steps: int) -> None:
        self.trainer = trainer
        self._seed = 0
        self.optimizer, self.scheduler = trainer.get_optimizer_and_scheduler(trainer.model, total_steps)
        self.parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        asked = trainer.args.precision
        self.precision = automatic_precision(trainer.network) if asked in ("auto", "int8") else asked
        self.scaler = torch.amp.GradScaler(trainer.network.device.type, enabled=self.precision == "fp16")

    def stateful_parts(self) -> dict[str, Any]:
        parts = {"optimizer": self.optimizer, "scheduler": self.scheduler, "scaler": self.scaler}
        return {name: part for name, part in parts.items() if hasattr(part, "state_dict")}

    def step(
        self, batches: Sequence[Batch], twins: Sequence[Sequence[Content] | None], adversarial: bool, progress: float
    ) -> list[tuple[str, float, float]]:
        """Each batch counts by its size, so accumulation and processes change nothing. Returns what to log."""
        trainer, tally = self.trainer, self.trainer.tally
        self._seed = derive_seed(trainer.args.random_seed, "method", progress)  # No two steps have the same progress.
        whole = sum(self._size(self._step(batch, own, adversarial, progress)) for batch, own in zip(batches, twins))
        trainer.model.zero_grad()
        tally.open = True
        try:
            for batch, own in zip(batches, twins):
                if mine := trainer.processes.stripe(range(len(batch.texts))):
                    step = self._step(batch.take(mine), own and [own[i] for i in mine], adversarial, progress)
                    self._backward(step, self._size(step) / max(1, whole))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise RunError(
                "A training batch does not fit in memory. Start afresh with half the --batch-size and twice the "
                "--gradient-accumulation-steps, which trains alike, or with a lower --model-max-length."
            ) from error
        finally:
            tally.open = False
        entries = [entry for own in trainer.processes.gather(tally.take()) for entry in own]
        if not self.scaler.is_enabled() and not all(
            math.isfinite(total) for name, total, _ in entries if name == "loss"
        ):
            raise RunError("The loss is no longer a number. Lower --learning-rate, or try --precision fp32.")
        self._update()
        return entries

    def _step(self, batch: Batch, twins: Sequence[Content] | None, adversarial: bool, progress: float) -> Step:
        trainer = self.trainer
        return Step(
            batch,
            twins,
            self._loss,
            trainer.network,
            trainer.task,
            trainer.args.alpha,
            adversarial,
            progress,
            trainer.tally.note,
            self._seed,
        )

    def _size(self, step: Step) -> int:
        """What the step's loss is a mean over. A method that asks for twins pairs them with rows; others add them."""
        rows = step.batch if self.trainer.plan.method.search else step.rows
        return self.trainer.task.size(self.trainer.network, rows.texts, rows.targets)

    def _loss(self, batch: Batch) -> torch.Tensor:
        trainer = self.trainer
        with autocast(trainer.network.device, self.precision):
            return trainer.training_step(trainer.model, trainer.tokenizer, batch)[0]

    def _backward(self, step: Step, weight: float) -> None:
        tally = self.trainer.tally
        step.note = lambda name, mean: tally.note(name, mean * weight, weight)
        for loss in self.trainer.plan.method.losses(step):
            self.scaler.scale(loss * weight).backward()
            tally.note("loss", loss * weight, 0)
        adversarial = int(step.batch.is_adversarial.sum())
        edited = sum(text != twin for text, twin in zip(step.batch.texts, step.twins or ()))
        tally.note("loss", 0.0, weight)
        tally.note("clean_rows", len(step.batch.texts) - adversarial)
        tally.note("adversarial_rows", adversarial + edited)

    def _update(self) -> None:
        self.trainer.processes.sum_gradients(self.parameters)
        if any(parameter.grad is not None for parameter in self.parameters):
            self.scaler.unscale_(self.optimizer)
            if limit := self.trainer.args.max_grad_norm:
                torch.nn.utils.clip_grad_norm_(self.parameters, limit, foreach=self.parameters[0].device.type != "mps")
            self.scaler.step(self.optimizer)
            self.scaler.update()
        self.optimizer.zero_grad()
        self.trainer.model.zero_grad()
        if self.scheduler is not None:
            self.scheduler.step()
