"""The consistency loss of TRADES (Zhang et al. 2019), between a row and its adversarial twin."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from attacktrain.tasks.base import Pass
from attacktrain.training.methods.base import Method, Step
from attacktrain.training.methods.embedding import Perturbation


@dataclass(frozen=True)
class Consistency(Method):
    """The clean loss, plus `alpha` × `weight` × the divergence of the twin's output from the row's.

    With `anchor`, only the twin's output is moved, which costs less clean accuracy than moving both. The weight rises
    from 0 over the first `ramp` of the adversarial steps. With no recipe, the twin is the same text with its
    embeddings moved by `epsilon` in the direction that raises the loss.
    """

    weight: float = 3.0
    ramp: float = 0.0
    anchor: bool = True
    epsilon: float = 1.0
    name = "consistency"
    search = "gradient"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        if not step.adversarial:
            yield step.loss(step.batch)
            return
        loss, clean, twin = self._embedding_passes(step) if step.twins is None else self._text_passes(step)
        if self.anchor:
            clean = clean._replace(logits=clean.logits.detach())
        divergence = step.task.divergence(step.network, clean, twin, step.batch.targets)
        step.note("consistency_loss", divergence)
        ramped = min(1.0, step.progress / self.ramp) if self.ramp else 1.0
        yield loss + step.alpha * self.weight * ramped * divergence

    def _text_passes(self, step: Step) -> tuple[torch.Tensor, Pass, Pass]:
        assert step.twins is not None
        loss, clean = step.loss_and_pass(step.batch)
        return loss, clean, step.loss_and_pass(step.batch.as_twins(step.twins))[1]

    def _embedding_passes(self, step: Step) -> tuple[torch.Tensor, Pass, Pass]:
        perturbation = Perturbation(step, step.batch)
        loss, clean = perturbation.run(step.loss_and_pass, step.batch)
        perturbation.ascend(self.epsilon, gradient=torch.autograd.grad(loss, perturbation.delta, retain_graph=True)[0])
        return loss, clean, perturbation.run(step.loss_and_pass, step.batch.as_twins(step.batch.texts))[1]
