"""Where a model fails: groups of rows that it gets wrong more than the rest, and the words that break it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex
from scipy.stats import hypergeom

from attacktrain.measures.figures import Figure
from attacktrain.measures.statistics import holm
from attacktrain.reporting.results import AttackResult
from attacktrain.reporting.terminal import name_of
from attacktrain.text.tables import shipped_table
from attacktrain.text.wordlists import is_english, is_negation, load_stopwords

_WORD = regex.compile(r"\w+(?:['’-]\w+)*")
_FEWEST_ROWS, _MOST_GROUPS, _MOST_WORDS = 10, 5, 15


class Group(NamedTuple):
    name: str
    rows: int
    held: Figure
    others: Figure
    p_value: float
    """Fisher's, that it does worse than the other rows, with Holm's correction for all the groups looked at."""


class Word(NamedTuple):
    word: str
    rows: int
    broken: int
    became: list[str]


def _text_of(result: AttackResult) -> str:
    return result.original if isinstance(result.original, str) else " ".join(result.original)


def _candidates(results: Sequence[AttackResult], names: Sequence[str] | None) -> Iterator[tuple[str, Any]]:
    texts = list(map(_text_of, results))
    words = [_WORD.findall(text.lower()) for text in texts]
    lengths = np.array(list(map(len, words)))
    short, long = (int(bound) for bound in np.percentile(lengths, [25, 75]))
    yield f"up to {short} words", lengths <= short
    yield f"over {long} words", lengths > long
    for label in sorted({result.label for result in results if isinstance(result.label, int)}):
        yield f"class {name_of(label, names)}", [result.label == label for result in results]
    if 2 * sum(map(is_english, texts)) > len(texts):
        listed, common = shipped_table("forms").rows, load_stopwords()
        yield "with a negation", [any(map(is_negation, row)) for row in words]
        unknown = ([w for w in row if w.isalpha() and w not in listed and w not in common] for row in words)
        yield "with an unknown word", list(map(bool, unknown))


def weakest_groups(results: Sequence[AttackResult], held: Sequence[bool], names: Sequence[str] | None) -> list[Group]:
    """Those that do worse than the other rows, the clearest first."""
    if len(results) < 2 * _FEWEST_ROWS:
        return []
    marks = np.asarray(held, bool)
    masks = {name: np.asarray(mask, bool) for name, mask in _candidates(results, names)}
    masks = {name: mask for name, mask in masks.items() if _FEWEST_ROWS <= mask.sum() <= len(mask) - _FEWEST_ROWS}
    chances = [float(hypergeom.cdf(marks[m].sum(), len(marks), marks.sum(), m.sum())) for m in masks.values()]
    ranked = sorted(zip(chances, masks.items(), holm(chances)), key=lambda entry: entry[0])
    groups = [
        Group(name, int(mask.sum()), Figure.of(marks[mask]), Figure.of(marks[~mask]), corrected)
        for _, (name, mask), corrected in ranked
        if marks[mask].mean() < marks[~mask].mean()
    ]
    return groups[:_MOST_GROUPS]


def breaking_words(results: Sequence[AttackResult]) -> list[Word]:
    """By the lower bound on the share of a word's rows that were broken with an edit of it."""
    attacked = [result for result in results if result.status in ("succeeded", "failed")]
    rows: Counter[str] = Counter()
    broken: Counter[str] = Counter()
    became: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for result in attacked:
        changes = [change for change in result.changes if change.old.strip() and result.status == "succeeded"]
        broken.update({change.old.lower(): 1 for change in changes})
        for change in changes:
            became[change.old.lower()][change.new.lower() or "(deleted)"] += 1
    texts = [_text_of(result).lower() for result in attacked]
    for text in texts:
        rows.update(set(_WORD.findall(text)))
    for phrase in (word for word in broken if not _WORD.fullmatch(word)):
        rows[phrase] = sum(phrase in text for text in texts)
    words = [
        Word(word, max(count, rows[word]), count, [new for new, _ in became[word].most_common(3)])
        for word, count in broken.items()
    ]
    return sorted(words, key=lambda w: -(Figure.share(w.broken, w.rows).interval or [0])[0])[:_MOST_WORDS]
