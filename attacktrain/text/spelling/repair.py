"""`SpellingRepair`: weighs each unknown word as a slip against the same word as a name or a new word."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from attacktrain.errors import UsageError
from attacktrain.text.spelling import english
from attacktrain.text.spelling.readings import LONGEST, SHORTEST, SPACE_SLIP, as_new_word, readings_of
from attacktrain.text.spelling.vocabulary import WORD, Vocabulary
from attacktrain.text.spelling.words import Words, prose_marks
from attacktrain.text.tables import word_list
from attacktrain.text.wordlists import is_negation
from attacktrain.text.words import match_case

__all__ = ["Correction", "SpellingRepair", "corrected", "original_span"]

FORMAT_VERSION = 1
_CACHED_WORDS = 1 << 15
# The prior odds of a slip against a new word: in general, and in a text that has another slip beyond doubt.
_SLIP_ODDS, _SLIP_ODDS_BESIDE_ANOTHER = 5.0, 100.0
_BEYOND_DOUBT = 30
_LEAST_CERTAINTY = 0.5
_APART = 1000.0  # The prior odds that a space is meant.
_NEW_WORDS = 0.01  # The share of words that no list has.
_RAREST_TO_JOIN = 1e-7  # The least frequency of a word that two halves are joined into.
# Counts of pairs come from other kinds of text, and so are only partly believed.
_CONTEXT_WEIGHT = 0.6
_MOST_FOREIGN_WORDS = 0.34


class Correction(NamedTuple):
    """`text[start:end]` becomes `new`."""

    start: int
    end: int
    new: str


class _Doubt(NamedTuple):
    """The best correction at one place, and the chances that decide on it."""

    correction: Correction
    chance: float
    all_slips: float
    as_it_stands: float

    def certainty(self, slip_odds: float) -> float:
        return self.chance / (self.all_slips + self.as_it_stands / slip_odds)


class SpellingRepair:
    """Mends slips in English text. It leaves every word that it knows, and an unknown one when in doubt.

    Args:
        texts: The training rows. Only words and pairs that five or more of them have are kept.
        whole_words: The words that the model's tokenizer has whole, without its marks for a word's start.

    Example:
        >>> SpellingRepair().repair("A wondreful film, and I dont regret it.")
        'A wonderful film, and I dont regret it.'
    """

    def __init__(self, texts: Iterable[str] = (), whole_words: Iterable[str] = ()) -> None:
        self.__setstate__(Vocabulary.of([texts] if isinstance(texts, str) else texts, whole_words))

    def __getstate__(self) -> Vocabulary:
        known = self._known
        return Vocabulary(known.is_english, known.size, known.words, known.pairs, known.whole_words)

    def __setstate__(self, known: Vocabulary) -> None:
        self._known = known
        self._readings = lru_cache(_CACHED_WORDS)(partial(readings_of, known=known))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SpellingRepair) and self._known == other._known

    def __hash__(self) -> int:
        return hash((self._known.size, len(self._known.words)))

    @property
    def is_active(self) -> bool:
        """False if the training rows were not English. It then changes no text."""
        return self._known.is_english

    def repair(self, text: str) -> str:
        """The text with its slips mended, and all else as it was."""
        return corrected(text, self.corrections(text))

    def corrections(self, text: str, bold: bool = False) -> list[Correction]:
        """What `repair` changes: spans of `text`, in order and not overlapping. With `bold`, names are mended too."""
        known = self._known
        if not known.is_english or known.common.issuperset(WORD.findall(text.lower())):
            return []
        words = Words(text)
        doubts: list[_Doubt] = []
        for at in [at for at, word in enumerate(words.lower) if word not in known.common]:
            found = [self._as_broken(words, at - 1), self._as_broken(words, at), self._as_slip(words, at, bold)]
            doubts += filter(None, found)
        doubts = [doubt for doubt in doubts if doubt.certainty(_SLIP_ODDS_BESIDE_ANOTHER) >= _LEAST_CERTAINTY]
        if not doubts:
            return []
        prose = prose_marks(text)
        doubts = [doubt for doubt in doubts if all(prose[doubt.correction.start : doubt.correction.end])]
        is_careless = any(doubt.chance * _SLIP_ODDS > _BEYOND_DOUBT * doubt.as_it_stands for doubt in doubts)
        odds = _SLIP_ODDS_BESIDE_ANOTHER if bold or is_careless else _SLIP_ODDS
        chosen, taken = [], bytearray(len(text))
        # Longest first, so that joining a broken word wins over mending one of its halves.
        for doubt in sorted(doubts, key=lambda doubt: (doubt.correction.start - doubt.correction.end, -doubt.chance)):
            start, end, _ = doubt.correction
            if doubt.certainty(odds) >= _LEAST_CERTAINTY and not any(taken[start:end]):
                chosen.append(doubt.correction)
                taken[start:end] = b"\1" * (end - start)
        return [] if not chosen or self._is_foreign(words, prose, taken) else sorted(chosen)

    def _as_slip(self, words: Words, at: int, bold: bool) -> _Doubt | None:
        known, word = self._known, words.lower[at]
        if not SHORTEST <= len(word) <= LONGEST or not word.isascii() or "'" in word or known.knows(word):
            return None
        # Some data sets part a contraction before its apostrophe, as in "dosn 't".
        if not (odds := words.odds_of_a_slip(at, spares_names=not bold)) or words.lower[at + 1 : at + 2] == ["t"]:
            return None
        as_it_stands, readings, barred = self._readings(word)
        if not readings:
            return None
        before, after = words.beside(at, -1), words.beside(at, 1)
        chances = [
            chance * (known.affinity(before, meant[0]) * known.affinity(meant[-1], after)) ** _CONTEXT_WEIGHT
            for meant, chance in readings
        ]
        best = readings[chances.index(max(chances))].words
        written, cut = words.written(at), len(best[0])
        new = match_case(best[0], written) if len(best) == 1 else f"{written[:cut]} {written[cut:]}"
        return _Doubt(Correction(*words.spans[at], new), max(chances), sum(chances) + barred, as_it_stands / odds)

    def _as_broken(self, words: Words, at: int) -> _Doubt | None:
        """The word at `at` and the next, as the halves of one."""
        known, halves = self._known, words.lower[at : at + 2]
        if at < 0 or len(halves) < 2 or (whole := "".join(halves)) not in known.targets or words.gap(at) != " ":
            return None
        if any(map(is_negation, halves)) or not (whole.isascii() and whole.isalpha()) or known.has_pair(*halves):
            return None
        # Two words that are both in a dictionary stay apart, unless one is a mere scrap.
        if all(known.knows(half) and (len(half) > 3 or half in known.common) for half in halves):
            return None
        is_word = len(whole) > SHORTEST + 1 and known.frequency(whole) >= _RAREST_TO_JOIN
        if not is_word or not words.written(at + 1).islower():
            return None
        apart = _APART
        for half in halves:
            apart *= known.frequency(half) if known.knows(half) else _NEW_WORDS * as_new_word(half, known)
        chance = known.frequency(whole) * SPACE_SLIP
        joined = Correction(words.spans[at][0], words.spans[at + 1][1], words.written(at) + words.written(at + 1))
        return _Doubt(joined, chance, chance, apart)

    def _is_foreign(self, words: Words, prose: bytearray, mended: bytearray) -> bool:
        """Whether too many of the other words are not English. Those with capitals may be names, and do not count."""
        known, foreign, general = self._known, word_list("foreign"), english.frequencies()
        counted = strange = 0
        for at, (word, (start, _)) in enumerate(zip(words.lower, words.spans)):
            if prose[start] and word.isalpha() and (word in foreign or not words.written(at)[0].isupper()):
                is_english = word in known.common or word in general or word in word_list("informal")
                counted += 1
                strange += not mended[start] and (word in foreign or not is_english)
        return strange > _MOST_FOREIGN_WORDS * counted

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for JSON."""
        known = self._known
        counts = {"size": known.size, "words": dict(known.words), "pairs": dict(known.pairs)}
        whole_words = " ".join(sorted(known.whole_words))
        return {"version": FORMAT_VERSION, "is_english": known.is_english, **counts, "whole_words": whole_words}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> SpellingRepair:
        """The repair that `to_dict` described."""
        try:
            if stored["version"] > FORMAT_VERSION:
                raise UsageError(
                    f"This spelling repair has format version {stored['version']}, and this attacktrain reads up to "
                    f"version {FORMAT_VERSION}. Upgrade attacktrain."
                )
            words, pairs = ({key: int(rows) for key, rows in stored[name].items()} for name in ("words", "pairs"))
            whole_words = frozenset(stored["whole_words"].split())
            known = Vocabulary(bool(stored["is_english"]), int(stored["size"]), words, pairs, whole_words)
            if min([*words.values(), *pairs.values()], default=1) < 1 or known.size < 0:
                raise ValueError("a count is below 1")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            if isinstance(error, UsageError):
                raise
            raise UsageError(f"This spelling repair is damaged ({error!r}). Copy the model again.") from None
        repair = cls.__new__(cls)
        repair.__setstate__(known)
        return repair

    def save(self, path: str | Path) -> None:
        """Writes `to_dict` as a JSON file."""
        Path(path).write_text(json.dumps(self.to_dict()), encoding="utf-8")

    @classmethod
    def load(cls, path: str | Path) -> SpellingRepair:
        """Reads what `save` wrote."""
        try:
            stored = json.loads(Path(path).read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read the spelling repair in {path}: {error}.") from None
        return cls.from_dict(stored)


def corrected(text: str, corrections: Sequence[Correction]) -> str:
    """The text with these corrections made."""
    pieces, done = list[str](), 0
    for start, end, new in corrections:
        pieces += (text[done:start], new)
        done = end
    return "".join([*pieces, text[done:]])


def original_span(corrections: Sequence[Correction], start: int, end: int) -> tuple[int, int]:
    """Where a span of the repaired text lies in the original. One that cuts a correction gets the whole of it."""
    first, last, shift = start, end, 0
    for old_start, old_end, new in corrections:
        new_start = old_start + shift
        shift += len(new) - (old_end - old_start)
        new_end = old_end + shift
        if start >= new_start:
            first = start - shift if start >= new_end else old_start
        if end > new_start:
            last = end - shift if end >= new_end else old_end
    return first, last
