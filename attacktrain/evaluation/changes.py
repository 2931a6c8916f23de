"""The clean rows on which two models give different answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from attacktrain.data import Examples, TableWriter
from attacktrain.measures.answers import Answerer
from attacktrain.measures.figures import Figure, Rows
from attacktrain.reporting.files import replacing
from attacktrain.task_specs import spec_of

MARK = r'\ufeff?"row"[,\t]"outcome"[,\t]"before"[,\t]"after"|\{"row": \d+, "outcome": "\w+", "before": '
"""How a file of changes begins."""


class Changed(NamedTuple):
    row: int
    outcome: str
    """fixed, broken, or changed: where the row has no label, or both answers are wrong."""
    before: Any
    after: Any
    label: Any
    text: str


@dataclass
class Changes:
    rows: int
    listed: list[Changed]
    has_labels: bool
    has_classes: bool

    @classmethod
    def between(cls, rows: Examples, before: Sequence[Any], after: Sequence[Any], judge: Answerer) -> Changes:
        """The labels and both lists of answers are in the terms of `judge`."""
        tolerance, listed = judge.tolerance(before), []
        for row, (text, label), old, new, unlabelled in zip(
            rows.row_ids.tolist(), rows, before, after, rows.is_answered(), strict=True
        ):
            if old == new or judge.same(new, old, tolerance):
                continue
            label = None if unlabelled else label
            was, now = (judge.same(answer, label, tolerance) for answer in (old, new))
            outcome = "changed" if was == now else "fixed" if now else "broken"
            shown = text if isinstance(text, str) else " | ".join(text)
            listed.append(Changed(row, outcome, *map(judge.name, (old, new, label)), shown))  # type: ignore[call-arg]
        listed.sort(key=lambda change: (change.outcome != "broken", change.row))
        return cls(len(rows), listed, not rows.is_answered().all(), spec_of(judge.victim.task).has_classes)

    @property
    def share(self) -> Figure:
        return Figure.share(len(self.listed), self.rows)

    def _counts(self, listed: Sequence[Changed]) -> dict[str, int]:
        outcomes = Counter(change.outcome for change in listed)
        return {"changed": len(listed), **{name: outcomes[name] for name in ("fixed", "broken") if self.has_labels}}

    def by_class(self) -> list[dict[str, Any]]:
        moves = Counter((change.before, change.after) for change in self.listed if self.has_classes)
        return [
            {"before": old, "after": new, **self._counts([c for c in self.listed if (c.before, c.after) == (old, new)])}
            for (old, new), _ in moves.most_common()
        ]

    def to_dict(self) -> dict[str, int]:
        return self._counts(self.listed)

    def table(self) -> Rows:
        counts = self.to_dict()
        moves = ([f"{move['before']} → {move['after']}", *map(move.get, counts), ""] for move in self.by_class())
        total = [f"of {self.rows} rows", *counts.values(), self.share.cell]
        return [["predictions", *counts, "share changed (95%)"], total, *moves]

    def write(self, path: Path) -> None:
        with replacing(path, resumable=False) as partial, TableWriter(partial, Changed._fields) as writer:
            for change in self.listed:
                writer.write(change._asdict())
