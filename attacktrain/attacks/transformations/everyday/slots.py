"""Splits a text into slots such that each everyday edit changes exactly one."""

from __future__ import annotations

import regex

from attacktrain.attacks.transformations.checklist import CONTRACTED
from attacktrain.text.phrases import split_with_articles

# One that ends a clause, and is no part of a number, an abbreviation's run of dots, a link or an emoticon.
_MARK = regex.compile(r"(?<=[\w)\"”] ?)(?:[,.!?](?=\s|$)|[，。！？])")
_CLITICS = frozenset(["n't", "'s", "'re", "'ve", "'ll", "'m", "'d"])


def split_everyday(string: str) -> list[tuple[int, int]]:
    """Words, and the marks that end clauses. "A film", "do not" and the "does n't" of some data sets are one each."""
    spans: list[tuple[int, int]] = []
    for start, end in split_with_articles(string):
        if spans and _belong_together(string[slice(*spans[-1])].lower(), string[spans[-1][1] : end].lower()):
            start = spans.pop()[0]
        spans.append((start, end))
    return sorted([*spans, *(match.span() for match in _MARK.finditer(string))])


def _belong_together(word: str, following: str) -> bool:
    if following == " 's":  # After any other word it may be a possessive.
        return f"{word} is" in CONTRACTED
    return word + following in CONTRACTED or (following[:1] == " " and following[1:] in _CLITICS)
