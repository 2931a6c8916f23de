"""Constraints on an old word and its replacement."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from attacktrain.attacks.parts import Constraint, WordConstraint
from attacktrain.text import Candidates, Text, grammar
from attacktrain.text.lexicon import Lexicon
from attacktrain.text.wordlists import are_antonyms, is_negation


@lru_cache(maxsize=4096)
def tags_of(original: Text) -> tuple[str, ...]:
    """The part of speech of each slot of an original text."""
    fields = (original.slots_of(index) for index in range(len(original.names)))
    return tuple(tag for slots in fields for tag in grammar.tag(original.words[slots.start : slots.stop]))


class SamePartOfSpeech(Constraint):
    """A replacement has the part of speech and the inflection that the original word has in its sentence."""

    per_edit = True

    def filter(self, candidates: list[Text]) -> list[Text]:
        words, tags = candidates[0].original.words, tags_of(candidates[0].original)
        return [
            candidate
            for candidate in candidates
            if candidate.kind != "swap"
            or all(grammar.fits(words[slot], new, tags[slot]) for slot, new in candidate.edits if new)
        ]

    def allows_candidates(self, candidates: Candidates) -> Iterable[bool]:
        original = candidates.parent.original
        words, tags, edits = original.words, tags_of(original), zip(candidates.slots, candidates.words)
        return [not new or grammar.fits(words[slot], new, tags[slot]) for slot, new in edits]


@dataclass(frozen=True)
class WordSimilarity(WordConstraint):
    """The two words' vectors have at least this cosine. A word without a vector passes.

    Args:
        lexicon: One with word vectors.
        min_cosine: From -1 to 1.
        against_original: Compare with the original text, not with the text one edit earlier.
    """

    lexicon: Lexicon
    min_cosine: float
    against_original: bool = True

    def allows_swap(self, old: str, new: str) -> bool:
        cosine = self.lexicon.similarity(old.lower(), new.lower())
        return cosine is None or cosine >= self.min_cosine


class LabelGuard(Constraint):
    """Refuses the edits that most often make the label wrong: an antonym, or a negation added, removed or altered."""

    per_edit = True

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        words = text.original.words
        return [slot for slot in slots if not is_negation(words[slot])]

    def filter(self, candidates: list[Text]) -> list[Text]:
        words = candidates[0].original.words
        return [c for c in candidates if not any(_reverses(words[slot], new) for slot, new in c.edits)]

    def allows_candidates(self, candidates: Candidates) -> Iterable[bool]:
        words = candidates.parent.original.words
        return [not _reverses(words[slot], new) for slot, new in zip(candidates.slots, candidates.words)]


@lru_cache(maxsize=1 << 17)
def _reverses(old: str, new: str) -> bool:
    return any(is_negation(word) or are_antonyms(old, word) for word in new.split())


@dataclass(frozen=True)
class MeanVectorDistance(Constraint):
    """The mean word vector moves from the original's by a squared distance of at most `max_distance`.

    Args:
        lexicon: One with word vectors.
        max_distance: Squared.
    """

    lexicon: Lexicon
    max_distance: float

    def _mean(self, text: Text) -> Any:
        vectors = (self.lexicon.vector(word.lower()) for held in text.words for word in held.split())
        known = [vector for vector in vectors if vector is not None]
        return np.mean(known, axis=0) if known else 0.0

    def filter(self, candidates: list[Text]) -> list[Text]:
        origin = self._mean(candidates[0].original)
        return [c for c in candidates if np.square(self._mean(c) - origin).sum() <= self.max_distance]
