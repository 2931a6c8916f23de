"""One affine map, in the forms that are computed fastest. Each takes and gives fp32 rows, unless it is in 16 bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import torch
from torch.nn import functional

from attacktrain.models.precision import cpu_has

__all__ = ["Linear", "LinearMaker", "differentiable", "prepared"]

Linear = Callable[[torch.Tensor], torch.Tensor]
LinearMaker = Callable[[torch.Tensor, torch.Tensor, bool], Linear]
"""From a weight, a bias, and whether GELU follows."""

_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@cache
def differentiable(precision: str) -> LinearMaker:
    """Public operations only. Gradients reach the input, and never the weights."""

    def make(weight: torch.Tensor, bias: torch.Tensor, gelu: bool) -> Linear:
        weight, bias = (part.to(_TYPES[precision], copy=part.is_inference()) for part in (weight, bias))

        def linear(rows: torch.Tensor) -> torch.Tensor:
            output = functional.linear(rows.to(weight.dtype), weight, bias)
            if not gelu:
                return output
            return functional.gelu(output) if output.requires_grad else torch.ops.aten.gelu_(output)

        return linear

    return make


def _prepacked(precision: str) -> LinearMaker:
    def make(weight: torch.Tensor, bias: torch.Tensor, gelu: bool) -> Linear:
        dtype = _TYPES[precision]
        packed, bias = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), 1024), bias.to(dtype)
        after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
        return lambda rows: torch.ops.mkldnn._linear_pointwise(rows.to(dtype), packed, bias, *after)

    return make


def _int8(weight: torch.Tensor, bias: torch.Tensor, gelu: bool) -> Linear:
    """Each output channel and each token has its own scale, so a token's outliers cost the others nothing."""
    scales = weight.abs().amax(1).clamp(min=1e-12) / 127
    quantized = (weight / scales[:, None]).round_()
    # The processor multiplies unsigned by signed bytes, so inputs are shifted up by 128, and this takes that out.
    unshift = -128 * quantized.sum(1) * scales
    packed = torch.ops.onednn.qlinear_prepack(quantized.to(torch.int8), None)
    zeros, shift = torch.zeros(len(weight), dtype=torch.long), torch.tensor(128.5)

    def linear(rows: torch.Tensor) -> torch.Tensor:
        step = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).float().clamp_(min=1e-12) / 127
        shifted = torch.addcmul(shift, rows, step.reciprocal()).to(torch.uint8)
        output = torch.ops.onednn.qlinear_pointwise(
            shifted, 1.0, 0, packed, scales, zeros, unshift, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(bias, output, step, out=output)
        return torch.ops.aten.gelu_(output) if gelu else output

    return linear


@cache
def prepared(precision: str, device: str = "cpu") -> LinearMaker | None:
    """The fastest inference-only form that works in this torch on this type of device, if there is one."""
    if device != "cpu":
        return differentiable(precision) if precision in _TYPES else None
    if precision == "int8":
        # Without VNNI, sums of byte products saturate at 16 bits.
        return _int8 if cpu_has("avx512_vnni", "avx_vnni", "amx_int8") and _works(_int8) else None
    if precision not in ("fp32", "bf16"):
        return None
    # oneDNN is the faster with AVX-512. With AVX2 alone MKL is, by a third. A timed choice would not repeat.
    if precision == "fp32" and torch.backends.mkl.is_available() and not cpu_has("avx512_f"):
        return differentiable(precision)
    return _prepacked(precision) if _works(_prepacked(precision)) else differentiable(precision)


def _works(make: LinearMaker) -> bool:
    """oneDNN's operations are private to torch: they may be missing, or take other arguments."""
    generator = torch.Generator().manual_seed(0)
    weight, rows, bias = (torch.randn(shape, generator=generator) for shape in ((48, 64), (16, 64), (48,)))
    expected = functional.gelu(functional.linear(rows, weight, bias))
    try:
        return bool((make(weight, bias, True)(rows) - expected).norm() < 0.03 * expected.norm())
    except (AttributeError, RuntimeError, TypeError):
        return False
