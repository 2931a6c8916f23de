"""How far a figure from a sample of rows can be trusted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scipy.stats import binomtest


def interval(hits: int, rows: int) -> list[float]:
    """Wilson's 95% interval, which keeps its coverage near 0 and 1 where the usual one does not."""
    return [float(bound) for bound in binomtest(hits, rows).proportion_ci(method="wilson")]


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
