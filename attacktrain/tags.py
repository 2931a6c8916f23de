"""Entities in tagged words, and how they follow a text's edits.

A tagged text is a list of [word, tag], as in NLTK. Its words are those that whitespace parts, and its tags are IOB2.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

__all__ = ["Entity", "entities_of", "follow", "word_origins"]

OUTSIDE = "O"
Tagged = Sequence[Sequence[str]]
_WORD = re.compile(r"\S+")
UNTYPED = "ENTITY"
"""The type of the entities of a scheme that has only B, I and O."""
_FORMS = tuple(map(re.compile, (r"(?i)(?P<mark>[BIESLUMW])[-_](?P<type>.+)", r"(?P<type>.+)[-_](?P<mark>[BIESLUM])")))
_BARE_MARKS = frozenset("BIESLUM")
_SAME_MARKS = {"L": "E", "U": "S", "W": "S", "M": "I"}  # BILOU, BMEWO and BMES.


class Entity(NamedTuple):
    """The words from `start` up to `end`."""

    start: int
    end: int
    type: str


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str]:
    """B, I, E, S or O, and the entity's type. A bare type is read as I, as in the IO scheme."""
    if tag in _BARE_MARKS:
        return _SAME_MARKS.get(tag, tag), UNTYPED
    for form in _FORMS:
        if match := form.fullmatch(tag):
            return _SAME_MARKS.get(mark := match["mark"].upper(), mark), match["type"]
    return (OUTSIDE, "") if tag == OUTSIDE else ("I", tag)


def is_tag(cell: object) -> bool:
    return isinstance(cell, str) and split_tag(cell) != ("I", cell)


def entities_of(tags: Iterable[str]) -> list[Entity]:
    """As conlleval and seqeval read them: an I that continues nothing starts an entity."""
    found: list[Entity] = []
    open_type = None
    for at, tag in enumerate(tags):
        if tag == OUTSIDE:
            open_type = None
            continue
        prefix, kind = split_tag(tag)
        if kind == open_type and prefix in "IE":
            found[-1] = found[-1]._replace(end=at + 1)
        else:
            found.append(Entity(at, at + 1, kind))
        open_type = kind if prefix in "BI" else None
    return found


def entities_in(tagged: Tagged) -> list[Entity]:
    return entities_of([tag for _, tag in tagged])


def words_in(tagged: Tagged) -> list[str]:
    return [word for word, _ in tagged]


def tag_words(words: Sequence[str], entities: Iterable[Entity]) -> list[list[str]]:
    tagged = [[word, OUTSIDE] for word in words]
    for start, end, kind in entities:
        for at in range(start, end):
            tagged[at][1] = f"{'B' if at == start else 'I'}-{kind}"
    return tagged


def is_tagged(value: object) -> bool:
    """Whether a label or an output, perhaps read back from a file, is a tagged text."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], list) and is_tag(value[0][-1])


def runs_of(tagged: Tagged) -> list[tuple[str, str | None]]:
    """The text in order, as (words, their entity's type or None)."""
    words, runs, position = words_in(tagged), list[tuple[str, str | None]](), 0
    for start, end, kind in [*entities_in(tagged), Entity(len(words), len(words), "")]:
        runs += [(" ".join(words[position:start]), None), (" ".join(words[start:end]), kind)]
        position = end
    return [run for run in runs if run[0]]


def word_spans(text: str) -> list[tuple[int, int]]:
    """The (start, end) of each word that whitespace parts."""
    return [match.span() for match in _WORD.finditer(text)]


def word_origins(old: Sequence[str], new: Sequence[str]) -> list[int]:
    """For each new word, the old word that it stands for, or -1 if it was inserted. From the words alone."""
    if len(old) == len(new) and sum(a != b for a, b in zip(old, new)) < 2:
        return list(range(len(old)))
    origins: list[int] = []
    start = 0
    for block in Levenshtein.opcodes(old, new).as_matching_blocks():  # The last one is empty, at the ends.
        changed, count = old[start : block.a], block.b - len(origins)
        if len(changed) in (0, count):
            origins += range(start, block.a) if changed else [-1] * count
        else:
            origins += (start + at for at in _by_characters(changed, new[len(origins) : block.b]))
        origins += range(block.a, start := block.a + block.size)
    return origins


def _by_characters(old: Sequence[str], new: Sequence[str]) -> list[int]:
    """The old word under the middle of each new one, with both laid end to end and scaled to one length."""
    ends, total = [], 0
    for word in old:
        ends.append(total := total + len(word))
    scale, position, origins = total / max(1, sum(map(len, new))), 0, []
    for word in new:
        origins.append(bisect_right(ends, (position + len(word) / 2) * scale))
        position += len(word)
    return origins


def origins_after(text: str, changes: Iterable[tuple[int, int, str]]) -> list[int]:
    """`word_origins` where the edits are known, as (start, end, replacement) in order. Only their words count."""
    spans = word_spans(text)
    ends = [end for _, end in spans]
    groups: list[tuple[int, int, list[tuple[int, int, str]]]] = []
    for change in changes:
        first = min(bisect_right(ends, change[0]), len(ends) - 1)  # Text may be added after the last word.
        last = max(first, bisect_right(ends, change[1] - 1)) + 1
        if groups and first < groups[-1][1]:
            groups[-1] = (groups[-1][0], last, [*groups[-1][2], change])
        else:
            groups.append((first, last, [change]))
    origins: list[int] = []
    position = 0
    for first, last, edits in groups:
        low, high = spans[first][0], spans[last - 1][1]
        edited = old = text[low:high]
        for start, end, new in reversed(edits):
            edited = edited[: start - low] + new + edited[end - low :]
        origins += range(position, first)
        origins += (at if at < 0 else first + at for at in word_origins(old.split(), edited.split()))
        position = last
    return [*origins, *range(position, len(spans))]


def follow(entities: Iterable[Entity], origins: Sequence[int]) -> list[Entity]:
    """Each entity over the words that stand for its own. One whose words are all deleted is gone."""
    moved = []
    for start, end, kind in entities:
        if words := [at for at, origin in enumerate(origins) if start <= origin < end]:
            moved.append(Entity(words[0], words[-1] + 1, kind))
    return moved


def origins_in(tagged: Tagged, edited: str, changes: Iterable[tuple[int, int, str]] | None = None) -> list[int]:
    """The origin of each word of `edited`, which `changes` made of the tagged text, if they are known."""
    words, new = words_in(tagged), edited.split()
    if changes is not None and words != new and len(found := origins_after(" ".join(words), changes)) == len(new):
        return found
    return word_origins(words, new)  # Also where a deletion took a space with it, and so joined two words.


def retagged(tagged: Tagged, edited: str, changes: Iterable[tuple[int, int, str]] | None = None) -> list[list[str]]:
    """The words of `edited`, with the tags that they inherit."""
    return tag_words(edited.split(), follow(entities_in(tagged), origins_in(tagged, edited, changes)))
