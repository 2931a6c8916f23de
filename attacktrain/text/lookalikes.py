"""Characters that a reader takes for a Latin letter, from Unicode's confusables (UTS 39) and its character names."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from itertools import chain
from string import ascii_letters

_LETTER_IN_NAME = re.compile(
    r"(?:NEGATIVE \w+ )?LATIN (?P<case>SMALL LETTER|CAPITAL LETTER|LETTER SMALL CAPITAL) (?P<letter>[A-Z])"
    r"(?: WITH (?!.*LETTER).+| BAR)?"
)
_BLOCKS_WITH_LATIN = (range(0xC0, 0x2C80), range(0xA720, 0xAB70), range(0x1F100, 0x1F1E6))


@cache
def confusables() -> dict[str, str]:
    """The ASCII letter that each character can be mistaken for. Those that NFKC already changes are left out."""
    from confusable_homoglyphs.confusables import confusables_data

    found = {}
    for letter in ascii_letters:
        # The data wraps a right-to-left character in direction marks.
        for twin in (entry["c"].strip("\u200e") for entry in confusables_data.get(letter, ())):
            if len(twin) == 1 and not twin.isascii() and unicodedata.is_normalized("NFKC", twin):
                found[twin] = "I" if letter == "l" and twin.isupper() else letter
    return found


@cache
def small_cyrillic() -> dict[str, str]:
    """Most small Cyrillic letters are their capitals in little, so "т" reads as "t" among Latin letters."""
    small = {twin.lower(): letter.lower() for twin, letter in confusables().items() if twin.isupper()}
    small["\u0493"] = "f"  # Generators of small capitals take it for F, which few fonts have.
    return {
        twin: letter
        for twin, letter in small.items()
        if twin not in confusables() and unicodedata.name(twin[0], "").startswith("CYRILLIC")
    }


def tag_letters() -> dict[str, str]:
    """The ASCII letter that each tag character spells."""
    return {chr(0xE0000 + ord(letter)): letter for letter in ascii_letters}


@cache
def ornate_letters() -> dict[str, str]:
    """The ASCII letter in each accented, barred, hooked, boxed or small-capital one."""
    found = {}
    for character in map(chr, chain(*_BLOCKS_WITH_LATIN)):
        named = _LETTER_IN_NAME.fullmatch(unicodedata.name(character, ""))
        if named and unicodedata.is_normalized("NFKC", character):
            found[character] = named["letter"] if named["case"] == "CAPITAL LETTER" else named["letter"].lower()
    return found


@cache
def styled_alphabets() -> list[dict[str, str]]:
    """Bold, script, circled, full-width and the like: for each style, the form of each ASCII letter."""
    styles: dict[str, dict[str, str]] = {}
    for character in map(chr, chain(range(0x2460, 0x2500), range(0xFF00, 0xFF60), range(0x1D400, 0x1D6A4))):
        if len(letter := unicodedata.normalize("NFKC", character)) == 1 and letter in ascii_letters:
            style = re.sub(r" (SMALL|CAPITAL)\b.*", "", unicodedata.name(character))
            styles.setdefault(style, {})[letter] = character
    for character, letter in ornate_letters().items():
        if named := re.search(r"NEGATIVE \w+|SMALL CAPITAL(?= .$)", unicodedata.name(character)):
            styles.setdefault(named[0], {}).update(dict.fromkeys(letter + letter.swapcase(), character))
    return list(styles.values())


def by_letter(characters: dict[str, str]) -> dict[str, str]:
    """The other way round: for each ASCII letter, a string of the characters that stand for it."""
    grouped: dict[str, str] = {}
    for character, letter in sorted(characters.items()):
        grouped[letter] = grouped.get(letter, "") + character
    return grouped
