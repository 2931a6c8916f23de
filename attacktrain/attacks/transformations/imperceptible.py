"""Edits that change a word's code points and not its look."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from attacktrain.attacks.transformations.characters import CharacterEdit

_HOMOGLYPHS_BY_NAME = {
    "CYRILLIC SMALL LETTER": "a:A,c:ES,d:KOMI DE,e:IE,h:SHHA,i:BYELORUSSIAN-UKRAINIAN I,j:JE,l:PALOCHKA,o:O,p:ER,"
    "q:QA,s:DZE,w:WE,x:HA,y:U",
    "CYRILLIC CAPITAL LETTER": "A:A,B:VE,C:ES,E:IE,H:EN,J:JE,K:KA,M:EM,O:O,P:ER,S:DZE,T:TE,X:HA",
    "GREEK SMALL LETTER": "o:OMICRON,v:NU",
    "GREEK CAPITAL LETTER": "A:ALPHA,B:BETA,E:EPSILON,H:ETA,I:IOTA,K:KAPPA,M:MU,N:NU,O:OMICRON,P:RHO,T:TAU,X:CHI,"
    "Y:UPSILON,Z:ZETA",
    "ARMENIAN SMALL LETTER": "n:VO,u:SEH",
    "LATIN SMALL LETTER": "g:SCRIPT G",
}


def _homoglyphs() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for script, entries in _HOMOGLYPHS_BY_NAME.items():
        for letter, name in (entry.split(":") for entry in entries.split(",")):
            homoglyph = unicodedata.lookup(f"{script} {name}")
            found.setdefault(letter, []).append(homoglyph)
            found[homoglyph] = [letter]
    return found


_HOMOGLYPHS = _homoglyphs()


class Homoglyph(CharacterEdit):
    """Puts a letter of another script that looks the same in place of a letter.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        return _HOMOGLYPHS.get(old[0], ())


@dataclass(frozen=True)
class InvisibleCharacter(CharacterEdit):
    """Inserts a zero-width space, non-joiner or joiner.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    inner: bool = True
    width = 0

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        return "\u200b\u200c\u200d"


class HiddenDeletion(CharacterEdit):
    """Inserts a letter and a backspace, which a terminal shows as nothing.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    width = 0

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        return [letter + "\b" for letter in ascii_lowercase]


class HiddenReordering(CharacterEdit):
    """Exchanges two neighbouring characters, inside direction controls that show them in the old order.

    Args:
        every: Propose every variant, not one drawn at random.
        inner: Spare the word's first and last character.
    """

    width = 2

    def spellings(self, old: Sequence[str], rng: np.random.Generator) -> Iterable[str]:
        # The isolate keeps the right-to-left override from drawing neighbouring digits or marks into its run.
        return [f"\u2066\u202e{old[1]}{old[0]}\u202c\u2069"] if old[0] != old[1] else []
