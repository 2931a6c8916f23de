"""The gradient of a batch's loss at each token's embedding, taken from the training pass where there is one."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import nn

from attacktrain.models.batching import evaluating
from attacktrain.models.networks.network import Network

__all__ = ["EmbeddingGradient"]

Pass = Callable[[], tuple[torch.Tensor, torch.Tensor | None]]


class EmbeddingGradient:
    """Call it for the gradient, at the output of `layer`, or else of the embedding layer. Its scale is arbitrary.

    It is free after a recorded loss has been backpropagated, costs a backward pass before that, and a whole pass of
    `own_loss` if nothing was recorded. The weights' gradients are never touched.
    """

    def __init__(
        self, network: Network, layer: nn.Module | None, own_loss: Pass, scaled: Callable[[torch.Tensor], torch.Tensor]
    ) -> None:
        self.network, self.layer, self.own_loss, self.scaled = network, layer, own_loss, scaled
        self._recorded: tuple[torch.Tensor, torch.Tensor] | None = None
        self._gradient: torch.Tensor | None = None

    def record(self, forward: Pass) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Runs `forward`, and returns its loss and logits."""
        outputs: list[torch.Tensor] = []

        def keep(_: nn.Module, __: object, output: torch.Tensor) -> torch.Tensor | None:
            if outputs or not torch.is_grad_enabled():  # A later call in the same pass is a decoder's.
                return None
            outputs.append(output if output.requires_grad else output.detach().requires_grad_())
            return outputs[0].clone()  # Some models add their position embeddings in place.

        with (self.layer or self.network.embedding).register_forward_hook(keep):
            loss, logits = forward()
        if outputs:
            self._recorded = loss, outputs[0]
        return loss, logits

    def before_backward(self, loss: torch.Tensor) -> None:
        if self._recorded and loss is self._recorded[0]:
            self._recorded[1].register_hook(lambda gradient: setattr(self, "_gradient", gradient))
        self._recorded = None  # Its graph is about to be freed.

    def __call__(self) -> torch.Tensor:
        if self._gradient is None:
            shared = self._recorded is not None
            with evaluating(self.network.module, gradients=True):
                if not shared:
                    self.record(self.own_loss)
                assert self._recorded is not None
                loss, embedded = self._recorded
                loss = self.scaled(loss) if shared else loss  # Only the training pass may be in fp16.
                (self._gradient,) = torch.autograd.grad(loss, embedded, retain_graph=shared)
            self._recorded = None
        return self._gradient
