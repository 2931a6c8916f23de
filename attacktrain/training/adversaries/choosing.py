"""Choosing a batch's edits on the device. No shape depends on a value there, so nothing waits for the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch

from attacktrain.models.networks.network import to_device
from attacktrain.training.adversaries.edit_table import Edit, Entry, Header

_ABOVE_ANY_GAIN = 1e30
Array = TypeVar("Array", np.ndarray, torch.Tensor)


class EditBatch:
    """Some rows' entries, laid end to end on the device. `counts` are the most words to edit in each."""

    def __init__(self, entries: Sequence[Entry], counts: np.ndarray, device: torch.device) -> None:
        headers = np.stack([entry.header for entry in entries]).astype(np.int64)
        headers[:, Header.MAX_WORDS] = np.minimum(headers[:, Header.MAX_WORDS], counts)
        self.rows = np.repeat(np.arange(len(entries)), headers[:, Header.NUM_EDITS])
        pieces = [entry.pieces for entry in entries]
        # A last edit of all zeros stands for "none".
        self.edits = edits = np.concatenate([*(e.edits for e in entries), np.zeros((1, len(Edit)), np.int64)])
        edits[:-1, Edit.FIRST_PIECE] += np.cumsum([0, *map(len, pieces)])[self.rows]
        self.words = 1 + int(edits[:, Edit.WORD].max())
        growth = np.zeros((len(entries), self.words), np.int64)
        np.maximum.at(growth, (self.rows, edits[:-1, Edit.WORD]), token_growth(edits[:-1]))
        largest_growths = -np.sort(-growth) * (np.arange(self.words) < headers[:, [Header.MAX_WORDS]])
        self.longest = int((headers[:, Header.LENGTH] + largest_growths.sum(1)).max())
        """No choice of edits makes a row longer than this."""
        owners = np.repeat(np.arange(len(edits)), edits[:, Edit.NUM_PIECES])
        arrays = (headers, edits, self.rows, np.concatenate([*pieces, [0]]), owners)
        self.headers, self._edits, self._rows, self.pieces, self._owners = (to_device(a, device).long() for a in arrays)

    def summed_over_rows(self, gradient: torch.Tensor, rows: list[bool]) -> torch.Tensor:
        """In the marked rows, each token's gradient becomes the sum over the row.

        A typo's pieces draw none of the attention that the word did, so the word's own gradient misjudges them.
        """
        if not any(rows):
            return gradient
        real = torch.arange(gradient.shape[1], device=gradient.device) < self.headers[:, Header.LENGTH, None]
        return torch.where(
            to_device(rows, gradient.device)[:, None, None], (gradient * real[..., None]).sum(1, keepdim=True), gradient
        )

    def gains(
        self, gradient: torch.Tensor, ids: torch.Tensor, embed: Callable[[torch.Tensor], torch.Tensor]
    ) -> torch.Tensor:
        """Each edit's (mean new embedding - mean old embedding) · (the gradient summed over the old tokens)."""
        gradient, edits = gradient.float().nan_to_num(0, 0, 0), self._edits[:-1]
        start, end = (self._rows * (ids.shape[1] + 1) + edits[:, bound] for bound in (Edit.START, Edit.END))

        def over_spans(values: torch.Tensor) -> torch.Tensor:
            sums = torch.nn.functional.pad(values.cumsum(1), (0, 0, 1, 0)).flatten(0, 1)
            return sums.index_select(0, end) - sums.index_select(0, start)

        summed, old = over_spans(gradient), over_spans(embed(ids).float())
        pieces = embed(self.pieces[:-1]).float()
        # Gathered, not scattered: on a GPU, adding into one place in any order would make runs differ.
        new = torch.nn.functional.pad((pieces * summed.index_select(0, self._owners)).sum(1), (0, 1))
        offsets = torch.arange(max(1, int(self.edits[:, Edit.NUM_PIECES].max())), device=ids.device)
        first, count = edits[:, Edit.FIRST_PIECE, None], edits[:, Edit.NUM_PIECES, None]
        new = new[torch.where(offsets < count, first + offsets, len(new) - 1)].sum(1)
        return new / count[:, 0] - (old * summed).sum(1) / (end - start)

    def with_priority(self, gains: torch.Tensor) -> torch.Tensor:
        """The gains, in the same order within each row, but larger than any real one, so that they are chosen first."""
        largest = gains.new_zeros(len(self.headers)).scatter_reduce_(0, self._rows, gains.abs(), "amax")
        return _ABOVE_ANY_GAIN * (2 + gains / largest[self._rows].clamp(min=1e-30))

    def choose(self, gains: torch.Tensor) -> torch.Tensor:
        """Rows × words: each word's best edit, for the best words within the row's limits; else the last edit."""
        none, shape = len(gains), (len(self.headers), self.words)
        word = self._rows * self.words + self._edits[:-1, Edit.WORD]
        best = gains.new_zeros(shape[0] * shape[1]).scatter_reduce_(0, word, gains, "amax")
        numbers = torch.where((gains == best[word]) & (gains > 0), torch.arange(none, device=gains.device), none)
        # As floats, since a Mac's GPU finds no minimum of integers. They are exact up to 16 million edits.
        chosen = torch.full_like(best, none).scatter_reduce_(0, word, numbers.float(), "amin").long().view(shape)
        chosen = chosen.gather(1, best.view(shape).argsort(dim=1, descending=True, stable=True))
        edits = self._edits[chosen]
        allowed = torch.arange(self.words, device=gains.device) < self.headers[:, Header.MAX_WORDS, None]
        allowed &= edits[..., Edit.DISTANCE].cumsum(1) <= self.headers[:, Header.MAX_DISTANCE, None]
        allowed &= token_growth(edits).clamp(min=0).cumsum(1) <= self.headers[:, Header.ROOM, None]
        return torch.where(allowed, chosen, none)

    def spans(self, chosen: torch.Tensor) -> torch.Tensor:
        """The chosen edits as `splice` takes them."""
        return self._edits[chosen][..., : Edit.NUM_PIECES + 1]


def token_growth(edits: Array) -> Array:
    """How many tokens each edit adds to its row."""
    return edits[..., Edit.NUM_PIECES] - edits[..., Edit.END] + edits[..., Edit.START]
