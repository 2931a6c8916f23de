"""Every edit of one character, in words, in punctuation and in the spaces between them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import ascii_letters, digits, punctuation
from typing import TYPE_CHECKING, NamedTuple

from attacktrain.attacks.parts import Transformation
from attacktrain.attacks.reading import normalizer_of_victim
from attacktrain.attacks.surroundings import adjoining
from attacktrain.attacks.transformations.characters import LONGEST_WORD
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


class Position(NamedTuple):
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


def positions_in(text: Text, slots: Sequence[int]) -> Iterator[Position]:
    open_slots = set(slots)
    for slot in slots:
        if (size := len(text.words[slot])) <= LONGEST_WORD:
            yield from (Position(slot, offset, 0) for offset in range(size + 1))
            joins = slot + 1 in open_slots and adjoining(text, slot)
            yield from (Position(slot, offset, 1) for offset in range(size + 1 if joins else size))


@dataclass(frozen=True)
class AnyCharacter(Transformation):
    """Inserts, replaces or deletes one character, anywhere.

    Args:
        alphabet: What it may write. The default ends with a letter and a symbol that most vocabularies lack.
    """

    alphabet: str = f"{ascii_letters}{digits}{punctuation} ǂ☃"

    def characters(self, probe: Probe) -> list[str]:
        """One of those that the victim's tokenizer reads alike, and "" for a deletion."""
        read = normalizer_of_victim(probe)
        return list({read(f"xx{character}xx"): character for character in reversed(["", *self.alphabet])}.values())

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        characters = self.characters(probe)
        return [position.filled(text, character) for position in positions_in(text, slots) for character in characters]
