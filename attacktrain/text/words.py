"""Finding words, and carrying a word's case over to its replacement."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import regex

__all__ = ["Splitter", "match_case", "split_all_words", "split_words"]

Splitter = Callable[[str], Sequence[tuple[int, int]]]
"""Maps a string to the (start, end) of each word, in order and not overlapping."""

# Scripts written without spaces get one word for each character. `regex` counts combining marks as word characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
_RUN = rf"[\w--{_UNSPACED}]+"
_WORD = rf"{_UNSPACED}\p{{M}}*|(?!\p{{M}}|\u200d){_RUN}(?:['’\-*@]+{_RUN})*"

_REST_OF_URL = r"[^\s<>\"\p{Han}\p{Hiragana}\p{Katakana}。，、]*+"
_ATTRIBUTE = r"""\s++[\w:\-]++=(?:"[^"<>]*+"|'[^'<>]*+'|[^\s"'<>]++)"""
# Each starts only where a run of its own characters does, which keeps the search linear.
_NOT_PROSE = (
    rf"(?<![A-Za-z0-9])(?:[A-Za-z]{{2,12}}://|(?i:www)\.(?=\w)){_REST_OF_URL}",
    r"(?<![A-Za-z0-9_.+\-])[A-Za-z0-9_.+\-]++@(?:[A-Za-z0-9\-]++\.){1,8}[A-Za-z]{2,}+",  # an address
    rf"(?<![A-Za-z0-9.\-])(?:[A-Za-z0-9\-]++\.){{1,8}}"
    rf"(?:(?:com|org|net|edu|gov|io)\b|[a-z]{{2}}(?=/\w))(?:/{_REST_OF_URL})?",
    r"(?<![\w@])@[A-Za-z0-9_]++",  # a handle
    rf"</?[A-Za-z][\w:\-]*+(?:{_ATTRIBUTE}(?:{_ATTRIBUTE}|\s++[\w\-]++)*+)?\s*+/?>",  # a tag
    r"&lt;/?[A-Za-z][A-Za-z0-9]*+ ?/?&gt;|<\|\w++\|>",  # an escaped tag, or a model's special token
    r"&(?:amp;)*(?:[A-Za-z][A-Za-z0-9]{1,30}|#x[0-9A-Fa-f]++);|#[0-9]++;",  # an entity
)
_ALL_WORDS = regex.compile(_WORD, regex.VERSION1)
_PROSE_WORDS = regex.compile(rf"(?:{'|'.join(_NOT_PROSE)})(*SKIP)(*FAIL)|{_WORD}", regex.VERSION1)
_WORDS_AND_MARKS = regex.compile(rf"{_PROSE_WORDS.pattern}|(?=\S)\X", regex.VERSION1)
_ASCII_WORDS = re.compile(r"\w+(?:['\-*@]+\w+)*", re.ASCII)  # The same words, found sooner.
_MAY_NOT_BE_PROSE = re.compile(r"[<@&#]|://|\.\w")


def split_all_words(string: str) -> list[tuple[int, int]]:
    """Runs of word characters, with apostrophes, hyphens, `*` and `@` allowed inside but not at the ends.

    Args:
        string: Any text.

    Returns:
        The (start, end) of each word.
    """
    return [match.span() for match in (_ASCII_WORDS if string.isascii() else _ALL_WORDS).finditer(string)]


def split_words(string: str) -> list[tuple[int, int]]:
    """The words of prose: those of `split_all_words` that are in no URL, address, handle, tag or entity.

    Args:
        string: Any text.

    Returns:
        The (start, end) of each word.
    """
    if not _MAY_NOT_BE_PROSE.search(string):
        return split_all_words(string)
    return [match.span() for match in _PROSE_WORDS.finditer(string)]


def split_words_and_marks(string: str) -> list[tuple[int, int]]:
    """The words of `split_words`, and each punctuation mark or symbol between them."""
    return [match.span() for match in _WORDS_AND_MARKS.finditer(string)]


@dataclass(frozen=True)
class WithMargins:
    """A splitter that also gives each field two margins: empty slots at its very start and end, to add text in."""

    words: Splitter = split_words

    def __call__(self, string: str) -> list[tuple[int, int]]:
        return [(0, 0), *self.words(string), (len(string), len(string))]


def match_case(replacement: str, word: str) -> str:
    """Carries a word's capitals over to its replacement.

    Args:
        replacement: The new word.
        word: The word that it replaces.

    Returns:
        The replacement, capitalised as the word is.
    """
    if word.islower():
        return replacement
    if word.isupper() and len(word) > 1:
        return replacement.upper()
    if word[:1].isupper():
        return replacement[:1].upper() + replacement[1:]
    return replacement
