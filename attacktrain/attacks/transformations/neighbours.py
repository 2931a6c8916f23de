"""Swapping a word for its neighbours in a lexicon."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from attacktrain.attacks.parts import WordSwap
from attacktrain.text import match_case
from attacktrain.text.lexicon import Lexicon, load_lexicon


@dataclass(frozen=True)
class NeighbourSwap(WordSwap):
    """The first `limit` neighbours of the lower-cased word, in the word's own case."""

    lexicon: Lexicon = field(default_factory=load_lexicon)
    limit: int = 50

    def replacements(self, word: str, rng: np.random.Generator) -> Iterable[str]:
        neighbours = self.lexicon.neighbours(word.lower(), self.limit)
        return neighbours if word.islower() else [match_case(neighbour, word) for neighbour in neighbours]
