"""`Method`, and what the Trainer lends it for one batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn

from attacktrain.errors import UsageError
from attacktrain.models.network import Network, logits_of
from attacktrain.tasks.base import Pass, Task
from attacktrain.text import Content
from attacktrain.training.batches import Batch

__all__ = ["Method", "Step"]


@dataclass
class Step:
    batch: Batch
    twins: Sequence[Content] | None
    """An adversarial text for each row, when rows are attacked step by step; a row that was not edited is its own."""
    loss: Callable[[Batch], torch.Tensor]
    """One forward pass through the `training_step` hook."""
    network: Network
    task: Task
    alpha: float
    adversarial: bool
    """False during the clean epochs."""
    progress: float
    """The share of the adversarial epochs' steps that is done."""
    note: Callable[[str, torch.Tensor], None]
    """Logs the mean of a value under a name."""
    seed: int = 0
    """New at each optimizer step and, unlike the global random streams, the same on every process."""

    @property
    def rows(self) -> Batch:
        """The batch, with any twins as further rows."""
        return self.batch if self.twins is None else self.batch.with_twins(self.twins)

    def loss_and_pass(self, batch: Batch) -> tuple[torch.Tensor, Pass]:
        """`loss`, and the logits that the hook got from the model."""
        outputs = []
        with forward_hook(self.network.module, lambda _, __, output: outputs.append(output)):
            loss = self.loss(batch)
        if not outputs:
            raise UsageError("This method reads the model's output, so `training_step` must call `model(...)`.")
        return loss, Pass(batch.texts, logits_of(outputs[0]))


@contextmanager
def forward_hook(module: nn.Module, hook: Callable[..., torch.Tensor | None]) -> Iterator[None]:
    handle = module.register_forward_hook(hook)
    try:
        yield
    finally:
        handle.remove()


class Method:
    """Yields losses. The Trainer calls backward on each before it asks for the next, and owns the optimizer."""

    name = "custom"
    search: str | None = None
    """For a method that wants a twin for each row at every step: the search that makes them by default."""
    perturbs_embeddings = False

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        raise NotImplementedError

    def spec(self) -> str:
        """As `--method` would take it."""
        plain = bool | int | float | str | None
        settings = ",".join(f"{key}={value!r}" for key, value in vars(self).items() if isinstance(value, plain))
        return f"{self.name}^{settings}" if settings else self.name
