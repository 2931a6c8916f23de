"""Choosing a device, and the cheapest number format that pays on it."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import torch

from attacktrain.errors import UsageError

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

__all__ = ["PRECISIONS", "autocast", "choose_device", "half_precision"]

PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8")
HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
# Families that were pretrained in bf16, whose activations pass the largest number of fp16.
_OVERFLOWS_FP16 = re.compile("t5|gemma|switch_transformers")


def choose_device(name: str | None = None) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name in (None, "auto"):
        name = next(kind for kind, present in available.items() if present)
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f"Unknown device {name!r}. Use cpu, cuda, cuda:N or mps.") from None
    if not available.get(device.type, True) or (
        device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()
    ):
        raise UsageError(f"Device {name!r} is not available here. Leave out --device, or use --device cpu.")
    return device


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise UsageError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")


def cpu_has(*features: str) -> bool:
    """Whether the processor has any of these instruction sets. Without them, reduced precision is slower."""
    if hasattr(torch.cpu, "get_capabilities"):
        return any(torch.cpu.get_capabilities().get(feature) for feature in features)
    older_names = {"avx512_vnni": "_is_vnni_supported", "avx512_bf16": "_is_avx512_bf16_supported"}
    return any(getattr(torch.cpu, older_names.get(feature, ""), bool)() for feature in features)


def half_precision(device: torch.device, config: PreTrainedConfig = None) -> str:
    """The 16-bit format that is fast on this device, and safe for the model with this config; else "fp32"."""
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
        return "fp32" if _OVERFLOWS_FP16.search(getattr(config, "model_type", "")) else "fp16"
    return "bf16" if device.type == "cpu" and cpu_has("avx512_bf16", "amx_bf16") else "fp32"


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, HALF_TYPES[precision]) if precision in HALF_TYPES else nullcontext()
