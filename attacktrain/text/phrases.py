"""English words that belong together: names, titles, fixed phrases, and a word with its indefinite article."""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import lru_cache

from attacktrain.text.grammar import parts_of_speech
from attacktrain.text.tables import shipped_table
from attacktrain.text.words import split_words

__all__ = ["article_for", "fixed_spans", "split_with_articles", "without_article"]

_ARTICLE = re.compile(r"an? (?=\S)", re.IGNORECASE)
_VOWEL_SOUND = re.compile(r"hono|honest|hour|heir|[aio](?!nc?e\b)|e(?!u|w)|u(?![bfklrst][aeiou]|ni(?![mnd])|nanim)")
_QUOTED = re.compile(r"\"[^\"]*\"|“[^”]*”")
_SENTENCE_END = re.compile(r"[.!?:\n]|\s[-–—]+\s")
_HONORIFICS = frozenset(["mr", "mrs", "ms", "dr", "sir", "prof", "st", "sen", "gov"])
_LONGEST_TITLE = 6
_LONGEST_PHRASE = 5


def article_for(word: str) -> str:
    """The article, "a" or "an", by the sound that the word begins with."""
    return "an" if _VOWEL_SOUND.match(word.lower()) else "a"


def without_article(word: str) -> tuple[str, str]:
    """Splits "an old" into "an " and "old". A word alone has an empty article."""
    end = match.end() if (match := _ARTICLE.match(word)) else 0
    return word[:end], word[end:]


def split_with_articles(string: str) -> list[tuple[int, int]]:
    """`split_words`, with "a" or "an" joined to the next word, so that one edit can change both."""
    spans: list[tuple[int, int]] = []
    for start, end in split_words(string):
        if spans and string[spans[-1][0] : start].lower() in ("a ", "an "):
            start = spans.pop()[0]
        spans.append((start, end))
    return spans


@lru_cache(maxsize=1 << 15)
def _continuations(word: str) -> frozenset[str]:
    return frozenset(shipped_table("phrases").rows.get(word, "").split())


@lru_cache(maxsize=4096)
def fixed_spans(string: str) -> frozenset[tuple[int, int]]:
    """The (start, end) of each word that is part of a name, a quoted title or a fixed phrase, in any case."""
    spans = split_words(string)
    words = [string[start:end] for start, end in spans]
    lower = [word.lower().replace("’", "'") for word in words]
    gaps = [string[before[1] : span[0]] for before, span in zip([(0, 0), *spans], spans)]
    given_names, fixed = shipped_table("given-names").rows, set[int]()
    for at, word in enumerate(lower):
        for end in range(at + 2, min(len(words), at + _LONGEST_PHRASE) + 1):
            if gaps[end - 1] != " ":
                break
            if "_".join(lower[at + 1 : end]) in _continuations(word):
                fixed.update(range(at, end))
        has_next = at + 1 < len(words) and gaps[at + 1] == " "
        opens_sentence = at == 0 or _SENTENCE_END.search(gaps[at])
        capitalised = words[at].istitle() and (not opens_sentence or (has_next and words[at + 1].istitle()))
        if capitalised or (words[at].isupper() and not string.isupper()):
            fixed.add(at)
        # Without capitals, a name shows by a half that is no ordinary word: "oliver stone", "bill paxton".
        if has_next and word in given_names and not (parts_of_speech(word) and parts_of_speech(lower[at + 1])):
            fixed.update((at, at + 1))
        if word in _HONORIFICS and at + 1 < len(words):
            fixed.add(at + 1)
    for quoted in _QUOTED.finditer(string):
        inside = range(bisect_left(spans, (quoted.start(), 0)), bisect_left(spans, (quoted.end(), 0)))
        if len(inside) <= _LONGEST_TITLE:
            fixed.update(inside)
    return frozenset(spans[at] for at in fixed)
