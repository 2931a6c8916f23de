"""Charmer's search over single characters, and the edits that it tries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import ascii_letters, digits, punctuation
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from attacktrain.attacks.parts import Scored, Transformation, require_positive
from attacktrain.attacks.searches.disguising import SamplingSearch, normalizer_of_victim
from attacktrain.attacks.searches.importance import best_of
from attacktrain.attacks.surroundings import adjoining
from attacktrain.attacks.transformations.spellings import LONGEST_WORD
from attacktrain.errors import UsageError
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


class _Position(NamedTuple):
    """A character of a slot's word (`width` 1), or the place before it (0). The space after the word is its last."""

    slot: int
    offset: int
    width: int

    def filled(self, text: Text, character: str) -> Text:
        word = text.words[self.slot]
        new = word[: self.offset] + character + word[self.offset + self.width :]
        if self.offset + self.width <= len(word):
            return text.replace(self.slot, new)
        return text.edit({self.slot: new + text.words[self.slot + 1], self.slot + 1: ""}, "merge")

    def blanked(self, text: Text) -> Text:
        """With a space put there, or without the space that is there."""
        was_space = self.width and text.words[self.slot][self.offset : self.offset + 1] in ("", " ")
        return self.filled(text, "" if was_space else " ")


def _positions(text: Text, slots: Sequence[int]) -> Iterator[_Position]:
    open_slots = set(slots)
    for slot in slots:
        if (size := len(text.words[slot])) <= LONGEST_WORD:
            yield from (_Position(slot, offset, 0) for offset in range(size + 1))
            joins = slot + 1 in open_slots and adjoining(text, slot)
            yield from (_Position(slot, offset, 1) for offset in range(size + joins))


@dataclass(frozen=True)
class AnyCharacter(Transformation):
    """Inserts, replaces or deletes one character, anywhere.

    Args:
        alphabet: What it may write. The default's last two are letter and symbol that most vocabularies lack.
    """

    alphabet: str = f"{ascii_letters}{digits}{punctuation} ǂ☃"

    def characters(self, probe: Probe) -> list[str]:
        """One of those that the victim's tokenizer reads alike, and "" for a deletion."""
        read = normalizer_of_victim(probe)
        return list({read(f"xx{character}xx"): character for character in reversed(["", *self.alphabet])}.values())

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        characters = self.characters(probe)
        return [position.filled(text, character) for position in _positions(text, slots) for character in characters]


@dataclass(frozen=True)
class CharmerSearch(SamplingSearch):
    """Probes each position with a space, tries every character at the best few, keeps the best edit, and repeats.

    Args:
        max_edits: The steps that it takes.
        positions: How many get every character, at each step.
    """

    max_edits: int = 5
    positions: int = 20

    def __post_init__(self) -> None:
        require_positive(self, "max_edits", "positions")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        best, characters = first, _characters(probe)
        for _ in range(self.max_edits):
            text = best.text
            positions = list(_positions(text, probe.editable(text)))
            effects = await probe.scores([position.blanked(text) for position in positions])
            # A space leaves some words as they were, so ties are broken at random and not by position.
            order = np.lexsort((probe.rng.random(len(positions)), -effects))[: self.positions]
            made = {new.key: new for at in order for new in (positions[at].filled(text, c) for c in characters)}
            made.pop(text.key, None)
            probe.proposed += len(made)
            if not (found := await probe.leaders(probe.allowed(made.values()), 1)):
                return None
            if (best := best_of(found)).succeeded:
                return best
        return None

    async def sample(self, probe: Probe) -> Text:
        text, rng, characters = probe.original, probe.rng, _characters(probe)
        for _ in range(self.max_edits):
            if positions := list(_positions(text, probe.editable(text))):
                edited = positions[rng.integers(len(positions))].filled(text, characters[rng.integers(len(characters))])
                text = edited if await probe.admit([edited]) else text
        return text


def _characters(probe: Probe) -> list[str]:
    if not isinstance(own := probe.attack.transformation, AnyCharacter):
        raise UsageError(f"CharmerSearch takes its alphabet from AnyCharacter, not from {type(own).__name__}.")
    return own.characters(probe)
