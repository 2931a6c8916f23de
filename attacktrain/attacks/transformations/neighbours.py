"""Edits that draw on a word's neighbours in a lexicon."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Transformation, WordSwap
from attacktrain.text import Text, match_case
from attacktrain.text.lexicon import Lexicon, load_lexicon

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


@dataclass(frozen=True)
class NeighbourSwap(WordSwap):
    """The first `limit` neighbours of the lower-cased word, in the word's own case.

    A word that is edited again gets the original word's neighbours: neighbours of neighbours soon lose the meaning.

    Args:
        lexicon: Where the neighbours come from.
        limit: Neighbours for each word.
    """

    lexicon: Lexicon = field(default_factory=load_lexicon)
    limit: int = 50

    def replacements(self, word: str, rng: np.random.Generator) -> Iterable[str]:
        return self._neighbours(word)

    def _neighbours(self, word: str) -> Iterable[str]:
        neighbours = self.lexicon.neighbours(word.lower(), self.limit)
        return neighbours if word.islower() else [match_case(neighbour, word) for neighbour in neighbours]

    def _replacements_at(self, text: Text, slot: int, probe: Probe) -> Iterable[str]:
        word = text.original.words[slot]
        # Seeding a generator costs as much as several queries of a fast model, and only a subclass can need one.
        return self._neighbours(word) if type(self) is NeighbourSwap else self.replacements(word, probe.rng)


@dataclass(frozen=True)
class NeighbourInsertion(Transformation):
    """Inserts, after the word, a near neighbour of an editable word drawn from the same field.

    Args:
        lexicon: Where the neighbours come from.
        limit: Neighbours of each word to draw from.
    """

    lexicon: Lexicon = field(default_factory=load_lexicon)
    limit: int = 5

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        original, proposed = text.original, []
        choices = {
            field: [
                neighbour
                for slot in probe.editable(original, original.slots_of(field))
                for neighbour in self.lexicon.neighbours(original.words[slot].lower(), self.limit)
            ]
            for field in {text.field_of(slot) for slot in slots}
        }
        for slot in slots:
            if words := choices[text.field_of(slot)]:
                proposed.append(text.insert_after(slot, words[probe.rng.integers(len(words))]))
        return proposed
