"""Methods that attack the word embeddings, and so need no recipe."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, TypeAlias, TypeVar

import torch
from torch import nn

from attacktrain.errors import UsageError
from attacktrain.models.networks.network import to_device, weight_of
from attacktrain.training.batches import Batch
from attacktrain.training.methods.base import Method, Step, forward_hook

T = TypeVar("T")
Length: TypeAlias = float | torch.Tensor
_NOISE_VECTORS = 509


class Perturbation:
    """δ, added to the embedding layer's output during `run`. Norms are taken for each example, without padding."""

    def __init__(self, step: Step, batch: Batch, noise: Length | None = None) -> None:
        self.step, self.network = step, step.network
        self.batch, self.rows = batch, len(batch.texts)
        self.noise, self.seed = noise, step.seed
        self.delta: torch.Tensor | None = None

    def run(self, forward: Callable[[Batch], T], batch: Batch) -> T:
        self._waiting = True
        with forward_hook(self.network.embedding, self._add):
            return forward(batch)

    def loss(self) -> torch.Tensor:
        return self.run(self.step.loss, self.batch)

    def _add(self, _: nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor | None:
        # Perturb only the first call with gradients. One without them chooses a window; a later one is a decoder's.
        if not self._waiting or not torch.is_grad_enabled():
            return None
        self._waiting = False
        if self.delta is None:
            self._start(inputs[0], output)
        assert self.delta is not None
        if self.delta.shape != output.shape:
            raise UsageError(
                "This method runs a batch several times, so `training_step` must tokenize it alike each time."
            )
        return output + self.delta.to(output.dtype)

    def _start(self, ids: torch.Tensor, output: torch.Tensor) -> None:
        # A time-first module hands the embedding layer a transposed view, which matters when the batch is square.
        time_first = ids.shape[0] != self.rows or (ids.shape[1] == self.rows and ids.stride(0) < ids.stride(1))
        self._within_example = (0, 2) if time_first else (1, 2)
        self._real = (ids != self.network.pad_id)[..., None]
        delta = torch.zeros_like(output, dtype=torch.float32)
        if self.noise is not None:
            size = self._real.sum(self._within_example, keepdim=True).clamp(min=1) * output.shape[-1]
            places = self._real[..., 0].cumsum(self._within_example[0])
            delta = self._draw(ids, places, output.shape[-1]) * self._real * self.noise / size.sqrt()
        self.delta = delta.requires_grad_()

    def _draw(self, ids: torch.Tensor, places: torch.Tensor, width: int) -> torch.Tensor:
        """A token's noise depends on the step, its id and its place, so it is the same however a batch is shared."""
        vectors = torch.empty(_NOISE_VECTORS, width).uniform_(-1, 1, generator=torch.Generator().manual_seed(self.seed))
        return to_device(vectors, ids.device)[(ids + places * 97) % _NOISE_VECTORS]

    def _norms(self, values: torch.Tensor) -> torch.Tensor:
        return torch.linalg.vector_norm(values, dim=self._within_example, keepdim=True).clamp(min=1e-20)

    def gradient_of(self, loss: torch.Tensor, retain_graph: bool = False) -> torch.Tensor:
        """Its scale is arbitrary. The weights' gradients are left alone."""
        assert self.delta is not None
        return torch.autograd.grad(self.step.scaled(loss), self.delta, retain_graph=retain_graph)[0]

    def ascend(self, step_size: Length, max_norm: Length | None = None, gradient: torch.Tensor | None = None) -> None:
        """Steps along `gradient`, or else along what the last backward pass left on δ."""
        assert self.delta is not None
        gradient = self.delta.grad if gradient is None else gradient
        assert gradient is not None
        gradient = gradient.nan_to_num(0, 0, 0) * self._real
        delta = self.delta.detach() + step_size * gradient / self._norms(gradient)
        if max_norm is not None:
            delta = delta * (max_norm / self._norms(delta)).clamp(max=1)
        self.delta = delta.requires_grad_()


class EmbeddingMethod(Method):
    perturbs_embeddings = True
    steps = 1

    def __post_init__(self) -> None:
        if not isinstance(self.steps, int) or self.steps < 1:
            raise UsageError("steps must be a whole number from 1")

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        if step.adversarial:
            yield from self.adversarial_losses(step)
        else:
            yield step.last(step.loss(step.rows))

    def adversarial_losses(self, step: Step) -> Iterator[torch.Tensor]:
        raise NotImplementedError


class Climb(EmbeddingMethod):
    """A method whose whole loss is adversarial, so `alpha` sets how far it climbs."""

    step_size: float
    max_norm: float | None
    noise: float
    reference_norm: ClassVar[float]
    """The default lengths suit embeddings this long, and are scaled to the model's. Lengths that are given are not."""

    def lengths(self, step: Step) -> tuple[Length, Length | None, Length]:
        """The step's size, the ball's radius and the noise."""
        scale: Length = 1.0 if step.attacked else step.alpha
        kind = type(self)
        if (self.step_size, self.max_norm) == (kind.step_size, kind.max_norm):
            scale = scale * weight_of(step.network.embedding).detach()[::8].float().norm(dim=1).mean()
            scale = scale / self.reference_norm
        max_norm = self.max_norm * scale if self.max_norm else self.max_norm
        return self.step_size * scale, max_norm, self.noise * scale


@dataclass(frozen=True)
class FGM(EmbeddingMethod):
    """Miyato et al. (2017): the clean loss, and the loss one step of length `epsilon` up its gradient.

    Args:
        epsilon: The step's length.
    """

    epsilon: float = 1.0
    name = "fgm"

    def adversarial_losses(self, step: Step) -> Iterator[torch.Tensor]:
        rows = step.rows
        perturbation = Perturbation(step, rows)
        yield perturbation.loss()
        perturbation.ascend(self.epsilon)
        unweighted = rows._replace(is_adversarial=torch.zeros_like(rows.is_adversarial))  # So that alpha counts once.
        yield step.last(step.alpha * perturbation.run(step.loss, unweighted))


@dataclass(frozen=True)
class PGD(Climb):
    """Madry et al. (2018): climbs `steps` times within a ball, then trains on that point alone.

    Args:
        steps: Gradient steps in the embeddings.
        step_size: The length of each. The default is scaled to the model's embeddings.
        max_norm: The ball's radius, or None for no ball.
        noise: The size of the random start.
    """

    steps: int = 3
    step_size: float = 0.15
    max_norm: float | None = 0.4
    noise: float = 0.05
    name = "pgd"
    reference_norm = 2.8

    def adversarial_losses(self, step: Step) -> Iterator[torch.Tensor]:
        step_size, max_norm, noise = self.lengths(step)
        perturbation = Perturbation(step, step.rows, noise if self.noise else None)
        for _ in range(self.steps):
            perturbation.ascend(step_size, max_norm, perturbation.gradient_of(perturbation.loss()))
        yield step.last(perturbation.loss())


@dataclass(frozen=True)
class FreeLB(Climb):
    """Zhu et al. (2020): every step of the climb also trains the weights.

    Args:
        steps: Gradient steps in the embeddings.
        step_size: The length of each. The default is scaled to the model's embeddings.
        max_norm: The ball's radius, or None for no ball.
        noise: The size of the random start.
    """

    steps: int = 3
    step_size: float = 0.15
    max_norm: float | None = 0.6
    noise: float = 0.05
    name = "freelb"
    reference_norm = 2.4

    def adversarial_losses(self, step: Step) -> Iterator[torch.Tensor]:
        step_size, max_norm, noise = self.lengths(step)
        perturbation = Perturbation(step, step.rows, noise if self.noise else None)
        for done in range(self.steps):
            if done:
                perturbation.ascend(step_size, max_norm)
            loss = perturbation.loss() / self.steps
            yield step.last(loss) if done == self.steps - 1 else loss


@dataclass(frozen=True)
class FreeLBPlus(FreeLB):
    """FreeLB++, Li et al. (2021): no ball, and enough steps to go far.

    Args:
        steps: Gradient steps in the embeddings.
        step_size: The length of each. The default is scaled to the model's embeddings.
        max_norm: The ball's radius, or None for no ball.
        noise: The size of the random start.
    """

    steps: int = 10
    step_size: float = 0.1
    max_norm: float | None = None
    name = "freelb++"
    reference_norm = 4.8
