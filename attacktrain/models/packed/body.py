"""A BERT encoder over rows laid end to end, so that no work is spent on padding."""

from __future__ import annotations

import numpy as np
import torch
from torch import nn

from attacktrain.models.packed.anatomy import Anatomy, Block
from attacktrain.models.packed.attention import Shape, attend
from attacktrain.models.packed.linears import LinearMaker
from attacktrain.models.tokens.splicing import PackedTokens

__all__ = ["Body"]

# oneDNN compiles and keeps a kernel for each shape that it meets, so row counts are rounded up to this.
_ROW_MULTIPLE = 16


class _Layer:
    def __init__(self, block: Block, make: LinearMaker, heads: int) -> None:
        self.block, self.heads = block, heads
        projections = (block.query, block.key, block.value)
        weight, bias = (torch.cat([getattr(p, name).detach() for p in projections]) for name in ("weight", "bias"))
        self.project = make(weight, bias, False)
        self.out_proj, self.ffn_up, self.ffn_down = (
            make(part.weight.detach(), part.bias.detach(), part is block.ffn_up)
            for part in (block.out_proj, block.ffn_up, block.ffn_down)
        )

    def attend_from_first(self, hidden: torch.Tensor, first: torch.Tensor, shape: Shape) -> torch.Tensor:
        """With one query a row, keys and values need not be made: q·(Wx) = (Wᵀq)·x, and Σp(Wx) = W(Σpx)."""
        block, width = self.block, hidden.shape[1]
        keys, values = (part.weight.view(self.heads, -1, width) for part in (block.key, block.value))
        query = block.query(first).view(len(first), self.heads, -1) * keys.shape[1] ** -0.5
        probes = torch.bmm(query.transpose(0, 1), keys).transpose(0, 1).split([rows for rows, _ in shape.runs])
        means = [
            torch.bmm(torch.bmm(probe, piece.mT).softmax(-1), piece)
            for piece, probe in zip(shape.split(hidden), probes)
        ]
        return torch.bmm(torch.cat(means).transpose(0, 1), values.mT).transpose(0, 1).flatten(1) + block.value.bias

    def finish(self, hidden: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        hidden = _add_and_norm(self.out_proj(context), hidden, self.block.attention_norm)
        return _add_and_norm(self.ffn_down(self.ffn_up(hidden)), hidden, self.block.output_norm)


class Body:
    """Holds the encoder's matrices in `make`'s form. Embeddings and norms are read from the model itself."""

    def __init__(self, anatomy: Anatomy, make: LinearMaker, takes_type_ids: bool) -> None:
        self.embeddings = anatomy.embeddings
        self.device = anatomy.embeddings.LayerNorm.weight.device
        self.takes_type_ids = takes_type_ids
        self.layers = [_Layer(block, make, anatomy.heads) for block in anatomy.blocks]

    def first_vectors(self, rows: PackedTokens, words: torch.Tensor | None = None) -> torch.Tensor:
        """The last layer's output at each row's first token. `words` stands in for the tokens' word embeddings."""
        shape = Shape(rows.lengths, self.device)
        hidden = self._through(self.layers[:-1], rows, shape, words)
        first, last = hidden.index_select(0, shape.offsets[:-1]), self.layers[-1]
        context = last.attend_from_first(hidden, first, shape)
        return last.finish(_filled(first), _filled(context))[: len(first)]

    def mean_vectors(self, rows: PackedTokens) -> torch.Tensor:
        shape = Shape(rows.lengths, self.device)
        return torch.cat([piece.mean(1) for piece in shape.split(self._through(self.layers, rows, shape, None))])

    def _through(
        self, layers: list[_Layer], rows: PackedTokens, shape: Shape, words: torch.Tensor | None
    ) -> torch.Tensor:
        inputs, copies = self.inputs(rows), None
        if not layers:
            return self.embed(inputs, words)
        if words is None and self.device.type == "cpu":
            # Until the first attention a token's vector is the same in every text that has it at that position,
            # and a search's candidates differ in one word.
            keys = np.ravel_multi_index(inputs, [int(row.max()) + 1 for row in inputs])
            _, distinct, inverse = np.unique(keys, return_index=True, return_inverse=True)
            inputs, copies = [row[distinct] for row in inputs], _filled(torch.from_numpy(inverse))
        hidden = _filled(self.embed(inputs, words))
        projected = layers[0].project(hidden)
        if copies is not None:
            hidden, projected = hidden.index_select(0, copies), projected.index_select(0, copies)
        for layer in layers:
            projected = projected if layer is layers[0] else layer.project(hidden)
            hidden = layer.finish(hidden, attend(projected, layer.heads, shape))
        return hidden

    def inputs(self, rows: PackedTokens) -> list[np.ndarray]:
        """Each token's id and position; and its segment, unless all are in the first."""
        ids, lengths, segments = rows
        starts = np.repeat((lengths.cumsum() - lengths).astype(ids.dtype), lengths)
        positions = np.arange(len(ids), dtype=ids.dtype) - starts
        if (pad_id := self.embeddings.position_embeddings.padding_idx) is not None:
            # RoBERTa counts from its pad id, and passes over a pad token.
            real = ids != pad_id
            counted = real.cumsum()
            positions = (counted - (counted - real)[starts]) * real + pad_id
        return [ids, positions] if segments is None or not self.takes_type_ids else [ids, positions, segments]

    def embed(self, inputs: list[np.ndarray], words: torch.Tensor | None = None) -> torch.Tensor:
        """What the first layer reads, for the tokens that `inputs` describes."""
        tables = self.embeddings
        ids, positions, *segments = (torch.from_numpy(row).to(self.device, non_blocking=True) for row in inputs)
        by_position = tables.position_embeddings.weight
        if hasattr(tables, "token_type_embeddings") and not segments:  # Added once for each position, not each token.
            by_position = by_position + tables.token_type_embeddings.weight[0]
        summed = by_position.index_select(0, positions).add_(tables.word_embeddings(ids) if words is None else words)
        if hasattr(tables, "token_type_embeddings") and segments:
            summed += tables.token_type_embeddings(*segments)
        return tables.LayerNorm(summed)


def _filled(rows: torch.Tensor) -> torch.Tensor:
    missing = -len(rows) % _ROW_MULTIPLE
    return torch.cat([rows, rows.new_zeros(missing, *rows.shape[1:])]) if missing else rows


def _add_and_norm(update: torch.Tensor, hidden: torch.Tensor, norm: nn.LayerNorm) -> torch.Tensor:
    return norm(update.float().add_(hidden))
