"""Constraints on spelling: how far a text may drift, and which words are long enough to misspell."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from attacktrain.attacks.parts import Constraint
from attacktrain.text import Text


@dataclass(frozen=True)
class MaxEditDistance(Constraint):
    """The Levenshtein distance from the original, in characters and summed over fields, is at most `max_distance`.

    Args:
        max_distance: In characters.
    """

    max_distance: int

    def edit_budget(self, original: Text) -> tuple[float, float]:
        return math.inf, self.max_distance

    def allows(self, candidate: Text) -> bool:
        pairs = zip(candidate.original.fields, candidate.fields)
        limit = self.max_distance
        return sum(Levenshtein.distance(old, new, score_cutoff=limit) for old, new in pairs) <= limit


@dataclass(frozen=True)
class MinWordLength(Constraint):
    """Words of fewer than `min_length` characters are left alone.

    Args:
        min_length: In characters.
    """

    per_edit = True
    min_length: int

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        words = text.original.words
        return [slot for slot in slots if len(words[slot]) >= self.min_length]
