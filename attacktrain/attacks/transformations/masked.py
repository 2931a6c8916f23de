"""Edits whose new word comes from a masked language model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import punctuation
from typing import TYPE_CHECKING

from attacktrain.attacks.constraints.words import tags_of
from attacktrain.attacks.parts import Transformation
from attacktrain.attacks.surroundings import adjoining, around
from attacktrain.text import Text, match_case

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.helpers.masked_lm import MaskedLM

_CONTEXT_WORDS = 48
"""How many words the model reads on each side."""
_PHRASES = frozenset(
    {("ADJ", "NOUN"), ("NOUN", "NOUN"), ("DET", "NOUN"), ("ADV", "ADJ"), ("ADV", "VERB"), ("VERB", "ADV")}
    | {("VERB", "VERB"), ("ADJ", "ADJ")}
)


@dataclass(frozen=True)
class _MaskedEdit(Transformation):
    masked_lm: MaskedLM
    limit: int = 50
    min_probability: float = 0.0

    async def fills(self, gaps: list[tuple[str, str, str]], probe: Probe, masked: bool = True) -> list[list[str]]:
        """For each (left, word, right), the likeliest other words in lower case, each once.

        The words on either side of the gap are left out: these models like to copy them ("an animated animated film").
        """
        from attacktrain.models.helpers.masked_lm import Gap

        asked = [Gap(*gap, self.limit + 3, self.min_probability, masked) for gap in gaps]
        found = []
        for gap, fills in zip(asked, await probe.ask_once(self.masked_lm, asked)):
            beside = (*gap.left.split()[-1:], gap.word, *gap.right.split()[:1])
            taken = {word.lower().strip(punctuation) for word in beside}
            others = [fill for fill in dict.fromkeys(map(self._uncapitalised, fills)) if fill.lower() not in taken]
            found.append(others[: self.limit])
        return found

    @staticmethod
    def _uncapitalised(fill: str) -> str:
        return fill if fill == "I" else fill.lower()


def _gap(text: Text, first: int, last: int) -> tuple[str, str, str]:
    left, right = around(text, first, last, _CONTEXT_WORDS, _CONTEXT_WORDS)
    return left, text.words[first], right


@dataclass(frozen=True)
class MaskedSwap(_MaskedEdit):
    """Replaces a word with the model's likeliest whole words, except those in `never`.

    Unless `masked`, the model sees the old word, as in BERT-Attack. A word of several tokens is masked even so.

    Args:
        masked_lm: The model that fills the gap.
        limit: Fills for each word.
        min_probability: The least probability of a fill.
        masked: Hide the old word from the model.
        never: Words that are not proposed.
    """

    masked: bool = True
    never: frozenset[str] = frozenset()

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        fills_by_slot = await self.fills([_gap(text, slot, slot) for slot in slots], probe, self.masked)
        return [
            text.replace(slot, match_case(fill, text.words[slot]))
            for slot, fills in zip(slots, fills_by_slot)
            for fill in fills
            if fill.lower() not in self.never
        ]


class MaskedInsertion(_MaskedEdit):
    """Inserts one of the model's likeliest words before a word that follows a space or opens its field.

    Args:
        masked_lm: The model that fills the gap.
        limit: Fills for each gap.
        min_probability: The least probability of a fill.
    """

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        gaps = {slot: _gap(text, slot, slot) for slot in slots}
        gaps = {slot: (left, word, f" {word}{right}") for slot, (left, word, right) in gaps.items()}
        gaps = {slot: gap for slot, gap in gaps.items() if gap[0][-1:] in ("", " ")}
        return [
            text.insert_before(slot, fill if left else match_case(fill, word))
            for (slot, (left, word, _)), fills in zip(gaps.items(), await self.fills(list(gaps.values()), probe))
            for fill in fills
        ]


class MaskedMerge(_MaskedEdit):
    """Replaces a phrase of two words, such as an adjective and its noun, with one of the model's likeliest words.

    Args:
        masked_lm: The model that fills the gap.
        limit: Fills for each phrase.
        min_probability: The least probability of a fill.
    """

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        tags = tags_of(text.original)
        firsts = [
            slot
            for slot in slots
            if adjoining(text, slot) and tags[slot : slot + 2] in _PHRASES and probe.editable(text, [slot + 1])
        ]
        fills_by_slot = await self.fills([_gap(text, slot, slot + 1) for slot in firsts], probe)
        return [
            text.edit({slot: match_case(fill, text.words[slot]), slot + 1: ""}, "merge")
            for slot, fills in zip(firsts, fills_by_slot)
            for fill in fills
        ]
