"""The default optimizer and learning-rate schedule."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from attacktrain.reporting.terminal import warn
from attacktrain.training.adafactor import Adafactor, default_factor_map
from attacktrain.training.args import TrainingArgs, count_of

if TYPE_CHECKING:
    from transformers import PreTrainedModel

__all__ = ["decay_groups", "linear_schedule"]

Named = list[tuple[str, nn.Parameter]]


def decay_groups(model: nn.Module) -> tuple[Named, Named]:
    """The trainable parameters that decay, and those that do not: vectors, biases, and all of any norm layer.

    Args:
        model: A torch module.

    Returns:
        Two lists of (name, parameter).
    """
    in_norms = {
        id(parameter)
        for module in model.modules()
        if any("norm" in kind.__name__.lower() for kind in type(module).__mro__)
        and not hasattr(module, "parametrizations")
        for parameter in module.parameters(recurse=False)
    }
    decayed: Named = []
    exempt: Named = []
    for name, parameter in model.named_parameters():  # A tied tensor is listed once.
        if parameter.requires_grad:
            # The last two parts: LSTMs have `bias_ih_l0`, and T5 has `relative_attention_bias.weight`.
            is_bias = any("bias" in part.split("_") for part in name.lower().split(".")[-2:])
            (exempt if parameter.ndim < 2 or id(parameter) in in_norms or is_bias else decayed).append(
                (name, parameter)
            )
    return decayed, exempt


def default_learning_rate(model: nn.Module, optimizer: str) -> float:
    """Smaller models take larger steps; so do adapters, and models that start from nothing."""
    if optimizer == "adafactor":  # Its steps are relative to each tensor's own scale.
        return 3e-3 if hasattr(model, "config") else 2e-2
    if not hasattr(model, "config"):
        return 2e-3
    pretrained = cast("PreTrainedModel", model)
    if hasattr(model, "peft_config") or "t5" in pretrained.config.model_type:
        return 5e-4
    size = pretrained.num_parameters(exclude_embeddings=True)
    return 3e-4 if size < 2e6 else 1e-4 if size < 3e7 else 3e-5


def build_optimizer(model: nn.Module, args: TrainingArgs, embedding_rate: float = 1) -> torch.optim.Optimizer:
    """Under AdamW, a Hugging Face model's word embeddings learn at `embedding_rate` times the rate."""
    decayed, exempt = decay_groups(model)
    rate = default_learning_rate(model, args.optimizer) if args.learning_rate is None else args.learning_rate
    groups: list[dict[str, Any]]
    if args.optimizer == "adafactor":
        # With an exponent of 1 the decay is scaled by the rate, as AdamW's is.
        decay = (
            {"weight_decay_rate": args.weight_decay, "weight_decay_rate_lr_exponent": 1} if args.weight_decay else {}
        )
        groups = [{"params": decayed, **decay}, {"params": exempt}]
        return Adafactor([group for group in groups if group["params"]], rate, factor_map=default_factor_map(model))
    table = cast("PreTrainedModel", model).get_input_embeddings().weight if embedding_rate != 1 else None
    groups = [
        {"params": [parameter for _, parameter in named if parameter is not table], "weight_decay": decay}
        for named, decay in ((decayed, args.weight_decay), (exempt, 0.0))
    ]
    if table is not None and table.requires_grad:
        groups.append({"params": [table], "weight_decay": args.weight_decay, "lr": embedding_rate * rate})
    fused = all(p.device.type in ("cpu", "cuda") and p.is_floating_point() for _, p in decayed + exempt)
    return torch.optim.AdamW(groups, rate, fused=fused)


def linear_schedule(optimizer: torch.optim.Optimizer, warmup: int | float, total_steps: int) -> LambdaLR:
    """Rises from 0 over the warmup, then falls to 0 after the last step.

    Args:
        optimizer: Its rates are the peaks.
        warmup: A count of steps, or a fraction of them.
        total_steps: The run's optimizer steps.

    Returns:
        A scheduler, to step after each optimizer step.
    """
    from transformers import get_linear_schedule_with_warmup

    rising = count_of(warmup, total_steps)
    if rising > total_steps:
        warn(f"The warmup ({rising} steps) is longer than the run ({total_steps}), so the rate never reaches its peak.")
    return get_linear_schedule_with_warmup(optimizer, rising, total_steps)
