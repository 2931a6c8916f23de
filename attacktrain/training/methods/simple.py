"""Methods that cost one forward pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from attacktrain.training.batches import Batch
from attacktrain.training.methods.base import Method, Step


class Plain(Method):
    name = "plain"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        yield step.loss(step.rows)


@dataclass(frozen=True)
class Flooding(Method):
    """Ishida et al. (2020), as Flooding-X uses it: below `level`, a batch's loss is climbed and not descended."""

    level: float = 0.2
    name = "flooding"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        yield (step.loss(step.rows) - self.level).abs() + self.level


class RandomSubstitution(Method):
    """Each row is replaced by a twin with random edits."""

    name = "random"
    search = "random"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        texts, targets, flags = step.batch
        twins = step.twins or texts
        yield step.loss(Batch(twins, targets, flags | torch.tensor([a != b for a, b in zip(texts, twins)])))
