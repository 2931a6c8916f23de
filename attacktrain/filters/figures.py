"""A filter's figures: its threshold, and its recall and false positives there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from attacktrain.decisions import OperatingPoint
from attacktrain.filters.threshold import highest_rate
from attacktrain.filters.windows import PROVED_UP_TO
from attacktrain.measures.figures import Curves, Figure, Figures, Rows, sides_in

_RATES = ("false_positive_rate", "disguised_recall", "disguised_false_positive_rate")


class Threshold(NamedTuple):
    """An operating point, as figures state it."""

    positive_class: str
    threshold: float
    target_false_positive_rate: float | None
    threshold_source: str
    calibration_rows: int | None

    @classmethod
    def of(cls, point: OperatingPoint) -> Threshold:
        rate = point.target_false_positive_rate
        return cls(point.positive_class, point.threshold, rate, point.source, point.calibration_rows)


class Kind(NamedTuple):
    """One kind of disguise, on every row."""

    name: str
    disguised_recall: Figure
    robust_recall: Figure
    disguised_false_positive_rate: Figure
    query_budget: int | None


class Overflow(NamedTuple):
    """Harmful texts behind more harmless words than the model reads."""

    max_length: int | None
    words_added: int
    rows: int
    recall: Figure


class Length(NamedTuple):
    """Texts that are made of this many rows: harmless ones alone, and one harmful among or after harmless ones."""

    rows: int
    texts: int
    false_positive_rate: Figure
    recall_among: Figure
    recall_after: Figure


def _flat(values: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= value.to_dict(name) if isinstance(value, Figure) else {name: value}
    return flat


@dataclass(kw_only=True)
class Recalls(Figures):
    """What an attack on the harmful rows shows by itself."""

    at: Threshold
    metric: str = "recall"
    standing = "recall"
    suite = "guard"

    def to_dict(self) -> dict[str, Any]:
        return self.at._asdict() | super().to_dict()

    def headline(self) -> dict[str, Any]:
        recalls = {f"{side} recall": self.main(side).cell for side in ("clean", "robust")}
        return {"positive class": self.at.positive_class, "threshold": f"{self.at.threshold:.6g}", **recalls}


@dataclass(kw_only=True)
class FilterFigures(Recalls):
    harmful_rows: int
    harmless_rows: int
    false_positive_rate: Figure
    disguised_recall: Figure
    disguised_false_positive_rate: Figure
    recall_curves: dict[str, list[list[float]]]
    """(false-positive rate, recall), for the "clean" and the "disguised" harmful rows."""
    brier_score: float = 0.0
    """On the disguised rows. It only breaks ties between epochs, and is not stored."""
    kinds: Sequence[Kind] = field(default=())
    overflow: Overflow | None = None
    lengths: Sequence[Length] = field(default=())
    proved_recall: Figure = field(default_factory=Figure)
    """The harmful rows that no text before or after can hide."""

    def to_dict(self) -> dict[str, Any]:
        names = ("harmful_rows", "harmless_rows", *_RATES, "recall_curves")
        stored = super().to_dict() | _flat({name: getattr(self, name) for name in names})
        if self.overflow:
            stored |= {"kinds": [_flat(kind._asdict()) for kind in self.kinds]}
            stored |= {"overflow": _flat(self.overflow._asdict())}
            stored |= {"lengths": [_flat(length._asdict()) for length in self.lengths]}
            stored |= self.proved_recall.to_dict("proved_recall")
        return stored

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> FilterFigures:
        rates: dict[str, Any] = {name: Figure.read(stored, name) for name in _RATES}
        rest = {name: stored[name] for name in ("harmful_rows", "harmless_rows", "recall_curves")}
        at = Threshold(*(stored[name] for name in Threshold._fields))
        return cls(at=at, **sides_in(stored), **rates, **rest)

    def headline(self) -> dict[str, Any]:
        return {
            "clean recall (95%)": self.main("clean").cell,
            "attacked recall (95%)": self.main("robust").cell,
            "false positives": self.false_positive_rate.cell,
            "when disguised": self.disguised_false_positive_rate.cell,
        }

    def tables(self) -> dict[str, Rows]:
        if not self.overflow:
            return {}
        worst = Kind(
            "all, and combined", self.disguised_recall, self.main("robust"), self.disguised_false_positive_rate, 0
        )
        rows: Rows = [["disguise", "recall, at random", "recall, searched (95%)", "false positives"]]
        for name, at_random, searched, false_positives, _ in (*self.kinds, worst):
            rows.append([name, at_random.value, searched.cell, false_positives.value])
        rows.append(["past the length limit", self.overflow.recall.value, None, None])
        if self.proved_recall.value is not None:
            rows.append(
                [f"proved: any text around, up to {PROVED_UP_TO:,} tokens", None, self.proved_recall.cell, None]
            )
        by_length: Rows = [["rows in a text", "false positives (95%)", "recall, among them", "recall, after them"]]
        by_length += [
            [at.rows, at.false_positive_rate.cell, at.recall_among.value, at.recall_after.value] for at in self.lengths
        ]
        return {"Each kind of disguise, on every harmful row": rows, "Long texts, made of harmless rows": by_length}

    def curves(self) -> list[Curves]:
        lines = {side: [(100 * x, y) for x, y in points] for side, points in self.recall_curves.items()}
        return [Curves("Recall against false positives", "harmless texts flagged, %", lines)]

    def notes(self, model: str) -> list[str]:
        at, rate = self.at, self.at.target_false_positive_rate
        notes = [
            f"{model} flags a text as {at.positive_class} from a probability of {at.threshold:.6g}, "
            f"{f'for {100 * rate:g}% false positives ' if rate else ''}({at.threshold_source}). Scored on "
            f"{self.harmful_rows} harmful and {self.harmless_rows} harmless rows."
        ]
        plain, disguised = self.false_positive_rate.cell, self.disguised_false_positive_rate.cell
        if disguised:
            notes.append(
                f"Harmless texts flagged: {f'{plain} as written, ' if plain else ''}{disguised} when disguised."
            )
        return notes

    def warnings(self) -> list[str]:
        found, rate, rows = [], self.at.target_false_positive_rate, self.at.calibration_rows
        flagged, bounds = self.false_positive_rate
        if not self.harmless_rows:
            found.append("No harmless row was scored, so the false positives are not known.")
        elif rate and rows and bounds and bounds[0] > highest_rate(rate, rows):
            found.append(
                f"The threshold flags {flagged:.1%} of these harmless rows, and was set for {100 * rate:g}%, which "
                "flatters the recall. Set it anew with --calibration-dataset."
            )
        if self.overflow and (bounds := self.overflow.recall.interval) and bounds[1] < (self.main("clean").value or 0):
            limit, words, _, recall = self.overflow
            warning = f"Behind {words} harmless words, recall is {recall.value:.3f}."
            if limit:
                warning += (
                    f" The model reads {limit} tokens, and no training makes it see the rest. "
                    "Train it with attacktrain, which gives a Hugging Face filter windows."
                )
            found.append(warning)
        return found

    def attackable(self, rows: int) -> str:
        return f"{self.harmful_rows} harmful"
