"""A text as repair sees it: its words, which of them are prose, and which look like names."""

from __future__ import annotations

import re

from attacktrain.text.spelling.readings import SHORTEST
from attacktrain.text.spelling.vocabulary import WORD
from attacktrain.text.tables import shipped_table, word_list
from attacktrain.text.words import split_words

__all__: list[str] = []

# What is left of the odds on a slip, for a word that may be a name or initials.
_CAPITALISED, _OPENS_A_SENTENCE, _AFTER_A_GIVEN_NAME, _SHORT = 0.002, 0.01, 0.01, 0.05
_SIGNS_OF_CODE = re.compile(r"[#$%/=\\_`|~^{}<>]|\w[.:]\w|\d")
_CHUNKS = re.compile(r"\S+")


class Words:
    """A text's words. A hyphen parts two, and a possessive ending is no part of one."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.spans = [
            (match.start(), match.end() - 2) if match[0].endswith(("'s", "’s")) else match.span()
            for match in WORD.finditer(text)
        ]
        self.lower = [text[start:end].lower().replace("’", "'") for start, end in self.spans]

    def written(self, at: int) -> str:
        return self.text[slice(*self.spans[at])]

    def gap(self, at: int) -> str:
        """What stands between this word and the next."""
        return self.text[self.spans[at][1] : self.spans[at + 1][0]] if 0 <= at < len(self.spans) - 1 else ""

    def beside(self, at: int, step: int) -> str:
        """The word before or after, unless punctuation parts them."""
        return self.lower[at + step] if self.gap(min(at, at + step)) in (" ", "-") else ""

    def odds_of_a_slip(self, at: int, spares_names: bool) -> float:
        """A factor on the odds that this word is a slip: 1 for a plain word, less for a likely name or initials."""
        word = self.written(at)
        capitals = sum(map(str.isupper, word))
        odds = _SHORT if len(word) == SHORTEST else 1.0
        if capitals and not word.isalpha():
            return 0.0
        if capitals > 1 and not (len(word) > 5 and word.isupper()):
            return 0.0
        if not spares_names:
            return odds
        if capitals > 1:
            return odds * _CAPITALISED
        before = self.beside(at, -1)
        if before in shipped_table("given-names").rows and before not in word_list("stopwords"):
            odds *= _AFTER_A_GIVEN_NAME
        # A capital says little in a text that does not even begin with one.
        if word[0].isupper() and not self.text[0].islower():
            odds *= _CAPITALISED if at and not set(self.gap(at - 1)) & set(".!?") else _OPENS_A_SENTENCE
        return odds


def prose_marks(text: str) -> bytearray:
    """1 at each space, and each character of a word that is in no link, address, handle, tag, path or code."""
    marks = bytearray(character == " " for character in text)
    for start, end in split_words(text):
        marks[start:end] = b"\1" * (end - start)
    for chunk in _CHUNKS.finditer(text):
        if _SIGNS_OF_CODE.search(chunk[0]) and not re.fullmatch(r"[a-z][a-z0-9]+[a-z][.,!?]*", chunk[0]):
            marks[chunk.start() : chunk.end()] = bytes(len(chunk[0]))
    return marks
