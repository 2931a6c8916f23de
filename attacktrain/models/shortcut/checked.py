"""`Shortcut`: the packed forward pass of one model, checked against that model's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from attacktrain.engine import Runner
from attacktrain.models.batching import Batcher, evaluating
from attacktrain.models.huggingface import HuggingFaceNetwork
from attacktrain.models.network import Network
from attacktrain.models.precision import half_precision
from attacktrain.models.shortcut.anatomy import Anatomy, anatomy_of, is_hooked
from attacktrain.models.shortcut.body import Body
from attacktrain.models.shortcut.linears import LinearMaker, differentiable, prepared
from attacktrain.models.tokens import Tokens
from attacktrain.text import Content

__all__ = ["Shortcut", "ShortcutRunner"]

_CHECK_TEXTS: list[Content] = [
    "The plot wanders, and yet the two leads are so unforgettably good that I didn't mind at all.",
    ("A man is playing a guitar on the stairs.", "Somebody makes music."),
    "a dull, lifeless film",
    "a warm, generous film",
]
# The error allowed in the pooled vectors, as a share of their length.
_ROUNDING = {"bf16": 0.05, "int8": 0.25}
# In a narrower model, converting each layer's input costs more than the cheaper products save.
_WIDTH_FOR_REDUCED_PRECISION = 256


class Shortcut:
    """Gives a classifier's logits, or a bare encoder's mean vectors. Rows are best given in order of length."""

    def __init__(self, network: HuggingFaceNetwork, anatomy: Anatomy) -> None:
        self.network = network
        self.anatomy = anatomy
        self._bodies: dict[LinearMaker, Body] = {}
        self._stamp: Any = None

    @classmethod
    def of(cls, network: Network) -> Shortcut | None:
        """None for a model that it does not know, or does not agree with."""
        if not isinstance(network, HuggingFaceNetwork) or (anatomy := anatomy_of(network.module)) is None:
            return None
        shortcut = cls(network, anatomy)
        return shortcut if shortcut._agrees() else None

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
            return torch.allclose(self.outputs(rows, "fp32"), expected, rtol=1e-4, atol=1e-4)

    def supports(self, precision: str) -> bool:
        """Whether this processor can compute in `precision`, and this model's outputs survive it."""
        if precision == "fp32" or prepared(precision) is None:
            return precision == "fp32"
        rows = self._check_rows()
        with evaluating(self.network.module):
            self.refresh()
            rough, exact = (self._pooled(rows, prepared(each)) for each in (precision, "fp32"))
        return bool((rough - exact).norm() <= _ROUNDING[precision] * exact.norm())

    @property
    def reduced_precision_pays(self) -> bool:
        return self.anatomy.blocks[0].query.in_features >= _WIDTH_FOR_REDUCED_PRECISION

    def fastest_precision(self) -> str:
        choices = ["int8", half_precision(self.network.device)] if self.reduced_precision_pays else []
        return next(filter(self.supports, choices), "fp32")

    def refresh(self) -> bool:
        """Drops the copies of the weights if training has moved on. False while the model has hooks to be run."""
        # An update through `.data` leaves the version counter alone, so a row of each matrix is compared too.
        linears = self.anatomy.linears
        sample = torch.cat([part.detach() for linear in linears for part in (linear.weight[0], linear.bias)])
        stamp = [sample.numpy().tobytes(), *(linear.weight._version for linear in linears)]
        if stamp != self._stamp:
            self._bodies, self._stamp = {}, stamp
        return not is_hooked(self.network.module)

    def outputs(self, rows: Sequence[Tokens], precision: str, words: torch.Tensor | None = None) -> torch.Tensor:
        """From the weights as of the last `refresh`. They are differentiable in `words`, the tokens' embeddings."""
        pooled = self._pooled(rows, prepared(precision) if words is None else differentiable(precision), words)
        return self.anatomy.head(pooled) if self.anatomy.head else pooled

    def _pooled(
        self, rows: Sequence[Tokens], make: LinearMaker | None, words: torch.Tensor | None = None
    ) -> torch.Tensor:
        assert make is not None
        if make not in self._bodies:
            self._bodies[make] = Body(self.anatomy, make, self.network.takes_type_ids)
        body = self._bodies[make]
        return body.first_vectors(rows, words) if self.anatomy.head else body.mean_vectors(rows)


class ShortcutRunner:
    """A runner from texts to the shortcut's outputs. `plain` answers in its place if the model gains a hook."""

    def __init__(self, shortcut: Shortcut, precision: str, plain: Runner, counted: bool = True) -> None:
        self.shortcut = shortcut
        self.precision = precision
        self.plain = plain
        self.batcher = Batcher(shortcut.network.device, packed=True, counted=counted)

    def __call__(self, contents: list[Any]) -> Any:
        shortcut = self.shortcut
        if not shortcut.refresh():
            return self.plain(contents)
        rows = shortcut.network.encode(contents)
        with evaluating(shortcut.network.module):
            return self.batcher.array(
                [len(row.ids) for row in rows], lambda at: shortcut.outputs([rows[i] for i in at], self.precision)
            )
