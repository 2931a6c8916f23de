"""Other words, where they do not bear on the label."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import regex

from attacktrain.attacks.constraints import KeepPhrases
from attacktrain.attacks.surroundings import around
from attacktrain.attacks.transformations.everyday.base import EverydayEdit, drawn, table_lines
from attacktrain.attacks.transformations.fitting import FittingSwap
from attacktrain.text import Text, match_case
from attacktrain.text.grammar import tag
from attacktrain.text.wordlists import load_stopwords

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

# A score, a price, a share, a code, a part of a longer number, or a character reference.
_MEANINGFUL_BEFORE = regex.compile(r"(?:[\p{Sc}#/:=+\-–]|\d[.,]|(?i:out of|rated|error|code|status|version)) ?$")
_MEANINGFUL_AFTER = regex.compile(r" ?(?:[\p{Sc}%/:°;\-–]|[.,]\d|(?i:out of|of \d|stars?|points?|per ?cent))")
_LEAST_NUMBER, _YEARS = 20, range(1800, 2100)
_REACH = 12


@dataclass(frozen=True)
class Swaps(EverydayEdit):
    """The word swaps of the recipe `faithful`.

    Args:
        swap: Proposes them.
    """

    kind = "swap"
    english_only = True
    swap: FittingSwap

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        if not self.applies(probe):
            return []
        words = [slot for slot in KeepPhrases().editable(text, slots) if text.original.words[slot]]
        return await self.swap.propose(text, words, probe)


@cache
def _given_names() -> dict[str, list[str]]:
    lists = (line.split()[1:] for line in table_lines("names") if line.startswith(("women:", "men:")))
    return {name.lower(): names for names in lists for name in names}


def _is_verb(word: str) -> bool:
    return tag([word])[0] == "VERB" and (word.endswith(("s", "ed")) or word in ("met", "told", "said", "saw", "got"))


class OtherNames(EverydayEdit):
    """Another given name, for one that stands once and alone. A full name, a place or a people may be the point."""

    kind = "name"
    english_only = changes_content = True

    def variants(self, original: Text, slot: int, salt: int) -> Iterable[str]:
        word = original.words[slot]
        if word.lower() not in _given_names() or original.fields[0].lower().count(word.lower()) > 1:
            return []
        # Beside anything but a function word or a verb, it may be half of a longer name.
        before, after = around(original, slot, slot, 1, 1)
        neighbours = regex.findall(r"\w+(?= $)", before.lower()) + regex.findall(r"^ (\w+)", after.lower())
        if word.isupper() or not all(other in load_stopwords() or _is_verb(other) for other in neighbours):
            return []
        return [match_case(name.lower(), word) for name in drawn(_given_names()[word.lower()], 2, salt)]


class OtherNumbers(EverydayEdit):
    """A whole number from 20 up, a twentieth larger or smaller, or the year before or after; in any script."""

    kind = "number"
    changes_content = True

    def variants(self, original: Text, slot: int, salt: int) -> Iterable[str]:
        word, (start, end), string = original.words[slot], original.spans[slot], original.fields[0]
        if not regex.fullmatch(r"[1-9][0-9]{1,8}", word) or int(word) < _LEAST_NUMBER or string.count(word) > 1:
            return []
        if _MEANINGFUL_BEFORE.search(string[max(0, start - _REACH) : start]) or _MEANINGFUL_AFTER.match(string, end):
            return []
        number = int(word)
        step = 1 if number in _YEARS else number // _LEAST_NUMBER
        return [str(number - step), str(number + step)]


@dataclass(frozen=True)
class Asides(EverydayEdit):
    """A sentence that says nothing of the matter, before or after the text. It needs margins to write in.

    Args:
        count: How many are offered on each side.
    """

    kind = "aside"
    english_only = changes_content = True
    count: int = 3

    def variants(self, original: Text, slot: int, salt: int) -> Iterable[str]:
        string = original.fields[0]
        if original.words[slot] or not any(map(str.isalpha, string)):
            return []
        asides = drawn(table_lines("asides"), self.count, salt)
        if string.islower():
            asides = [aside.lower() for aside in asides]
        if slot == 0:
            return [f"{aside} " for aside in asides]
        full_stop = "." if string[-1].isalnum() else ""
        return [f"{full_stop} {aside}" for aside in asides]
