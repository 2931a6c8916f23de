"""What would make a run's figures meaningless, found before its first step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.messages import listing
from attacktrain.models.networks.network import Network
from attacktrain.reporting.terminal import warn


def checked_classes(train: Examples, held_out: Examples) -> Examples:
    """`held_out`, with a note of its classes that no training row has. Both have class ids for labels."""
    trained, asked = (set(part.label_values().unique().to_pylist()) for part in (train, held_out))
    if asked <= trained:
        return held_out
    unseen = held_out.select([at for at, label in enumerate(held_out.labels) if label not in trained])
    problem = (
        f"{len(unseen)} of the {len(held_out)} held-out rows of {held_out.name} have a label that no training row has: "
        f"{listing(unseen.label_counts())}, against {listing(train.label_counts())}."
    )
    if not asked & trained:
        raise UsageError(f"{problem} Spell the labels alike in both.")
    return held_out.noting(problem)


def ready_weights(network: Network) -> None:
    """Makes sure that training can move the model."""
    weights = [weight for weight in network.module.parameters() if weight.is_floating_point()]
    trainable = [weight for weight in weights if weight.requires_grad]
    if not trainable:
        raise UsageError(
            f"Every weight of {network.name} is frozen. Call requires_grad_(True) on those that should train; "
            "for a peft model, load it with is_trainable=True."
        )
    if half := [weight for weight in trainable if weight.dtype in (torch.bfloat16, torch.float16)]:
        kind = str(half[0].dtype).removeprefix("torch.")
        if _count(half) >= _count(weights) / 2:
            network.module.float()
            warn(f"{network.name} is converted from {kind} to float32, since 16-bit weights round most updates away.")
        else:  # A frozen base may not fit in 32 bits.
            _train_in_fp32(network.module)
    if hasattr(network.module, "peft_config"):
        _check_adapter(network)


def _train_in_fp32(module: nn.Module) -> None:
    """Converts the layers that train, which 16 bits would keep from moving, and what passes to and from them."""
    layers = {
        layer: weight.dtype
        for layer in module.modules()
        for weight in layer.parameters(recurse=False)
        if weight.requires_grad and weight.dtype in (torch.bfloat16, torch.float16)
    }
    for layer, dtype in layers.items():
        for weight in layer.parameters(recurse=False):
            weight.data = weight.data.float()
        layer.register_forward_pre_hook(_inputs_in_fp32)
        layer.register_forward_hook(partial(_output_in, dtype))


def _inputs_in_fp32(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in inputs)


def _output_in(dtype: torch.dtype, _: nn.Module, __: object, output: Any) -> Any:
    return output.to(dtype) if torch.is_tensor(output) else output


def _count(weights: Sequence[torch.Tensor]) -> int:
    return sum(weight.numel() for weight in weights)


def _check_adapter(network: Any) -> None:
    base = network.base
    body = set(base.base_model.parameters())
    if not any(weight.requires_grad for weight in body):
        network.notes.append(f"The adapter of {network.name} is frozen. To train it, load it with is_trainable=True.")
    if not base.can_generate() and not any(weight.requires_grad for weight in base.parameters() if weight not in body):
        network.notes.append(
            f'The head of {network.name} is frozen. To train it, give the adapter\'s config task_type="SEQ_CLS".'
        )
