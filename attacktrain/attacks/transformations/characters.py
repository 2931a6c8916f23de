"""Typing errors: edits to one character of a word."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_letters

import numpy as np
import regex

from attacktrain.attacks.parts import WordSwap
from attacktrain.text.keyboard import TOUCHING_KEYS

LONGEST_WORD = 100
"""A longer run of letters is a hash or a blob, and its variants would fill the memory."""


def graphemes(word: str) -> Sequence[str]:
    """What a reader sees as one character each."""
    return word if word.isascii() else regex.findall(r"\X", word)


@dataclass(frozen=True)
class CharacterEdit(WordSwap):
    """One variant drawn at random, or with `every` all of them. `inner` spares the first and last character.

    A character here is what a reader sees as one, so a letter keeps its accents.
    """

    every: bool = False
    inner: bool = False

    width = 1
    """How many characters an edit replaces; 0 for an insertion."""

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        """What may stand in place of the `width` characters in `old`."""
        raise NotImplementedError

    def replacements(self, word: str, rng: np.random.Generator) -> Iterable[str]:
        characters = graphemes(word)
        if not 1 < len(characters) <= LONGEST_WORD:
            return []
        margin = 1 if self.inner else 0
        places: Sequence[int] = range(margin, len(characters) - margin - self.width + 1)
        found: list[str] = []
        for place in places if self.every else rng.permutation(places).tolist():
            before, after = "".join(characters[:place]), "".join(characters[place + self.width :])
            variants = (before + new + after for new in self.spellings(characters[place : place + self.width], rng))
            found += [variant for variant in variants if variant != word]
            if found and not self.every:
                return [found[rng.integers(len(found))]]
        return found


class SwapCharacters(CharacterEdit):
    """Exchanges two neighbouring characters.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    width = 2

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        return [old[1] + old[0]]


class DeleteCharacter(CharacterEdit):
    """Leaves a character out.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        return [""]


class SubstituteCharacter(CharacterEdit):
    """Puts a random Latin letter in place of a character.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        letter = ascii_letters[rng.integers(len(ascii_letters))]
        return [letter] if letter.lower() != old[0].lower() else []


class InsertCharacter(CharacterEdit):
    """Inserts a random Latin letter.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    width = 0

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        return [ascii_letters[rng.integers(len(ascii_letters))]]


@dataclass(frozen=True)
class InsertSpace(CharacterEdit):
    """Breaks a word in two.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    inner: bool = True
    width = 0

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        return [" "]


class KeyboardTypo(CharacterEdit):
    """Puts a key that touches it on a QWERTY keyboard in place of a letter.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        return TOUCHING_KEYS.get(old[0], "")
