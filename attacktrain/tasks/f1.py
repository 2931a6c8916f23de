"""Precision, recall and F1 over the items that rows should have and were given: labels, or entities."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable


class Tally:
    """Counts by kind: a label, or an entity's type."""

    def __init__(self) -> None:
        self.right: Counter[Hashable] = Counter()
        self.given: Counter[Hashable] = Counter()
        self.true: Counter[Hashable] = Counter()

    def add(self, right: Iterable[Hashable], given: Iterable[Hashable], true: Iterable[Hashable]) -> None:
        self.right.update(right)
        self.given.update(given)
        self.true.update(true)

    def metrics(self) -> dict[str, float]:
        """Micro averages, and the mean F1 of the kinds that occur. A ratio of nothing is 0."""
        right, given, true = self.right.total(), self.given.total(), self.true.total()
        each = [2 * self.right[kind] / count for kind, count in (self.given + self.true).items()]
        return {
            "f1": 2 * right / max(1, given + true),
            "precision": right / max(1, given),
            "recall": right / max(1, true),
            "macro_f1": sum(each) / max(1, len(each)),
        }
