"""A module that ends in a softmax or a sigmoid gives probabilities. Those are turned back into logits."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import nn

from attacktrain.models.batching import evaluating

Inverse = Callable[[torch.Tensor], torch.Tensor]
TRIAL = ["a short text to learn the size of the head from", "it was not at all what the two of us had hoped for"]
_RESHAPES = ("View", "Squeeze", "Unsqueeze", "Select", "Slice", "Reshape", "UnsafeView", "Alias", "ToCopy", "Clone")


def _from_softmax(outputs: torch.Tensor) -> torch.Tensor:
    return outputs.float().clamp(min=1e-30).log()


def _from_sigmoid(outputs: torch.Tensor) -> torch.Tensor:
    return outputs.float().logit(1e-7)


def inverse_of_activation(module: nn.Module, run: Callable[[], torch.Tensor]) -> Inverse | None:
    """`run` gives the module's own outputs for a few texts. None if they are logits already."""
    with evaluating(module, gradients=True):
        outputs = run()
    step, values = outputs.grad_fn, outputs.detach().float()
    tolerance = 1e-4 if outputs.dtype == torch.float32 else 2e-2
    while step is not None and step.name().startswith(_RESHAPES):
        step = step.next_functions[0][0]
    if not bool(((values >= 0) & (values <= 1)).all()):
        return None
    if step is None:  # A frozen module records no graph.
        ends_in_sigmoid = isinstance(list(module.modules())[-1], nn.Sigmoid)
    else:
        ends_in_sigmoid = step.name().startswith("Sigmoid")
    if ends_in_sigmoid:
        return _from_sigmoid
    sums_to_one = values.shape[-1] > 1 and bool(((values.sum(-1) - 1).abs() < tolerance).all())
    return _from_softmax if sums_to_one else None
