"""The same words, set down in another style."""

from __future__ import annotations

from collections.abc import Iterable

import regex

from attacktrain.attacks.transformations.checklist import CONTRACTED, EXPANDED
from attacktrain.attacks.transformations.everyday.base import EverydayEdit, drawn
from attacktrain.text import Text, match_case

# A space stands for no mark, since an edit may not empty its slot. A question stays one.
_MARKS = {
    ",": [" ", "...", " -"],
    ".": [" ", "...", "..", "!"],
    "!": [".", "!!", "!!!"],
    "?": ["??", "?!"],
    "，": [",", " "],
    "。": [".", " ", "。。。", "！"],
    "！": ["!", "。", "！！"],
    "？": ["?", "？？"],
}
_HYPHENATED = regex.compile(r"[\p{L} ]+(?:-\p{L}{2,})+")
_CLAUSE_GOES_ON = regex.compile(r" \w")
_ABBREVIATION = regex.compile(r"(?:\b(?i:mr|mrs|ms|dr|st|vs|inc|corp|co|no|etc)|\b\p{L}) ?$")
_REACH = 60


class Case(EverydayEdit):
    """A word in capitals, capitalised, or in lower case. Initials, such as "US" and "IT", stay as they are."""

    kind = "case"

    def variants(self, original: Text, slot: int, salt: int) -> Iterable[str]:
        word = original.words[slot]
        if any(map(str.isdigit, word)) or (len(word) < 4 and not word.istitle()):
            return []
        if word.islower():
            return drawn([word.upper(), word.capitalize()], 1, salt)
        return [word.lower()]


class Punctuation(EverydayEdit):
    """A clause's mark changed, repeated or left out, a last one added, a hyphen as a space, or another apostrophe."""

    kind = "punctuation"

    def variants(self, original: Text, slot: int, salt: int) -> Iterable[str]:
        word, (start, end) = original.words[slot], original.spans[slot]
        string = original.fields[original.field_of(slot)]
        if word in _MARKS:
            is_abbreviation = word == "." and _ABBREVIATION.search(string[max(0, start - 6) : start])
            return [] if is_abbreviation else drawn(_MARKS[word], 2, salt)
        if not word:
            is_open = end == len(string) and string[-1:].isalnum()
            return drawn([".", "...", "!"], 1, salt) if is_open else []
        if _HYPHENATED.fullmatch(word):
            return [word.replace("-", " ")]
        return [word.translate({ord("'"): "’", ord("’"): "'"})]


class Contraction(EverydayEdit):
    """Forms an English contraction, or expands one."""

    kind = "contraction"
    english_only = True

    def variants(self, original: Text, slot: int, salt: int) -> Iterable[str]:
        word, end = original.words[slot], original.spans[slot][1]
        plain = word.lower().replace("’", "'").replace(" n't", "n't").replace(" '", "'")
        rest = original.fields[original.field_of(slot)][end : end + _REACH].lower()
        found = []
        if plain != word.lower().replace("’", "'"):  # Joins a tokenized "does n't".
            found.append(plain)
        # "Isn't it good?" has no expansion that keeps its order, and "that is how it is" cannot end in "it's".
        if plain in EXPANDED and not (plain.endswith("n't") and "?" in rest.partition(".")[0]):
            means_has = plain.endswith("'s") and rest.split()[:1] in (["been"], ["got"], ["had"])
            found.append(EXPANDED[plain].replace(" is", " has") if means_has else EXPANDED[plain])
        elif plain == "cannot":
            found.append("can't")
        elif plain in CONTRACTED and (plain.endswith("not") or _CLAUSE_GOES_ON.match(rest)):
            found.append(CONTRACTED[plain])
        return [match_case(new, word) for new in found]
