"""Finding words, and carrying a word's case over to its replacement."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import regex

__all__ = ["Splitter", "match_case", "split_words"]

Splitter = Callable[[str], Sequence[tuple[int, int]]]
"""Maps a string to the (start, end) of each word, in order and not overlapping."""

# Scripts written without spaces get one word for each character. `regex` counts combining marks as word characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
_RUN = rf"[\w--{_UNSPACED}]+"
_WORD = regex.compile(rf"{_UNSPACED}\p{{M}}*|(?!\p{{M}}|\u200d){_RUN}(?:['’\-*@]+{_RUN})*", regex.VERSION1)


def split_words(string: str) -> list[tuple[int, int]]:
    """Runs of word characters, with apostrophes, hyphens, `*` and `@` allowed inside but not at the ends."""
    return [match.span() for match in _WORD.finditer(string)]


def match_case(replacement: str, word: str) -> str:
    if word.islower():
        return replacement
    if word.isupper() and len(word) > 1:
        return replacement.upper()
    if word[:1].isupper():
        return replacement[:1].upper() + replacement[1:]
    return replacement
