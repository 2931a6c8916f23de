"""Self-attention over rows laid end to end, with no padding and no mask."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import cast

import numpy as np
import torch
from torch.nn import functional

__all__ = ["Shape", "attend"]


class Shape:
    """Where each row of a packed batch starts, and the (rows, length) of each run of rows of one length."""

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        self.offsets = torch.from_numpy(offsets).to(device, non_blocking=True)
        self.tokens, self.longest = int(offsets[-1]), int(lengths.max())
        edges = np.flatnonzero(np.diff(lengths, prepend=-1, append=-1))
        self.runs: list[tuple[int, int]] = list(zip(np.diff(edges).tolist(), lengths[edges[:-1]].tolist()))

    def split(self, tokens: torch.Tensor) -> list[torch.Tensor]:
        """A view of shape (rows, length, width) for each run. Filler after the last row is left out."""
        pieces = tokens.split([*(rows * length for rows, length in self.runs), len(tokens) - self.tokens])
        return [piece.view(rows, length, -1) for piece, (rows, length) in zip(pieces, self.runs)]


def attend(projected: torch.Tensor, heads: int, shape: Shape) -> torch.Tensor:
    """Each token's context, from its query, key and value side by side. Filler rows stay filler."""
    width = projected.shape[1] // 3
    if projected.is_cuda and _fused_works(projected.device, projected.dtype, width // heads):
        contexts = _fused(projected, heads, shape)
    else:
        contexts = _by_runs(projected, heads, shape)
    return torch.cat([*contexts, projected[shape.tokens :, :width]])


def _by_runs(projected: torch.Tensor, heads: int, shape: Shape) -> list[torch.Tensor]:
    contexts = []
    for piece in shape.split(projected):
        query, key, value = piece.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        context = functional.scaled_dot_product_attention(query, key, value)
        contexts.append(context.transpose(1, 2).reshape(-1, piece.shape[2] // 3))
    return contexts


def _fused(projected: torch.Tensor, heads: int, shape: Shape) -> list[torch.Tensor]:
    """One FlashAttention kernel for all the lengths."""
    from torch.nn.attention import varlen

    attention = cast(Callable[..., torch.Tensor], varlen.varlen_attn)  # A tuple only if more is asked for.
    query, key, value = projected[: shape.tokens].unflatten(1, (3, heads, -1)).unbind(1)
    return [attention(query, key, value, shape.offsets, shape.offsets, shape.longest, shape.longest).flatten(1)]


@cache
def _fused_works(device: torch.device, dtype: torch.dtype, head_size: int) -> bool:
    """It takes a recent torch and GPU, 16 bits, and certain sizes of head."""
    shape = Shape(np.array([9, 4, 3]), device)
    projected = torch.randn(shape.tokens, 6 * head_size, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    try:
        found = torch.cat(_fused(projected, 2, shape))
    except (ImportError, RuntimeError, TypeError, ValueError):
        return False
    return torch.allclose(found, torch.cat(_by_runs(projected, 2, shape)), atol=0.05)
