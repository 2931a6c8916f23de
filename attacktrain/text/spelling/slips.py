"""How words are mistyped: the strings one slip away, and the chance of each slip."""

from __future__ import annotations

import re
from itertools import product
from string import ascii_lowercase

from attacktrain.text.keyboard import TOUCHING_KEYS

__all__: list[str] = []

VOWELS = "aeiouy"
_SOUND_ALIKE = {pair for group in (VOWELS, "cs", "ck", "sz", "mn", "dt", "fv", "gj") for pair in product(group, group)}
# The chance of one particular slip at a place, given that there is a slip there.
_EXCHANGED = 0.2
_LEFT_OUT, _LEFT_OUT_OF_A_DOUBLE = 0.2, 0.6
_DOUBLED, _ADDED_NEARBY, _ADDED = 0.1, 0.012, 0.004
_REPLACED_NEARBY, _REPLACED = 0.03, 0.004
# People seldom get the first letter wrong, and an odd ending is often a form of its own.
_AT_THE_START, _AT_THE_END = 0.4, 0.5
_RUNS = re.compile(r"((.)\2*)")
_LEET = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "7": "t", "@": "a"}
_MOST_CHOICES = 4


def one_slip_away(word: str) -> list[str]:
    """With a letter less, more or different, or with two exchanged."""
    found = []
    for at in range(len(word) + 1):
        before, after, rest = word[:at], word[at:], word[at + 1 :]
        found += [f"{before}{letter}{end}" for end in (after, rest) for letter in ascii_lowercase]
        found += (before + rest, before + rest[:1] + after[:1] + rest[1:])
    return found


def unstretched(word: str) -> list[str]:
    """The readings of a word with long runs of a letter: "god" and "good" for "goood"."""
    runs = [(run,) if len(run) < 3 else (letter, 2 * letter) for run, letter in _RUNS.findall(word)]
    return list(map("".join, product(*runs))) if 0 < sum(len(run) > 1 for run in runs) <= _MOST_CHOICES else []


def in_letters(word: str) -> list[str]:
    """The readings of "g00d". A code mostly begins or ends with its digits, so such a word has none."""
    signs = sum(sign in _LEET for sign in word)
    if not (0 < signs <= min(len(word) // 2, _MOST_CHOICES) and len(word) > 3 and (word[0] + word[-1]).isalpha()):
        return []
    return list(map("".join, product(*(_LEET.get(sign, sign) for sign in word))))


def chance(typed: str, meant: str) -> float:
    """The chance that somebody who slips in `meant` types `typed`, by the likeliest way with two slips at most."""
    return _chance(typed, meant, 0, 2)


def _chance(typed: str, meant: str, at: int, slips: int) -> float:
    if typed == meant:
        return 1.0
    if not slips or abs(len(typed) - len(meant)) > slips:
        return 0.0
    while typed[at : at + 1] == meant[at : at + 1]:
        at += 1
    done, got, wanted = typed[:at], typed[at : at + 1], meant[at : at + 1]
    ways = []  # Each with what is left when that slip is undone.
    if wanted:
        ways.append((_LEFT_OUT_OF_A_DOUBLE if wanted == done[-1:] else _LEFT_OUT, done + wanted + typed[at:]))
    if got:
        nearby = got in VOWELS or any(key and key in TOUCHING_KEYS.get(got, "") for key in (done[-1:], wanted))
        added = _ADDED_NEARBY if nearby else _ADDED
        ways.append((_DOUBLED if got == done[-1:] else added, done + typed[at + 1 :]))
    if got and wanted:
        nearby = wanted in TOUCHING_KEYS.get(got, "") or (got, wanted) in _SOUND_ALIKE
        ways.append((_REPLACED_NEARBY if nearby else _REPLACED, done + wanted + typed[at + 1 :]))
        if typed[at + 1 : at + 2] == wanted and meant[at + 1 : at + 2] == got:
            ways.append((_EXCHANGED, done + wanted + got + typed[at + 2 :]))
    if at == 0:
        place = _AT_THE_START
    elif at >= len(meant) - 1:
        place = _AT_THE_END
    else:
        place = 1.0
    return place / len(meant) * max(of_slip * _chance(rest, meant, at, slips - 1) for of_slip, rest in ways)
