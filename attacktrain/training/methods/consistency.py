"""The consistency loss of TRADES (Zhang et al. 2019), between a clean row and its adversarial row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from attacktrain.tasks.base import Pass
from attacktrain.training.methods.base import Method, Step
from attacktrain.training.methods.embedding import Perturbation


@dataclass(frozen=True)
class Consistency(Method):
    """The clean loss, plus `alpha` × `weight` × the divergence of the adversarial row's output from the clean row's.

    Args:
        weight: Of the divergence.
        ramp: The weight rises from 0 over this share of the adversarial steps.
        anchor: Move only the adversarial row's output, which costs less clean accuracy than moving both.
        epsilon: With no recipe, the adversarial row is the same text with its embeddings moved this far uphill.
    """

    weight: float = 3.0
    ramp: float = 0.0
    anchor: bool = True
    epsilon: float = 1.0
    name = "consistency"
    search = "gradient"

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        if not step.adversarial:
            yield step.last(step.loss(step.batch))
            return
        if step.is_perturbed:
            loss, clean = step.loss_and_pass(step.batch)
            if self.anchor:  # This backward pass also gives the gradient that chooses the edits.
                yield loss
                loss = torch.zeros_like(loss)
            edited = step.loss_and_pass(step.adversarial_batch() or step.batch)[1]
        else:
            loss, clean, edited = self._embedding_passes(step)
        if self.anchor:
            clean = clean._replace(logits=clean.logits.detach())
        divergence = step.task.divergence(step.network, clean, edited, step.batch.targets)
        step.note("consistency_loss", divergence)
        ramped = min(1.0, step.progress / self.ramp) if self.ramp else 1.0
        yield step.last(loss + step.alpha * self.weight * ramped * divergence)

    def _embedding_passes(self, step: Step) -> tuple[torch.Tensor, Pass, Pass]:
        perturbation = Perturbation(step, step.batch)
        loss, clean = perturbation.run(step.loss_and_pass, step.batch)
        perturbation.ascend(self.epsilon, gradient=perturbation.gradient_of(loss, retain_graph=True))
        moved = step.batch._replace(is_adversarial=torch.ones_like(step.batch.is_adversarial))
        return loss, clean, perturbation.run(step.loss_and_pass, moved)[1]
