"""Edits that should never change a label: other names, other numbers, and contractions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Transformation, WordSwap
from attacktrain.attacks.surroundings import adjoining, around
from attacktrain.text import Text, match_case

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


@cache
def _shipped_names() -> list[list[str]]:
    lines = (Path(__file__).with_name("tables") / "names.txt").read_text(encoding="utf-8").splitlines()
    return [line.split()[1:] for line in lines if not line.startswith("#")]


def _draw(choices: Sequence[str], count: int, rng: np.random.Generator) -> list[str]:
    return [choices[i] for i in rng.choice(len(choices), min(count, len(choices)), replace=False)]


class ChangeName(Transformation):
    """Replaces a listed name of a person, place or nationality, at each mention, with `count` others of its kind.

    `kinds` takes your own lists of one-word names, in place of the shipped ones.

    Args:
        count: Proposals for each name.
        kinds: Lists of names that may replace one another.
    """

    def __init__(self, count: int = 3, kinds: Iterable[Iterable[str]] | None = None) -> None:
        self.count = count
        lists = [list(kind) for kind in (_shipped_names() if kinds is None else kinds)]
        self.names = frozenset(f"{number}:{name}" for number, kind in enumerate(lists) for name in kind)
        self._kind_of = {name.lower(): kind for kind in lists for name in kind}

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        words, proposed = text.words, []
        for name in dict.fromkeys(_name_and_ending(words[slot])[0].lower() for slot in slots):
            if others := [other for other in self._kind_of.get(name, ()) if other.lower() != name]:
                mentions = [at for at in probe.editable(text) if _name_and_ending(words[at])[0].lower() == name]
                drawn = _draw(others, self.count, probe.rng)
                proposed += [text.edit({at: _renamed(words[at], other) for at in mentions}) for other in drawn]
        return proposed


def _name_and_ending(word: str) -> list[str]:
    return re.split(r"(?=['’][sS]$)|$", word, maxsplit=1)


def _renamed(word: str, other: str) -> str:
    name, possessive = _name_and_ending(word)
    return (other.lower() if name.islower() else match_case(other, name)) + possessive


# "One" is mostly a pronoun, and a swap to or from it would need the noun's number changed too.
_NUMBER_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_YEARS = range(1800, 2100)


class ChangeNumber(WordSwap):
    """Replaces a whole number from 2 up with `count` others of at most twice its size, and a year with nearby years.

    Args:
        count: Proposals for each number.
    """

    def __init__(self, count: int = 3) -> None:
        self.count = count

    def replacements(self, word: str, rng: np.random.Generator) -> Iterable[str]:
        if word.lower() in _NUMBER_WORDS:
            nearby = _NUMBER_WORDS[: 2 * _NUMBER_WORDS.index(word.lower()) + 3]
            others = [other for other in nearby if other != word.lower()]
            return [match_case(other, word) for other in _draw(others, self.count, rng)]
        if word == "1" or not re.fullmatch(r"[1-9][0-9]{0,14}", word):
            return []
        number = int(word)
        low, high = (number - 10, number + 10) if number in _YEARS else (2, 2 * number)
        drawn = low + rng.choice(high - low, min(self.count, high - low), replace=False)
        return [str(other + 1 if other >= number else other) for other in drawn.tolist()]

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        # Scraped text is full of character references such as "&#39;".
        numbers = [slot for slot in slots if not around(text, slot, slot, 1, 0)[0].endswith("#")]
        return await super().propose(text, numbers, probe)


def _contractions() -> dict[str, str]:
    negated = "are could did do does had has have is must should was were would"
    short = {f"{verb} not": f"{verb}n't" for verb in negated.split()} | {"will not": "won't", "i am": "i'm"}
    short |= {f"{subject} is": f"{subject}'s" for subject in ("he", "she", "it", "that", "there", "what", "who")}
    short |= {f"{subject} are": f"{subject}'re" for subject in ("we", "you", "they")}
    return short | {f"{subject} will": f"{subject}'ll" for subject in ("i", "we", "you", "they", "he", "she", "it")}


CONTRACTED = _contractions()
EXPANDED = {short: long for long, short in CONTRACTED.items()} | {"can't": "cannot"}
EXPANDED |= {f"{subject}'ve": f"{subject} have" for subject in ("i", "we", "you", "they")}


class Contractions(Transformation):
    """Expands an English contraction, or forms one."""

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        return [proposal for slot in slots for proposal in self._at(text, slot, probe)]

    def _at(self, text: Text, slot: int, probe: Probe) -> Iterator[Text]:
        word = text.words[slot]
        plain = word.lower().replace("’", "'")
        following = text.words[slot + 1].lower() if adjoining(text, slot) else ""
        if plain in EXPANDED:
            means_has = plain.endswith("'s") and following in ("been", "got", "had")
            long = EXPANDED[plain].replace(" is", " has") if means_has else EXPANDED[plain]
            # "Isn't it good?" has no expansion that keeps its order.
            if not (plain.endswith("n't") and "?" in around(text, slot, slot, 0, 30)[1].partition(".")[0]):
                yield text.replace(slot, match_case(long, word))
        elif plain == "cannot":
            yield text.replace(slot, match_case("can't", word))
        elif f"{plain} {following}" in CONTRACTED and probe.editable(text, [slot + 1]):
            # "That is how it is" cannot end in "it's".
            ends_clause = following != "not" and not adjoining(text, slot + 1)
            if not ends_clause:
                yield text.edit({slot: match_case(CONTRACTED[f"{plain} {following}"], word), slot + 1: ""}, "merge")
