"""What an unknown word may stand for, and how likely it is to stand for itself. Nothing here sees its context."""

from __future__ import annotations

from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from attacktrain.text.spelling import slips
from attacktrain.text.spelling.letters import chance_as_new_word
from attacktrain.text.spelling.vocabulary import Vocabulary
from attacktrain.text.tables import word_list
from attacktrain.text.wordlists import NEGATIONS, is_negation

__all__: list[str] = []

SHORTEST, LONGEST = 3, 30
SPACE_SLIP = 0.01
"""The chance that a slip is a space too few or too many, at one place."""
_SHORTEST_FOR_TWO_SLIPS = 7
_SECOND_SLIP = 0.1
_STRETCHED = 0.3
_MOST_READINGS = 6
_PREFIXES = "un re non pre de dis mis anti over under semi sub super ultra mega mini multi co pro post out e i"
_SUFFIXES = "s es ed ing er ers est y ly ness ish less ful able ist ists ism ize ized ian ians esque"
_NEGATING_PREFIXES = ("un", "non", "dis", "mis", "anti", "in", "im", "il", "ir")
# The chance of one particular new word: a known one with an affix, its plural, or two known ones joined.
_DERIVED, _PLURAL, _COMPOUND = 5e-7, 1e-5, 1e-7
# A short word with no vowel is mostly initials, which may be any letters.
_INITIALS = 5.0


class Reading(NamedTuple):
    words: tuple[str, ...]
    chance: float
    """Of these words, and of a slip that makes the typed one from them."""


class Readings(NamedTuple):
    as_new_word: float
    as_slip: tuple[Reading, ...]
    """The likeliest first."""
    barred: float
    """The chance of the readings that may not be chosen, since they might lose a negation."""


def readings_of(word: str, known: Vocabulary) -> Readings:
    """For a lower-case ASCII word that `known` lacks."""
    if not word.isalpha():
        spelt = [Reading((each,), known.frequency(each)) for each in slips.in_letters(word) if each in known.common]
        return Readings(0.0, tuple(spelt), 0.0)
    variants = slips.one_slip_away(word)
    near = known.targets.intersection(variants)
    chances = {meant: slips.chance(word, meant) for meant in near if len(meant) >= SHORTEST}
    chances |= {meant: _STRETCHED for meant in slips.unstretched(word) if meant in known.common and len(meant) > 1}
    if len(word) >= _SHORTEST_FOR_TWO_SLIPS and known.common.isdisjoint(chances):
        chances |= {meant: _SECOND_SLIP * slips.chance(word, meant) for meant in _two_slips_away(word, known)}
    found = [Reading((meant,), known.frequency(meant) * chance) for meant, chance in chances.items()]
    found = sorted([*found, *_run_together(word, known)], key=lambda reading: (-reading.chance, reading.words))
    negative = [*NEGATIONS.intersection(variants), *(meant for meant in near if _is_negated_form(meant, near))]
    safe = [reading for reading in found if not _loses_negation(word, reading.words, negative)]
    barred = sum(reading.chance for reading in found) - sum(reading.chance for reading in safe)
    return Readings(as_new_word(word, known), tuple(safe[:_MOST_READINGS]), barred)


def as_new_word(word: str, known: Vocabulary) -> float:
    stems = [word.removeprefix(prefix) for prefix in _PREFIXES.split() if word.startswith(prefix)]
    stems += [word.removesuffix(suffix) for suffix in _SUFFIXES.split() if word.endswith(suffix)]
    is_derived = any(len(stem) > 2 and known.knows(stem) for stem in stems)
    is_compound = any(word[:at] in known.common and word[at:] in known.common for at in range(4, len(word) - 3))
    as_initials = _INITIALS * 26.0 ** -len(word) if set(word).isdisjoint(slips.VOWELS) else 0.0
    is_plural = word.endswith("s") and len(word) > 3 and word[-2] != "s" and known.knows(word[:-1])
    made_of_words = _DERIVED * is_derived + _PLURAL * is_plural + _COMPOUND * is_compound
    return chance_as_new_word(word) + made_of_words + as_initials


def _two_slips_away(word: str, known: Vocabulary) -> list[str]:
    alike = [meant for more in range(-2, 3) for meant in known.long_targets.get((word[0], len(word) + more), ())]
    matches = process.extract(word, alike, scorer=OSA.distance, score_cutoff=2, limit=None)
    return [match[0] for match in matches if len(match[0]) >= _SHORTEST_FOR_TWO_SLIPS]


def _run_together(word: str, known: Vocabulary) -> list[Reading]:
    """Two words that follow each other in other texts, or a function word and another. Any other pair is a compound."""
    found, function_words, affixes = [], word_list("stopwords"), _PREFIXES.split()
    for at in range(1, len(word) - 1):
        if (first := word[:at]) in known.common and (second := word[at:]) in known.common:
            has_function_word = any(len(part) > 1 and part in function_words for part in (first, second))
            is_phrase = known.has_pair(first, second) or (has_function_word and len(word) > 6)
            if is_phrase and first not in affixes and second not in _SUFFIXES.split():
                together = known.frequency(first) * known.frequency(second) * known.affinity(first, second)
                found.append(Reading((first, second), together * SPACE_SLIP))
    return found


def _is_negated_form(word: str, others: set[str]) -> bool:
    return any(word.startswith(prefix) and word[len(prefix) :] in others for prefix in _NEGATING_PREFIXES)


def _loses_negation(typed: str, meant: tuple[str, ...], negative: list[str]) -> bool:
    """A word that is one slip from a negation is mended to a negation, or not at all."""
    if negative:
        return not any(word in negative or is_negation(word) for word in meant)
    joined = " ".join(meant)
    bare = [typed[len(prefix) :] for prefix in _NEGATING_PREFIXES if typed.startswith(prefix)]
    bare += [typed.removesuffix(suffix) for suffix in ("nt", "less") if typed.endswith(suffix)]
    return any(OSA.distance(rest, joined) < OSA.distance(typed, joined) for rest in bare)
