"""`PackedEncoder`: the packed forward pass of one model, checked against that model's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from attacktrain.models.batching import Batcher, evaluating
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.networks.network import Network
from attacktrain.models.packed.anatomy import Anatomy, anatomy_of, is_hooked
from attacktrain.models.packed.body import Body
from attacktrain.models.packed.linears import LinearMaker, differentiable, prepared
from attacktrain.models.packed.swaps import Trace
from attacktrain.models.precision import half_precision
from attacktrain.models.tokens.splicing import PackedTokens, TokenRows, Tokens
from attacktrain.text import Content

__all__ = ["PackedEncoder"]

_CHECK_TEXTS: list[Content] = [
    "The plot wanders, and yet the two leads are so unforgettably good that I didn't mind at all.",
    ("A man is playing a guitar on the stairs.", "Somebody makes music."),
    "a dull, lifeless film",
    "a warm, generous film",
]
# The error allowed in the pooled vectors, as a share of their length.
_ROUNDING = {"bf16": 0.05, "fp16": 0.05, "int8": 0.25}
# In a narrower model, converting each layer's input costs more than the cheaper products save.
_WIDTH_FOR_REDUCED_PRECISION = 256
# In a narrower one, compiling a kernel for each shape of batch does.
_WIDTH_FOR_ONEDNN = 128
_CACHED_NUMBERS = 1 << 18


class PackedEncoder:
    """Gives a classifier's logits, or a bare encoder's mean vectors. Rows are best given in order of length.

    Args:
        network: The model, whose embeddings, norms and head it goes on using.
        anatomy: Where that model keeps its layers. `PackedEncoder.of` finds it, and checks the result.
    """

    def __init__(self, network: HuggingFaceNetwork, anatomy: Anatomy) -> None:
        self.network = network
        self.anatomy = anatomy
        self.device = network.device
        self.width = anatomy.blocks[0].query.in_features
        self._bodies: dict[LinearMaker, Body] = {}
        self._stamp: Any = None

    @classmethod
    def of(cls, network: Network) -> PackedEncoder | None:
        """None for a model that it does not know, or does not agree with."""
        if not isinstance(network, HuggingFaceNetwork) or (anatomy := anatomy_of(network.module)) is None:
            return None
        packed = cls(network, anatomy)
        return packed if packed._agrees() else None

    def _check_rows(self) -> list[Tokens]:
        tables = self.anatomy.embeddings
        one_segment = getattr(getattr(tables, "token_type_embeddings", None), "num_embeddings", 2) < 2
        pairs_work = not (self.network.takes_type_ids and one_segment)
        return self.network.encode([text for text in _CHECK_TEXTS if pairs_work or isinstance(text, str)])

    def _agrees(self) -> bool:
        rows = self._check_rows()
        with evaluating(self.network.module):
            self.refresh()
            batch = self.network.collate(rows)
            if self.anatomy.head:
                expected = self.network.logits(batch)
            else:
                mask = batch["attention_mask"][..., None]
                expected = (self.network.forward(batch).last_hidden_state * mask).sum(1) / mask.sum(1)
            return torch.allclose(self.outputs(TokenRows(rows).packed(), "fp32"), expected, rtol=1e-4, atol=1e-4)

    def supports(self, precision: str) -> bool:
        """Whether this processor can compute in `precision`, and this model's outputs survive it."""
        if precision == "fp32":
            return True
        if self._prepared(precision) is None:
            return False
        rows = TokenRows(self._check_rows()).packed()
        with evaluating(self.network.module):
            self.refresh()
            rough, exact = (self._pooled(rows, self._prepared(each)) for each in (precision, "fp32"))
        return bool((rough - exact).norm() <= _ROUNDING[precision] * exact.norm())

    def _prepared(self, precision: str) -> LinearMaker | None:
        if precision == "fp32" and self.width < _WIDTH_FOR_ONEDNN:
            return differentiable(precision)
        return prepared(precision, self.device.type)

    @property
    def reduced_precision_pays(self) -> bool:
        return self.device.type != "cpu" or self.width >= _WIDTH_FOR_REDUCED_PRECISION

    def batcher(self, counted: bool = True) -> Batcher:
        """A narrow model gets more tokens at once: they still fit a CPU's cache, and each call costs less a token."""
        tokens = min(1 << 17, max(2048, _CACHED_NUMBERS // self.width)) if self.device.type == "cpu" else None
        return Batcher(self.device, tokens=tokens, packed=True, counted=counted)

    def fastest_precision(self) -> str:
        half = half_precision(self.network.device)
        return half if self.reduced_precision_pays and self.supports(half) else "fp32"

    def refresh(self) -> bool:
        """Drops the copies of the weights if training has moved on. False while the model has hooks to be run."""
        # An update through `.data` leaves the version counter alone, so a row of each matrix is compared too.
        linears = self.anatomy.linears
        sample = torch.cat([part.detach() for linear in linears for part in (linear.weight[0], linear.bias)])
        stamp = [
            sample.cpu().numpy().tobytes(),
            *(linear.weight.is_inference() or linear.weight._version for linear in linears),
        ]
        if stamp != self._stamp:
            self._bodies, self._stamp = {}, stamp
        return not is_hooked(self.network.module)

    def outputs(self, rows: PackedTokens, precision: str, words: torch.Tensor | None = None) -> torch.Tensor:
        """From the weights as of the last `refresh`. They are differentiable in `words`, the tokens' embeddings."""
        pooled = self._pooled(rows, self._prepared(precision) if words is None else differentiable(precision), words)
        return self.network.class_logits(self.anatomy.head(pooled)) if self.anatomy.head else pooled

    def trace(self, rows: PackedTokens, precision: str, objective: Callable[[torch.Tensor], torch.Tensor]) -> Trace:
        """A classifier's pass from which the effects of swaps are estimated. `objective` is given the logits."""
        head, network = self.anatomy.head, self.network
        assert head is not None
        body = self._body(differentiable(precision))
        return Trace(body, rows, lambda first: objective(network.class_logits(head(first))))

    def _body(self, make: LinearMaker | None) -> Body:
        assert make is not None
        if make not in self._bodies:
            self._bodies[make] = Body(self.anatomy, make, self.network.takes_type_ids)
        return self._bodies[make]

    def _pooled(self, rows: PackedTokens, make: LinearMaker | None, words: torch.Tensor | None = None) -> torch.Tensor:
        body = self._body(make)
        return body.first_vectors(rows, words) if self.anatomy.head else body.mean_vectors(rows)
