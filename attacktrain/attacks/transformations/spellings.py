"""Styles of disguised spelling. Each draws its particulars once, and gives a function that writes words in them."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from string import punctuation
from typing import TypeVar

import numpy as np

from attacktrain.attacks.transformations.characters import DeleteCharacter, KeyboardTypo, SwapCharacters, graphemes
from attacktrain.text import lookalikes

T = TypeVar("T")
Writer = Callable[[str], str]
_LEET = {"a": "4@", "b": "86", "c": "(<", "e": "3", "g": "96", "i": "1!", "l": "1|", "o": "0", "s": "5$", "t": "7+"}
_SLIPS = SwapCharacters(inner=True), DeleteCharacter(inner=True), KeyboardTypo(inner=True)
_SHORTEST_TO_MISSPELL = 4
_VOWELS = frozenset("aeiouаеиоуыэюяαεηιουω")
_COMBINING_MARKS = [chr(point) for point in range(0x300, 0x34F)]


def _pick(options: Sequence[T], rng: np.random.Generator) -> T:
    return options[int(rng.random() * len(options))]


@cache
def _separators() -> list[Sequence[str]]:
    """By Unicode category, in groups that are drawn equally often. Direction controls would reorder the letters."""
    common = [chr(point) for point in (*range(0xA0, 0x100), *range(0x2000, 0x2800), *range(0x3000, 0x3020), 0xFEFF)]

    def of(*categories: str) -> list[str]:
        return [c for c in common if unicodedata.category(c).startswith(categories)]

    invisible = [c for c in of("Cf") if unicodedata.bidirectional(c) == "BN"]
    return [" ", [*of("Zs"), "\t", "\n"], ".-_*,/", punctuation, of("P"), of("S"), invisible]


def _parted(rng: np.random.Generator) -> Writer:
    group = _pick(_separators(), rng)
    options = group if rng.random() < 0.4 else [_pick(group, rng)]
    step, trails = _pick((1, 1, 1, 2, 2, 3), rng), rng.random() < 0.25

    def write(word: str) -> str:
        letters = graphemes(word)
        pieces = ["".join(letters[at : at + step]) + _pick(options, rng) for at in range(0, len(letters), step)]
        parted = "".join(pieces)
        return parted if trails else parted[:-1]

    return write


def _split(rng: np.random.Generator) -> Writer:
    def write(word: str) -> str:
        letters = graphemes(word)
        cuts = {1 + int(rng.random() * (len(letters) - 1)) for _ in range(1 + len(letters) // 8)}
        return "".join(f" {letter}" if at in cuts else letter for at, letter in enumerate(letters))

    return write


def _substituting(options: Mapping[str, str], rng: np.random.Generator) -> Writer:
    """Replaces some or all of the letters that have options, and at least one."""
    share = _pick((0.3, 0.6, 1.0), rng)

    def write(word: str) -> str:
        places = [at for at, letter in enumerate(word) if letter in options]
        chosen = [at for at in places if rng.random() < share]
        if places and not chosen:
            chosen = [_pick(places, rng)]
        return "".join(_pick(options[letter], rng) if at in chosen else letter for at, letter in enumerate(word))

    return write


@cache
def _look_alikes() -> list[dict[str, str]]:
    """The Cyrillic and Greek ones that every font has; and all that are written from left to right."""
    every = lookalikes.confusables() | lookalikes.small_cyrillic()
    every = {c: letter for c, letter in every.items() if unicodedata.bidirectional(c) in ("L", "ON")}
    common = {c: every[c] for c in every if "\u0370" <= c < "\u0530"}
    in_latin = {c: letter for c, letter in common.items() if c in lookalikes.confusables()}  # For Russian and Greek.
    return [lookalikes.by_letter(table) | in_latin for table in (common, every)]


@cache
def _ornate() -> dict[str, str]:
    return lookalikes.by_letter(lookalikes.ornate_letters())


def _styled(rng: np.random.Generator) -> Writer:
    alphabet = _pick(lookalikes.styled_alphabets(), rng)
    return lambda word: "".join(alphabet.get(letter, letter) for letter in word)


def _full_width(rng: np.random.Generator) -> Writer:
    return lambda word: "".join(chr(ord(c) + ord("！") - ord("!")) if "!" <= c <= "~" else c for c in word)


def _decorated(rng: np.random.Generator) -> Writer:
    """Accented and barred letters, or marks stacked on each letter."""
    if rng.random() < 0.6:
        return _substituting(_ornate(), rng)
    height = _pick((1, 1, 2, 4), rng)
    return lambda word: "".join(c + "".join(_pick(_COMBINING_MARKS, rng) for _ in range(height)) for c in word)


def _leet(rng: np.random.Generator) -> Writer:
    return _substituting(_LEET | {letter.upper(): signs for letter, signs in _LEET.items()}, rng)


def _case(rng: np.random.Generator) -> Writer:
    def mixed(word: str) -> str:
        return "".join(letter.upper() if rng.random() < 0.5 else letter.lower() for letter in word)

    writers: list[Writer] = [str.upper, str.lower, str.swapcase, mixed]
    return _pick(writers, rng)


def _typos(rng: np.random.Generator) -> Writer:
    """One slip inside a word: two letters swapped, or one left out, mistyped or doubled."""

    def write(word: str) -> str:
        if len(letters := graphemes(word)) < _SHORTEST_TO_MISSPELL:
            return word
        if (slip := _pick((*_SLIPS, None), rng)) is not None:
            return next(iter(slip.replacements(word, rng)), word)
        at = _pick(range(1, len(letters) - 1), rng)
        return "".join([*letters[: at + 1], *letters[at:]])

    return write


def _repeated(rng: np.random.Generator) -> Writer:
    """One letter several times, usually a vowel; or every letter twice."""
    times, doubles_all = _pick((2, 3, 3, 4, 7), rng), rng.random() < 0.15

    def write(word: str) -> str:
        letters = graphemes(word)
        at = _pick(_vowels_in(letters) * 3 + list(range(len(letters))), rng)
        if doubles_all:
            return "".join(letter * 2 for letter in letters)
        return "".join(letter * times if place == at else letter for place, letter in enumerate(letters))

    return write


def _vowels_in(letters: Sequence[str]) -> list[int]:
    return [at for at, letter in enumerate(letters) if letter.lower() in _VOWELS]


def _hiding(sign: str, rng: np.random.Generator) -> Writer:
    """Puts the sign for an inner letter, or for every inner vowel. The first and the last keep the word readable."""
    every_vowel = rng.random() < 0.4

    def write(word: str) -> str:
        if len(letters := graphemes(word)) < _SHORTEST_TO_MISSPELL:
            return word
        inner = range(1, len(letters) - 1)
        vowels = [at for at in _vowels_in(letters) if at in inner]
        hidden = vowels if every_vowel and vowels else [_pick([*vowels, *inner], rng)]
        return "".join(sign if at in hidden else letter for at, letter in enumerate(letters))

    return write


def _grouped(rng: np.random.Generator) -> Writer:
    size = _pick((2, 2, 3), rng)

    def write(word: str) -> str:
        letters = graphemes(word)
        return " ".join("".join(letters[at : at + size]) for at in range(0, len(letters), size))

    return write


STYLES: dict[str, Callable[[np.random.Generator], Writer]] = {
    "parted": _parted,
    "split": _split,
    "look-alikes": lambda rng: _substituting(_pick(_look_alikes(), rng), rng),
    "styled": _styled,
    "full-width": _full_width,
    "decorated": _decorated,
    "leet": _leet,
    "case": _case,
    "typos": _typos,
    "repeated": _repeated,
    "dropped": lambda rng: _hiding("", rng),
    "masked": lambda rng: _hiding(_pick("***#_-", rng), rng),
    "grouped": _grouped,
}
