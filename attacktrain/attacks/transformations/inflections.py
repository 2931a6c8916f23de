"""Another grammatical form of the same word."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Transformation
from attacktrain.text import Text, match_case
from attacktrain.text.grammar import inflections, tag

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


@dataclass(frozen=True)
class InflectionSwap(Transformation):
    """The other inflections of an English noun, verb or adjective, by its part of speech in the original."""

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        words = text.original.words
        tags = [name for field in range(len(text.names)) for name in tag([words[i] for i in text.slots_of(field)])]
        return [
            text.replace(slot, match_case(form, words[slot]))
            for slot in slots
            if tags[slot] in ("NOUN", "VERB", "ADJ")
            for form in inflections(words[slot], tags[slot])
        ]
