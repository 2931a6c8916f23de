"""Edits that bring in no new word."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Transformation
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


class DeleteWord(Transformation):
    """Deletes a word, unless it is the last one left in its field."""

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        words = text.words
        left = [sum(1 for slot in text.slots_of(field) if words[slot]) for field in range(len(text.names))]
        return [text.delete(slot) for slot in slots if left[text.field_of(slot)] > 1]


class ExchangeWords(Transformation):
    """Exchanges a word with another editable word, drawn from the same field."""

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        words, editable, proposed = text.words, probe.editable(text), []
        for slot in slots:
            field = text.slots_of(text.field_of(slot))
            if others := [other for other in editable if other in field and words[other] != words[slot]]:
                other = others[probe.rng.integers(len(others))]
                proposed.append(text.edit({slot: words[other], other: words[slot]}))
        return proposed
