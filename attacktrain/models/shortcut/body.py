"""A BERT encoder over rows laid end to end, so that no work is spent on padding."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from attacktrain.models.shortcut.anatomy import Anatomy, Block
from attacktrain.models.shortcut.linears import LinearMaker
from attacktrain.models.tokens import Tokens

__all__ = ["Body"]

# oneDNN compiles and keeps a kernel for each shape that it meets, so row counts are rounded up to this.
_ROW_MULTIPLE = 16


class _Run(NamedTuple):
    """Neighbouring rows of one length, which attention takes as one batch."""

    rows: int
    length: int


class _Layer:
    def __init__(self, block: Block, make: LinearMaker, heads: int) -> None:
        self.block, self.heads = block, heads
        projections = (block.query, block.key, block.value)
        weight, bias = (torch.cat([getattr(p, name).detach() for p in projections]) for name in ("weight", "bias"))
        self.project = make(weight, bias, False)
        self.mix, self.widen, self.narrow = (
            make(part.weight.detach(), part.bias.detach(), part is block.widen)
            for part in (block.mix, block.widen, block.narrow)
        )

    def attend(self, projected: torch.Tensor, runs: list[_Run]) -> torch.Tensor:
        *pieces, filler = _split(projected, runs)
        contexts = []
        for piece, run in zip(pieces, runs):
            query, key, value = piece.view(run.rows, run.length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            context = functional.scaled_dot_product_attention(query, key, value)
            contexts.append(context.transpose(1, 2).reshape(len(piece), -1))
        return torch.cat([*contexts, filler[:, : projected.shape[1] // 3]])

    def attend_from_first(self, hidden: torch.Tensor, first: torch.Tensor, runs: list[_Run]) -> torch.Tensor:
        """With one query a row, keys and values need not be made: q·(Wx) = (Wᵀq)·x, and Σp(Wx) = W(Σpx)."""
        block, width = self.block, hidden.shape[1]
        keys, values = (part.weight.view(self.heads, -1, width) for part in (block.key, block.value))
        query = block.query(first).view(len(first), self.heads, -1) * keys.shape[1] ** -0.5
        probes = torch.bmm(query.transpose(0, 1), keys).transpose(0, 1).split([run.rows for run in runs])
        means = []
        for piece, probe, run in zip(_split(hidden, runs), probes, runs):
            piece = piece.view(run.rows, run.length, width)
            means.append(torch.bmm(torch.bmm(probe, piece.mT).softmax(-1), piece))
        return torch.bmm(torch.cat(means).transpose(0, 1), values.mT).transpose(0, 1).flatten(1) + block.value.bias

    def finish(self, hidden: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        hidden = _add_and_norm(self.mix(context), hidden, self.block.attention_norm)
        return _add_and_norm(self.narrow(self.widen(hidden)), hidden, self.block.output_norm)


class Body:
    """Holds the encoder's matrices in `make`'s form. Embeddings and norms are read from the model itself."""

    def __init__(self, anatomy: Anatomy, make: LinearMaker, takes_type_ids: bool) -> None:
        self.embeddings = anatomy.embeddings
        self.takes_type_ids = takes_type_ids
        self.layers = [_Layer(block, make, anatomy.heads) for block in anatomy.blocks]

    def first_vectors(self, rows: Sequence[Tokens], words: torch.Tensor | None = None) -> torch.Tensor:
        """The last layer's output at each row's first token. `words` stands in for the tokens' word embeddings."""
        lengths, runs = _shape_of(rows)
        hidden = self._through(self.layers[:-1], rows, lengths, runs, words)
        first, last = hidden[torch.from_numpy(lengths.cumsum() - lengths)], self.layers[-1]
        context = last.attend_from_first(hidden, first, runs)
        return last.finish(_filled(first), _filled(context))[: len(rows)]

    def mean_vectors(self, rows: Sequence[Tokens]) -> torch.Tensor:
        lengths, runs = _shape_of(rows)
        pieces = _split(self._through(self.layers, rows, lengths, runs, None), runs)
        return torch.cat([piece.view(run.rows, run.length, -1).mean(1) for piece, run in zip(pieces, runs)])

    def _through(
        self,
        layers: list[_Layer],
        rows: Sequence[Tokens],
        lengths: np.ndarray,
        runs: list[_Run],
        words: torch.Tensor | None,
    ) -> torch.Tensor:
        inputs, copies = self._inputs(rows, lengths), None
        if words is None:
            # Until the first attention a token's vector is the same in every text that has it at that position,
            # and a search's candidates differ in one word.
            keys = np.ravel_multi_index(tuple(inputs), inputs.max(1) + 1)
            _, distinct, inverse = np.unique(keys, return_index=True, return_inverse=True)
            inputs, copies = inputs[:, distinct], _filled(torch.from_numpy(inverse))
        hidden = _filled(self._embed(torch.from_numpy(np.ascontiguousarray(inputs)), words))
        projected = layers[0].project(hidden) if layers else None
        if copies is not None:
            hidden = hidden.index_select(0, copies)
            projected = None if projected is None else projected.index_select(0, copies)
        for layer in layers:
            hidden = layer.finish(hidden, layer.attend(layer.project(hidden) if projected is None else projected, runs))
            projected = None
        return hidden

    def _inputs(self, rows: Sequence[Tokens], lengths: np.ndarray) -> np.ndarray:
        """Each token's id, position and segment, as three rows."""
        ids = np.fromiter(chain.from_iterable(row.ids for row in rows), np.int64)
        starts = np.repeat(lengths.cumsum() - lengths, lengths)
        positions = np.arange(len(ids)) - starts
        if (pad_id := self.embeddings.position_embeddings.padding_idx) is not None:
            # RoBERTa counts from its pad id, and passes over a pad token that a text spells out.
            real = ids != pad_id
            counted = real.cumsum()
            positions = (counted - (counted - real)[starts]) * real + pad_id
        segments = np.zeros_like(ids)
        if self.takes_type_ids and any(row.type_ids for row in rows):
            segments = np.fromiter(chain.from_iterable(row.type_ids or [0] * len(row.ids) for row in rows), np.int64)
        return np.stack([ids, positions, segments])

    def _embed(self, inputs: torch.Tensor, words: torch.Tensor | None) -> torch.Tensor:
        tables = self.embeddings
        summed = tables.word_embeddings(inputs[0]) if words is None else words
        if hasattr(tables, "token_type_embeddings"):
            summed = summed + tables.token_type_embeddings(inputs[2])
        return tables.LayerNorm(summed + tables.position_embeddings(inputs[1]))


def _shape_of(rows: Sequence[Tokens]) -> tuple[np.ndarray, list[_Run]]:
    lengths = [len(row.ids) for row in rows]
    return np.array(lengths), [_Run(len(list(same)), length) for length, same in groupby(lengths)]


def _split(tokens: torch.Tensor, runs: list[_Run]) -> tuple[torch.Tensor, ...]:
    """One piece for each run, and a last one of the filler rows."""
    sizes = [run.rows * run.length for run in runs]
    return tokens.split([*sizes, len(tokens) - sum(sizes)])


def _filled(rows: torch.Tensor) -> torch.Tensor:
    return torch.cat([rows, rows.new_zeros(-len(rows) % _ROW_MULTIPLE, *rows.shape[1:])])


def _add_and_norm(update: torch.Tensor, hidden: torch.Tensor, norm: nn.LayerNorm) -> torch.Tensor:
    return norm(update.float().add_(hidden))
