"""Slips that are aimed at spelling repair."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import WordSwap, require_positive
from attacktrain.attacks.surroundings import around
from attacktrain.attacks.transformations.characters import DeleteCharacter, KeyboardTypo, SwapCharacters
from attacktrain.text import Text
from attacktrain.text.spelling import SpellingRepair, corrected, english
from attacktrain.text.wordlists import are_antonyms, is_negation

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

_SLIPS = [slip(every=True, inner=True) for slip in (SwapCharacters, DeleteCharacter, KeyboardTypo)]
_CONTEXT_WORDS = 3


@cache
def _general_repair() -> SpellingRepair:
    return SpellingRepair()


@dataclass(frozen=True)
class UnmendedSlips(WordSwap):
    """Tries every inner slip on the repair, and keeps those that come out as another word, then those that it leaves.

    A slip that would be read as the word's antonym or as a negation is left out, since that changes the meaning.

    Args:
        repair: By default the victim's own. If it has none on record, one that knows no field's words stands in.
        keep: The most for each word.
    """

    repair: SpellingRepair | None = None
    keep: int = 16

    def __post_init__(self) -> None:
        require_positive(self, "keep")

    def _replacements_at(self, text: Text, slot: int, probe: Probe) -> Iterable[str]:
        word = text.words[slot]
        if is_negation(word):
            return []
        before, after = around(text, slot, slot, _CONTEXT_WORDS, _CONTEXT_WORDS)
        repair = self.repair or (probe.has_victim and probe.victim.record.spelling) or _general_repair()
        by_reading: dict[str, str] = {}
        for slip in dict.fromkeys(new for kind in _SLIPS for new in kind.replacements(word, probe.rng)):
            start, end = len(before), len(before) + len(slip)
            inside = [c for c in repair.corrections(before + slip + after) if start <= c.start and c.end <= end]
            reading = corrected(before + slip, inside)[start:].lower()
            if reading != word.lower() and not (is_negation(reading) or are_antonyms(word, reading)):
                by_reading.setdefault(reading, slip)
        common_first = sorted(by_reading, key=lambda reading: -english.frequencies().get(reading, 0.0))
        return [by_reading[reading] for reading in common_first[: self.keep]]
