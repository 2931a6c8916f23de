"""The part of a model that training changes."""

from __future__ import annotations

import zlib

import torch
from torch import nn


def changing_weights(model: nn.Module) -> dict[str, torch.Tensor]:
    """Trainable parameters and stored buffers, each once. A frozen base is left out, which keeps adapter runs small."""
    stored = model.state_dict().keys()
    buffers = {name: buffer for name, buffer in model.named_buffers() if name in stored}
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad} | buffers


def frozen_checksum(model: nn.Module) -> str:
    """Of what a checkpoint leaves out, which a resumed run must therefore bring unchanged."""
    checksum = 0
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad and "original_module" not in name:  # peft keeps the head that it replaced.
            checksum = zlib.crc32(
                parameter.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data, checksum
            )
    return f"{checksum:08x}"


def copy_weights(model: nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in changing_weights(model).items()}


def put_weights(model: nn.Module, weights: dict[str, torch.Tensor]) -> None:
    """In place, so that ties, the optimizer and the caller's own references all stay valid."""
    targets = dict(model.named_parameters()) | dict(model.named_buffers())
    with torch.no_grad():
        for name, tensor in weights.items():
            targets[name].copy_(tensor)
