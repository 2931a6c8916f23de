"""How far a figure from a sample of rows can be trusted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

from scipy.stats import binomtest


def interval(hits: int, rows: int) -> list[float]:
    """Wilson's 95% interval, which keeps its coverage near 0 and 1 where the usual one does not."""
    return [float(bound) for bound in binomtest(hits, rows).proportion_ci(method="wilson")]


def share(name: str, hits: int, rows: int) -> dict[str, Any]:
    """A fraction of rows, and its interval. Both are None where there is no row."""
    return {name: hits / rows if rows else None, f"{name}_interval": interval(hits, rows) if rows else None}


def by_class(
    labels: Sequence[int], given: Sequence[int | None], robust: Sequence[bool] | None, names: Sequence[str] | None
) -> list[dict[str, Any]]:
    """Each class's precision, recall and F1 on the clean rows, and its recall under attack if there was one."""
    rows, said = Counter(labels), Counter(given)
    right = Counter(label for label, answer in zip(labels, given, strict=True) if label == answer)
    held = Counter(compress(labels, robust or ()))
    return [
        {
            "name": names[number] if names else str(number),
            "rows": rows[number],
            "precision": right[number] / said[number] if said[number] else None,
            "f1": 2 * right[number] / (rows[number] + said[number]),
            **share("clean_recall", right[number], rows[number]),
            **share("robust_recall", held[number], rows[number] if robust else 0),
        }
        for number in sorted(answer for answer in {*rows, *said} if answer is not None)
    ]


def paired_test(first: Sequence[bool], second: Sequence[bool]) -> dict[str, Any]:
    """McNemar's exact test, for two models that were each right or wrong on the same rows."""
    only_first = sum(a and not b for a, b in zip(first, second, strict=True))
    only_second = sum(b and not a for a, b in zip(first, second))
    differing = only_first + only_second
    return {
        "difference": (only_second - only_first) / len(first),
        "only_first": only_first,
        "only_second": only_second,
        "p_value": float(binomtest(only_second, differing).pvalue) if differing else 1.0,
    }


def paired_interval(test: dict[str, Any], rows: int) -> list[float]:
    """The 95% interval of a `paired_test`'s difference (Agresti and Min 2005)."""
    gained, lost, rows = test["only_second"] + 0.5, test["only_first"] + 0.5, rows + 2
    reach = 1.96 * (gained + lost - (gained - lost) ** 2 / rows) ** 0.5
    return [max(-1.0, (gained - lost - reach) / rows), min(1.0, (gained - lost + reach) / rows)]


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for making all these tests, in their order."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[at] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[at]))
    return corrected
