"""How likely a string is as a word that no list has: "murthy" may well be one, and "flim" or "moive" hardly."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import numpy as np

from attacktrain.text.spelling import english

__all__: list[str] = []

_ORDER = 4
_EDGE = "`"  # The character before "a".
_SIGNS = 27
# Names and new words stray further from the dictionary's habits than its own words do.
_SMOOTHING = 12.0


def _codes(words: Iterable[str]) -> np.ndarray:
    """For each letter and each word's end, one number for it and those before it."""
    joined = "".join(f"{_EDGE * (_ORDER - 1)}{word}" for word in words) + _EDGE
    signs = np.frombuffer(joined.encode(), np.uint8).astype(np.int32) - ord(_EDGE)
    windows = np.lib.stride_tricks.sliding_window_view(signs, _ORDER)
    return (windows @ _SIGNS ** np.arange(_ORDER)[::-1])[(windows[:, -1] > 0) | (windows[:, -2] > 0)]


@cache
def _next_letter() -> np.ndarray:
    """Interpolated n-grams of letters, over the dictionary's words."""
    words = [word for word in english.frequencies() if word.isascii() and word.isalpha() and word.islower()]
    counts = np.bincount(_codes(words), minlength=_SIGNS**_ORDER).reshape((_SIGNS,) * _ORDER)
    table = np.full(_SIGNS, 1 / _SIGNS)
    for order in range(1, _ORDER + 1):
        seen = counts.sum(tuple(range(_ORDER - order)))
        weight = _SMOOTHING * (1 + (seen > 0).sum(-1, keepdims=True))
        table = (seen + weight * table) / (seen.sum(-1, keepdims=True) + weight)
    return table.ravel()


def chance_as_new_word(word: str) -> float:
    """For a word of the letters a to z."""
    table, code, chance = _next_letter(), 0, 1.0
    for letter in word + _EDGE:
        code = (code * _SIGNS + ord(letter) - ord(_EDGE)) % len(table)
        chance *= table.item(code)
    return chance
