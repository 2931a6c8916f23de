"""What replacing a word would do to a classifier, estimated for a few tokens' work in place of a text's.

A word reaches the other tokens only through its keys and values. So the new word alone is run through the layers,
among the other tokens as they were. What each of them would then draw from attention is worked out exactly, and
weighed by the gradient there. Only the other tokens' reaction is linear, where a plain gradient makes all of it so.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from attacktrain.models.packed.attention import Shape, attend
from attacktrain.models.packed.body import Body
from attacktrain.models.tokens.splicing import PackedTokens

__all__ = ["Swaps", "Trace"]

_MASKED = -1e9
_LARGEST_EXPONENT = 40.0


class Swaps(NamedTuple):
    """Runs of tokens in a packed batch, in the order of its rows, and the ids that would replace each."""

    starts: np.ndarray
    stops: np.ndarray
    ids: np.ndarray
    """Those of all the swaps, end to end."""
    sizes: np.ndarray
    """How many each swap has: none for a deletion."""

    def take(self, chosen: np.ndarray) -> Swaps:
        """Those that a mask marks."""
        return Swaps(self.starts[chosen], self.stops[chosen], self.ids[chosen.repeat(self.sizes)], self.sizes[chosen])


def places_in_runs(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 0, 1, 2 for the sizes 2 and 3."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


class _Grid:
    """Lays items out in a padded line for each row. They come in the order of the rows."""

    def __init__(self, sizes: np.ndarray, device: torch.device) -> None:
        self.real = np.arange(max(1, sizes.max())) < sizes[:, None]
        self.device = device
        self._cells = torch.from_numpy(np.flatnonzero(self.real)).to(device)
        self._items = torch.from_numpy(np.maximum(self.real.cumsum() - 1, 0)).to(device)

    def numbers(self, values: np.ndarray, filler: int) -> torch.Tensor:
        table = np.full(self.real.shape, filler)
        table[self.real] = values
        return torch.from_numpy(table).to(self.device)

    def by_head(self, vectors: torch.Tensor, heads: int) -> torch.Tensor:
        """Shaped (rows, heads, items, head size). Padding repeats an item."""
        return vectors.float()[self._items].view(*self.real.shape, heads, -1).transpose(1, 2)

    def flat(self, table: torch.Tensor) -> torch.Tensor:
        return table.flatten(0, 1)[self._cells]


class Trace:
    """One forward and backward pass over some rows, with what the estimates need kept.

    Args:
        body: The encoder, in a form that can be differentiated.
        rows: The texts as they are.
        objective: From each row's first vector to the number whose changes are wanted.
    """

    def __init__(self, body: Body, rows: PackedTokens, objective: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self._body, self._lengths, self._inputs = body, rows.lengths, body.inputs(rows)
        shape = Shape(rows.lengths, body.device)
        hidden = embedded = body.embed(self._inputs).detach().requires_grad_()
        *layers, last = body.layers
        projected, contexts = [], []
        for layer in layers:
            projected.append(layer.project(hidden))
            contexts.append(attend(projected[-1], layer.heads, shape))
            hidden = layer.finish(hidden, contexts[-1])
        first = hidden.index_select(0, shape.offsets[:-1])
        projected.append(last.project(hidden.detach()))
        contexts.append(last.attend_from_first(hidden, first, shape))
        values = objective(last.finish(first, contexts[-1]))
        self.gradient, *slopes = torch.autograd.grad(values.sum(), [embedded, *contexts])
        """At each token's embedding, after its layer norm."""
        self.values, self._embedded = values.detach(), embedded.detach()
        self._layers = [[part.detach() for part in parts] for parts in zip(projected, contexts, slopes)]

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self._body.device)

    def _embed(self, swaps: Swaps) -> torch.Tensor:
        """The new tokens, from the old word's position on. The tokens after them are not moved."""
        _, positions, *segments = (row[swaps.starts.repeat(swaps.sizes)] for row in self._inputs)
        last = self._body.embeddings.position_embeddings.num_embeddings - 1
        return self._body.embed([swaps.ids, np.minimum(positions + places_in_runs(swaps.sizes), last), *segments])

    @torch.no_grad()
    def linear_effects(self, swaps: Swaps) -> np.ndarray:
        """(New mean embedding - old) · the word's gradient.

        They are taken after the layer norm. Before it the gradient is at right angles to the old word, and so is
        blind to its loss.
        """
        runs, run_of = np.unique(swaps.starts, return_inverse=True)
        lengths = np.zeros_like(runs)
        lengths[run_of] = swaps.stops - swaps.starts
        tokens = self._tensor(runs.repeat(lengths) + places_in_runs(lengths))
        firsts = self._tensor(lengths.cumsum() - lengths)
        slope, old = (_sums(part[tokens], firsts, self._tensor(lengths)) for part in (self.gradient, self._embedded))
        new = (self._embed(swaps) * slope[self._tensor(run_of.repeat(swaps.sizes))]).sum(1).cpu().numpy()
        new = np.bincount(np.arange(len(run_of)).repeat(swaps.sizes), new, len(run_of)) / np.maximum(swaps.sizes, 1)
        return new - ((old * slope).sum(1).cpu().numpy() / lengths)[run_of]

    @torch.no_grad()
    def followed_effects(self, swaps: Swaps) -> np.ndarray:
        """The closer estimates, for the work of as many tokens as the new words have."""
        device, lengths = self._body.device, self._lengths
        row_of = lengths.cumsum().searchsorted(swaps.starts, "right")
        tokens, firsts = _Grid(lengths, device), _Grid(np.ones_like(lengths), device)
        edits = _Grid(np.bincount(row_of, minlength=len(lengths)), device)
        pieces = _Grid(np.bincount(row_of.repeat(swaps.sizes), minlength=len(lengths)), device)
        token = tokens.numbers(np.arange(lengths.sum()), -1)[:, :, None]
        swap = pieces.numbers(np.arange(len(row_of)).repeat(swaps.sizes), -1)[:, :, None]
        # For each row: which tokens each swap removes, and which new tokens it brings.
        removes = (token >= edits.numbers(swaps.starts, 0)[:, None]) & (token < edits.numbers(swaps.stops, 0)[:, None])
        removes, brings = removes.float(), (swap == edits.numbers(np.arange(len(row_of)), -2)[:, None]).float()
        padding = (token < 0).mT * _MASKED
        unseen = torch.cat([brings @ removes.mT * _MASKED + padding, (swap != swap.mT) * _MASKED], 2)[:, None]
        stays = (1 - removes) * (token >= 0)
        # The stand-in spares a batch of deletions from being empty.
        hidden = self._embed(swaps) if len(swaps.ids) else self._embedded[:1]
        effects = torch.zeros(edits.real.shape, device=device)
        for layer, (projected, context, slope) in zip(self._body.layers, self._layers):
            is_last = layer is self._body.layers[-1]
            query, key, value = tokens.by_head(projected, 3 * layer.heads).chunk(3, 1)
            new_query, new_key, new_value = pieces.by_head(layer.project(hidden), 3 * layer.heads).chunk(3, 1)
            context, slope = ((firsts if is_last else tokens).by_head(part, layer.heads) for part in (context, slope))
            query = query[:, :, : context.shape[2]] * query.shape[3] ** -0.5
            scores = (query @ key.mT).add_(padding[:, None])
            top = scores.amax(3, keepdim=True)
            old = scores.sub_(top).exp_()
            new = (query @ new_key.mT).sub_(top).clamp_(max=_LARGEST_EXPONENT).exp_()
            drawn = (slope * context).sum(3, keepdim=True)
            change = _by_swap((slope @ new_value.mT).sub_(drawn).mul_(new), brings)
            change -= _by_swap((slope @ value.mT).sub_(drawn).mul_(old), removes)
            weight = _by_swap(old, 1 - removes).add_(_by_swap(new, brings)).clamp_(min=1e-9)
            effects += (change.div_(weight).sum(1) * stays[:, : context.shape[2]]).sum(1)
            if not is_last and len(swaps.ids):
                keys, values = torch.cat([key, new_key], 2), torch.cat([value, new_value], 2)
                seen = functional.scaled_dot_product_attention(new_query, keys, values, unseen)
                hidden = layer.finish(hidden, pieces.flat(seen.transpose(1, 2)).flatten(1))
        return edits.flat(effects).cpu().numpy()


def _by_swap(table: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
    """Sums the last axis of (rows, heads, tokens, items) over the items of each swap."""
    return (table.flatten(1, 2) @ members).unflatten(1, table.shape[1:3])


def _sums(vectors: torch.Tensor, firsts: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """The sum of each run of vectors. Not `index_add_`, whose order on a GPU is not fixed."""
    totals = functional.pad(vectors.cumsum(0), (0, 0, 1, 0))
    return totals[firsts + lengths] - totals[firsts]
