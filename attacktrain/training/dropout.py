"""Dropout for a CPU, where torch draws each number alone and on one thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_LEVELS = 1 << 16


def dropout(input: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
    """From 16 random bits for each number, seeded by torch's global stream."""
    dropped = round(p * _LEVELS)
    if not training or inplace or not 0 < dropped < _LEVELS:
        return functional.dropout(input, p, training, inplace)
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(-(-input.numel() // 4))
    draws = torch.from_numpy(bits.view(np.int16)[: input.numel()]).view(input.shape)
    kept = torch.ge(draws, dropped - _LEVELS // 2, out=torch.empty(input.shape, dtype=input.dtype))
    return input * kept.mul_(_LEVELS / (_LEVELS - dropped))


def _attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, options: dict[str, Any]) -> torch.Tensor:
    scores = (query * (options.get("scale") or query.shape[-1] ** -0.5)) @ key.mT
    if (mask := options.get("attn_mask")) is not None:
        lowest = torch.finfo(scores.dtype).min
        scores = scores + (torch.where(mask, 0.0, lowest).to(scores.dtype) if mask.dtype == torch.bool else mask)
    return dropout(scores.softmax(-1), options["dropout_p"]) @ value


class QuickDropout(TorchFunctionMode):
    """Inside, a model's dropout is `dropout`, that of its attention too."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is functional.dropout:
            return dropout(*args, **kwargs)
        if function is functional.scaled_dot_product_attention and len(args) == 3 and kwargs.get("dropout_p"):
            is_plain = not kwargs.get("is_causal") and not kwargs.get("enable_gqa")
            if is_plain:
                return _attention(args[0], args[1], args[2], kwargs)
        return function(*args, **kwargs)
