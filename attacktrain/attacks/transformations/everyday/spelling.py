"""Words spelt otherwise: by mistake, and on purpose."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

import regex

from attacktrain.attacks.transformations.everyday.base import EverydayEdit, drawn, table_lines
from attacktrain.text import Text, match_case
from attacktrain.text.grammar import parts_of_speech, tag
from attacktrain.text.keyboard import TOUCHING_KEYS
from attacktrain.text.phrases import without_article
from attacktrain.text.tables import shipped_table
from attacktrain.text.wordlists import NEGATIONS, is_negation, load_stopwords

_SHORTEST, _LONGEST, _LONGEST_TO_STRETCH = 4, 30, 8
_BY_EAR = [
    (re.compile(old), new)
    for old, new in (
        *(("ie", "ei"), ("ei", "ie"), ("ph", "f"), ("(?<=..)ou", "o"), ("(?<=..)ea", "ee"), ("c(?=[ei])", "s")),
        *(("(?<=...)a(?=n[ct]|ble|te|ry|l$)", "e"), ("(?<=...)e(?=n[ct]|r)", "a"), ("(?<=...)i(?=ble|te|ty)", "a")),
        *(("(?<=...)e(?=ly|ment)", ""), ("(?<=...)al(?=ly)", ""), ("(?<=...)ful$", "full"), ("(?<=...)t(?=ion)", "s")),
    )
]
# Each character is a word there, and doubling one of these would negate twice.
_NEGATING_CHARACTERS = "不没沒無无非别別未莫勿否"
_HAN = regex.compile(r"\p{Han}")
_LETTERS = regex.compile(r"\X")
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{M}")
_WORD = regex.compile(r"[\p{L}\p{M}]+")


@lru_cache(maxsize=1 << 15)
def slips_in(word: str) -> list[list[str]]:
    """For each way to slip in this word, what it may become. The first letter stays, and no slip spells a word."""
    letters = _LETTERS.findall(word)
    if not _SHORTEST <= len(letters) <= _LONGEST or is_negation(word):
        return [[2 * word]] if _HAN.fullmatch(word) and word not in _NEGATING_CHARACTERS else []

    def written(at: int, width: int, *new: str) -> str:
        return "".join([*letters[:at], *new, *letters[at + width :]])

    places = range(1, len(letters))
    ways = [
        [written(at, 2, letters[at + 1], letters[at]) for at in places[:-1]],
        [written(at, 1) for at in places[:-1] if len(letters) > _SHORTEST],
        [written(at, 0, letters[at]) if letters[at] != letters[at - 1] else written(at, 1) for at in places],
        [written(at, 1, key) for at in places for key in TOUCHING_KEYS.get(letters[at], "")],
        [old.sub(new, word, count=1) for old, new in _BY_EAR],
        [unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word)))],
    ]
    ways = [[new for new in way if new[0] == word[0] and new != word and not _is_a_word(new)] for way in ways]
    return list(filter(None, ways))


def _is_a_word(word: str) -> bool:
    return word.lower() in load_stopwords() or word.lower() in shipped_table("forms").rows or word.lower() in NEGATIONS


@dataclass(frozen=True)
class Slips(EverydayEdit):
    """Letters exchanged, left out, doubled or mistyped, a spelling by ear, or accents left off; in any script.

    Args:
        count: The most for each word, each of another way.
    """

    kind = "slip"
    count: int = 4

    def variants(self, original: Text, slot: int, salt: int) -> Iterable[str]:
        article, written = without_article(original.words[slot])
        if not all(map(_WORD.fullmatch, parts := written.split("-"))):
            return []
        word = max(parts, key=len)
        slips = (drawn(way, 1, salt >> 8)[0] for way in drawn(slips_in(word), self.count, salt))
        return [article + written.replace(word, slip, 1) for slip in slips]


@cache
def _informal() -> dict[str, list[str]]:
    return {word: others.split(", ") for word, others in (line.split(": ") for line in table_lines("informal"))}


@dataclass(frozen=True)
class InformalSpelling(EverydayEdit):
    """As in chat: "u", "tho", "dont", "amazin" and "niceee".

    Args:
        count: The most for each word.
    """

    kind = "informal"
    english_only = True
    count: int = 2

    def variants(self, original: Text, slot: int, salt: int) -> Iterable[str]:
        article, written = without_article(original.words[slot])
        word = written.lower().replace("’", "'").replace(" n't", "n't").replace(" '", "'")
        if word != "i" and written.isupper() and not original.fields[original.field_of(slot)].isupper():
            return []  # Initials, such as "US".
        found = list(_informal().get(word, ()))
        if re.fullmatch(r"[a-z]+(?:n't|'ve)|(?:it|that|there|what|he|she)'s|i'm|(?:you|they)'re", word):
            found.append(word.replace("'", ""))
        if re.fullmatch(r"[a-z]{3,}ing", word) and parts_of_speech(word) and not _is_a_word(word[:-1]):
            found.append(word[:-1])
        is_plain = word.isalpha() and written.islower() and not is_negation(word)
        if is_plain and _SHORTEST <= len(word) <= _LONGEST_TO_STRETCH and tag([word])[0] in ("ADJ", "ADV"):
            found.append(word + 2 * word[-1])
        return [article + match_case(new, written) for new in drawn(found, self.count, salt)]
