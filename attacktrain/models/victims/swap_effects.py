"""Ranks a text's edits for a packed model: all of them by gradient, and the best again through the layers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.models.packed.swaps import Swaps, Trace, places_in_runs
from attacktrain.profile import count

if TYPE_CHECKING:
    from attacktrain.models.networks.network import Network
    from attacktrain.models.victims.gradients import GradientQuery

# Edits of one word exclude each other, so each further one is less worth following.
_DISCOUNT = 0.25


def swap_effects(
    trace: Trace, network: Network, queries: Sequence[GradientQuery], token_slots: Sequence[Sequence[int]]
) -> list[np.ndarray]:
    """The effect of each query's edits. It is 0 at a slot that has no token."""
    counts = np.array([len(query.edits) for query in queries])
    words = np.array([len(query.text.words) for query in queries])
    firsts, row_of = words.cumsum() - words, np.arange(len(queries)).repeat(counts)
    owners = np.concatenate([np.where(np.less(s, 0), words.sum(), first + s) for first, s in zip(firsts, token_slots)])
    lengths, starts = np.bincount(owners, minlength=words.sum() + 1), np.zeros(words.sum() + 1, np.int64)
    present, first_tokens = np.unique(owners, return_index=True)
    starts[present] = first_tokens
    edited = firsts[row_of] + np.fromiter((slot for query in queries for slot, _ in query.edits), np.int64)
    pieces = network.pieces([new for query in queries for _, new in query.edits])
    ids, sizes = np.fromiter(chain.from_iterable(pieces), np.intc), np.fromiter(map(len, pieces), np.int64)
    effects, seen = np.zeros(len(edited)), lengths[edited] > 0
    if seen.any():
        swaps = Swaps(starts[edited], (starts + lengths)[edited], ids, sizes).take(seen)
        signs = np.array([-1 if query.descends else 1 for query in queries])[row_of[seen]]
        room = np.array([query.followed for query in queries])
        effects[seen] = _best_followed(trace, swaps, row_of[seen], signs, room)
    return np.split(effects, counts.cumsum()[:-1])


def _best_followed(trace: Trace, swaps: Swaps, row_of: np.ndarray, signs: np.ndarray, room: np.ndarray) -> np.ndarray:
    gains = signs * trace.linear_effects(swaps)
    promise = gains / (1 + _DISCOUNT * _ranks(gains, swaps.starts))
    chosen = _ranks(promise, row_of) < room[row_of]
    followed = swaps.take(chosen)
    count("tokens", len(followed.ids))
    count("cells", len(followed.ids))
    # The others keep their order, and are scaled so that they do not crowd out those that are known better.
    left = np.full(len(room), 1e-9)
    np.maximum.at(left, row_of[~chosen], gains[~chosen])
    gains[chosen] = signs[chosen] * trace.followed_effects(followed)
    mean = np.bincount(row_of[chosen], gains[chosen].clip(0), len(room)) / np.maximum(room, 1)
    gains[~chosen] *= (0.5 * mean / left).clip(1e-3, 1)[row_of[~chosen]]
    return signs * gains


def _ranks(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each value's place in its group, from 0 for the largest."""
    ranks = np.empty(len(values), np.int64)
    ranks[np.lexsort((-values, groups))] = places_in_runs(np.bincount(groups))
    return ranks
