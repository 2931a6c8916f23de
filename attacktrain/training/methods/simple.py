"""Methods that use the task's own loss alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from attacktrain.models.networks.network import to_device
from attacktrain.training.methods.base import Method, Step
from attacktrain.training.methods.embedding import FGM


class Plain(Method):
    """The task's loss on clean and adversarial rows alike."""

    name = "plain"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        yield step.last(step.loss(step.rows))


class Paired(Method):
    """The task's loss on each row, plus `alpha` times that on its adversarial row. With no recipe, it is `FGM`."""

    name = "paired"
    search = "gradient"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        if not step.is_perturbed:
            yield from FGM().losses(step)
            return
        yield step.loss(step.batch)
        yield step.last(step.loss(step.adversarial_batch() or step.batch))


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
