"""The part of a model that training changes."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from attacktrain.models.networks.network import checksum


def changing_weights(model: nn.Module) -> dict[str, torch.Tensor]:
    """Trainable parameters and stored buffers, each once. A frozen base is left out, which keeps adapter runs small."""
    stored = model.state_dict().keys()
    buffers = {name: buffer for name, buffer in model.named_buffers() if name in stored}
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad} | buffers


def frozen_checksum(model: nn.Module) -> str:
    """Of what a checkpoint leaves out, which a resumed run must therefore bring unchanged."""
    # peft keeps the head that it replaced.
    return checksum(p for name, p in model.named_parameters() if not p.requires_grad and "original_module" not in name)


def copy_weights(model: nn.Module) -> dict[str, torch.Tensor]:
    return copy_to_cpu(changing_weights(model))


def copy_to_cpu(state: Any) -> Any:
    """A deep copy of nested state that takes none of the device's memory."""
    tensors = (leaf for leaf in tree_leaves(state) if isinstance(leaf, torch.Tensor))
    return deepcopy(state, {id(tensor): tensor.detach().to("cpu", copy=True) for tensor in tensors})


def put_weights(model: nn.Module, weights: dict[str, torch.Tensor]) -> None:
    """In place, so that ties, the optimizer and the caller's own references all stay valid."""
    targets = dict(model.named_parameters()) | dict(model.named_buffers())
    with torch.no_grad():
        for name, tensor in weights.items():
            targets[name].copy_(tensor)
