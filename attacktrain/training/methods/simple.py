"""Methods that cost one forward pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from attacktrain.models.network import to_device
from attacktrain.training.methods.base import Method, Step


class Plain(Method):
    """The task's loss on clean and adversarial rows alike."""

    name = "plain"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        yield step.last(step.loss(step.rows))


@dataclass(frozen=True)
class Flooding(Method):
    """Ishida et al. (2020), as Flooding-X uses it: below `level`, a batch's loss is climbed and not descended.

    Args:
        level: The loss that training hovers around.
    """

    level: float = 0.2
    name = "flooding"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        yield step.last((step.loss(step.rows) - self.level).abs() + self.level)


class RandomSubstitution(Method):
    """Each row is replaced by one with random edits."""

    name = "random"
    search = "random"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        batch, edited = step.batch, step.adversarial_batch()
        if edited and edited.counted is not None:
            batch = edited._replace(
                is_adversarial=edited.counted | to_device(batch.is_adversarial, edited.counted.device)
            )
        yield step.last(step.loss(batch))
