"""The words and pairs that repair knows: English's, the tokenizer's, and those that many training rows have."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from attacktrain.text.spelling import english
from attacktrain.text.tables import word_list
from attacktrain.text.wordlists import is_negation, looks_english

__all__: list[str] = []

MIN_ROWS = 5
"""A word or pair that fewer distinct rows have may be somebody's name or secret, and is not kept."""
WORD = re.compile(r"[^\W_]+(?:['’@][^\W_]+)*")
# More rows would cost memory, and add only rarer words.
_MOST_ROWS, _MOST_WORDS = 200_000, 3_000_000
_ROWS_FOR_THE_LANGUAGE = 200
_FIELD_SHARE = 0.5
# So many words of a field count for as much as all that is known of English.
_WORDS_FOR_A_FIELD = 20_000
_COMMON = 1e-6
_UNLISTED = 3e-8
_UNSEEN_PAIR = 0.5


@dataclass(frozen=True)
class Vocabulary:
    """Plain data, and what follows from it."""

    is_english: bool
    size: int
    """The words of the training rows, each counted once a row."""
    words: Mapping[str, int]
    """With the number of rows that have each."""
    pairs: Mapping[str, int]
    whole_words: frozenset[str]
    """Those of the tokenizer."""

    @classmethod
    def of(cls, texts: Iterable[str], whole_words: Iterable[str]) -> Vocabulary:
        words, pairs, size = Counter[str](), Counter[str](), 0
        rows = set[int]()
        sample: list[str] = []
        for text in islice(texts, _MOST_ROWS):
            found = [word for word in WORD.findall(text.lower()) if word.isalnum()]
            # Copies of a row count once, even if their numbers or punctuation differ.
            if (key := hash(tuple(filter(str.isalpha, found)))) in rows:
                continue
            rows.add(key)
            if len(sample) < _ROWS_FOR_THE_LANGUAGE:
                sample.append(text)
            distinct = set(found)
            words.update(distinct)
            pairs.update({f"{a} {b}" for a, b in pairwise(found) if a.isalpha() and b.isalpha()})
            size += len(distinct)
            if size > _MOST_WORDS:
                break
        if not looks_english(sample):
            return cls(False, 0, {}, {}, frozenset())

        def frequent(counts: Counter[str]) -> dict[str, int]:
            return dict(sorted((key, count) for key, count in counts.items() if count >= MIN_ROWS and _is_kept(key)))

        whole = {word.lower() for word in whole_words if word.isascii() and word.isalpha()}
        whole -= english.frequencies().keys()
        return cls(True, size, frequent(words), frequent(pairs), frozenset(whole))

    @cached_property
    def _field_share(self) -> float:
        return _FIELD_SHARE * self.size / (self.size + _WORDS_FOR_A_FIELD)

    @cached_property
    def targets(self) -> set[str]:
        """The words that a slip may be mended to."""
        return {*english.frequencies(), *self.words, *self.whole_words}

    @cached_property
    def common(self) -> frozenset[str]:
        """Those that are surely meant as they stand, and are no part of a broken word."""
        common = {word for word, share in english.frequencies().items() if share >= _COMMON and len(word) > 3}
        return frozenset(common.union(self.words, word_list("stopwords")))

    @cached_property
    def long_targets(self) -> dict[tuple[str, int], list[str]]:
        """The common ones, by first letter and length."""
        groups: dict[tuple[str, int], list[str]] = {}
        for word in sorted(filter(str.isalpha, self.common)):
            groups.setdefault((word[0], len(word)), []).append(word)
        return groups

    def knows(self, word: str) -> bool:
        return word in self.targets or word in english.other_words() or is_negation(word)

    def frequency(self, word: str) -> float:
        """A word's share of running text."""
        general, share = english.frequencies().get(word, _UNLISTED), self._field_share
        return (1 - share) * general + share * self.words.get(word, 0) / max(1, self.size)

    def has_pair(self, first: str, second: str) -> bool:
        return (pair := f"{first} {second}") in self.pairs or pair in english.pair_frequencies()

    def affinity(self, first: str, second: str) -> float:
        """How much more often the second word follows the first than by chance."""
        general, pair = english.frequencies(), f"{first} {second}"
        if pair in self.pairs and first in self.words and second in self.words:
            return self.pairs[pair] * self.size / (self.words[first] * self.words[second])
        if first not in general or second not in general:
            return 1.0
        by_chance = general[first] * general[second]
        if seen := english.pair_frequencies().get(pair):
            return seen / by_chance
        return min(_UNSEEN_PAIR, english.rarest_pair() / by_chance)


def _is_kept(words: str) -> bool:
    """A number, or a word in another script, is never changed and so need not be kept."""
    return words.isascii() and words[0].isalpha() and words[-1].isalpha()
