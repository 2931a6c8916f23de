"""Constraints on which words may be edited, and how many."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

import regex

from attacktrain.attacks.parts import Constraint
from attacktrain.errors import UsageError
from attacktrain.text import Candidates, Text
from attacktrain.text.wordlists import load_stopwords

if TYPE_CHECKING:
    from attacktrain.models.victims.victims import Victim


class EditOnce(Constraint):
    """A word that has been edited is left alone."""

    per_edit = True

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        changed = set(text.changed) if len(slots) > 1 else text.changed
        return [slot for slot in slots if slot not in changed]


@dataclass(frozen=True)
class Stopwords(Constraint):
    """These lower-case words are left alone, however the text capitalises them.

    Args:
        words: By default the built-in English list.
    """

    per_edit = True
    words: frozenset[str] = field(default_factory=load_stopwords)

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        words = text.words
        return [slot for slot in slots if words[slot].lower() not in self.words]


@dataclass(frozen=True)
class FreezeFields(Constraint):
    """Fields, by name or position, that stay as they are. One that the data lacks is an error if `required`.

    Args:
        fields: Names, or positions from 0.
        required: If False, a missing field is ignored.
    """

    per_edit = True
    fields: tuple[str | int, ...]
    required: bool = True

    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        if not self.required:
            return
        for name in self.fields:
            if not any(_names_field(name, index, known) for index, known in enumerate(field_names)):
                raise UsageError(f"There is no field {name!r} to protect. The fields are: {', '.join(field_names)}.")

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        frozen = {i for i, known in enumerate(text.names) if any(_names_field(name, i, known) for name in self.fields)}
        if not frozen or (len(text.names) == 1 and not self.required):
            return slots
        return [slot for slot in slots if text.field_of(slot) not in frozen]


def _names_field(name: str | int, index: int, known: str) -> bool:
    return str(name).casefold() in (str(index), known.casefold())


class Protect(Constraint):
    """Words or phrases (in any case) and regular expressions. A word that a match touches is left alone.

    Args:
        words: Matched as whole words.
        patterns: In the syntax of the `regex` library.
    """

    per_edit = True

    def __init__(self, words: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self.words = (words,) if isinstance(words, str) else tuple(words)
        self.patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns)
        # Scripts without spaces have no word boundary to look for.
        edge = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]"
        phrases = [rf"(?V1i)(?<!{edge}){regex.escape(word)}(?!{edge})" for word in self.words if word]
        try:
            self._compiled = [regex.compile(pattern) for pattern in (*phrases, *self.patterns)]
        except regex.error as error:
            raise UsageError(f"The pattern {error.pattern!r} is not a valid regular expression: {error}.") from None

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        protected = _touched_slots(text.original, tuple(self._compiled))
        return [slot for slot in slots if slot not in protected]


@lru_cache(maxsize=4096)
def _touched_slots(original: Text, patterns: tuple[regex.Pattern[str], ...]) -> frozenset[int]:
    return frozenset(
        slot
        for index, string in enumerate(original.fields)
        for pattern in patterns
        for match in pattern.finditer(string)
        for slot in original.slots_of(index)
        if original.spans[slot][0] < match.end() and match.start() < original.spans[slot][1]
    )


@dataclass(frozen=True)
class MaxWordsChanged(Constraint):
    """At most `max_count` edited words, and at most `max_fraction` of the original's, but never fewer than `at_least`.

    An insertion or a deletion counts as one. The papers round the fraction up.

    Args:
        max_count: None for no limit.
        max_fraction: None for no limit.
        at_least: The least that the fraction allows.
        round_up: If False, the fraction is rounded down.
    """

    max_count: int | None = None
    max_fraction: float | None = None
    at_least: int = 1
    round_up: bool = True

    def cap(self, num_words: int) -> int:
        cap = num_words if self.max_count is None else self.max_count
        if self.max_fraction is not None:
            share = round(self.max_fraction * num_words, 9)  # 0.2 * 15 is not quite 3.
            cap = min(cap, max(self.at_least, math.ceil(share) if self.round_up else math.floor(share)))
        return cap

    def edit_budget(self, original: Text) -> tuple[float, float]:
        return self.cap(len(original.words)), math.inf

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        if len(text.changed) < self.cap(len(text.words)):
            return slots
        return [slot for slot in slots if slot in text.changed]

    def filter(self, candidates: list[Text]) -> list[Text]:
        cap = self.cap(len(candidates[0].original.words))
        return [candidate for candidate in candidates if len(candidate.changed) <= cap]

    def allows_candidates(self, candidates: Candidates) -> Iterable[bool]:
        words, changed = candidates.parent.original.words, set(candidates.parent.changed)
        room = self.cap(len(words)) - len(changed)
        return [
            (new != words[slot]) - (slot in changed) <= room for slot, new in zip(candidates.slots, candidates.words)
        ]
