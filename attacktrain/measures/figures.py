"""What a measure found, as typed values. Only this file and its subclasses know their keys in JSON."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from attacktrain.measures.statistics import interval

Rows = list[list[Any]]
Points = list[tuple[float, float]]
_INTERVAL_KEYS = {f"{side}_accuracy": f"{side}_interval" for side in ("clean", "unseen", "proved")}
_INTERVAL_KEYS["robust_accuracy"] = "interval"
_TITLES = {"unseen": "under unseen attacks", "proved": "proved against word swaps"}


class Figure(NamedTuple):
    """One number.

    Args:
        value: None where there was no row to measure.
        interval: Its 95% interval, if that is known.
    """

    value: float | None = None
    interval: Sequence[float] | None = None

    @classmethod
    def share(cls, hits: float, rows: int) -> Figure:
        return cls(hits / rows, interval(round(hits), rows)) if rows else cls()

    @classmethod
    def of(cls, marks: Iterable[Any]) -> Figure:
        """The share of the marks that are true."""
        marks = list(map(bool, marks))
        return cls.share(sum(marks), len(marks))

    @classmethod
    def read(cls, stored: Mapping[str, Any], name: str) -> Figure:
        return cls(stored.get(name), stored.get(_INTERVAL_KEYS.get(name, f"{name}_interval")))

    def to_dict(self, name: str) -> dict[str, Any]:
        if self.value is not None and self.interval is None:
            return {name: self.value}
        return {name: self.value, _INTERVAL_KEYS.get(name, f"{name}_interval"): self.interval}

    @property
    def cell(self) -> str | float | None:
        """As a table shows it."""
        return (
            self.value
            if self.interval is None
            else f"{self.value:.3f} ({self.interval[0]:.3f} to {self.interval[1]:.3f})"
        )


class Curves(NamedTuple):
    """Lines for a chart of the report. The charts of several models are joined by their title."""

    title: str
    x_title: str
    lines: dict[str, Points]


@dataclass(kw_only=True)
class Figures:
    """One model's figures on some rows. A subclass may hold more, and show it through `tables` and `notes`.

    Args:
        metric: The name of the figure that stands for the model's quality, and that `--fail-under` tests.
        clean: By their names.
        robust: The same under attack. Empty if nothing was attacked.
        further: `eval` adds the accuracy that is "proved", and that under "unseen" attacks.
    """

    metric: str
    clean: dict[str, Figure] = field(default_factory=dict)
    robust: dict[str, Figure] = field(default_factory=dict)
    further: dict[str, Figure] = field(default_factory=dict)
    standing: ClassVar[str] = "accuracy"
    """What the share of a classifier's attacked rows that stay right is called."""
    suite: ClassVar[str | None] = None
    """The suite to advise for such a model, if not the default."""

    def main(self, side: str) -> Figure:
        """The metric, "clean" or "robust"."""
        return {"clean": self.clean, "robust": self.robust}[side].get(self.metric, Figure())

    def _named(self) -> dict[str, Figure]:
        sides = {"clean": self.clean, "robust": self.robust}
        return {f"{side}_{name}": figure for side, figures in sides.items() for name, figure in figures.items()}

    def to_dict(self) -> dict[str, Any]:
        """Its keys in `--json`, `summary.json` and `metrics.jsonl`."""
        named = self._named() | {f"{side}_accuracy": figure for side, figure in self.further.items()}
        return {key: value for name, figure in named.items() for key, value in figure.to_dict(name).items()}

    def headline(self) -> dict[str, Any]:
        """The model's cells in the first table, by their columns' titles."""
        cells = {
            name.replace("_", " ") + (" (95%)" if figure.interval else ""): figure.cell
            for name, figure in self._named().items()
            if figure.value is not None
        }
        return cells | {_TITLES[side]: figure.cell for side, figure in self.further.items()}

    def tables(self) -> dict[str, Rows]:
        """Further tables by their titles, each with its header first."""
        return {}

    def curves(self) -> list[Curves]:
        return []

    def notes(self, model: str) -> list[str]:
        """Sentences on how these figures came about. `model` is what to call it."""
        return []

    def warnings(self) -> list[str]:
        return []

    def attackable(self, rows: int) -> str:
        """How many of the scored rows could be attacked, in words that go before "rows"."""
        return str(rows)


def sides_in(stored: Mapping[str, Any]) -> dict[str, Any]:
    """`clean` and `robust`, from a record that holds what `Figures.to_dict` gave among other entries."""
    sides: dict[str, dict[str, Figure]] = {"clean": {}, "robust": {}}
    for key, value in stored.items():
        side, _, name = key.partition("_")
        if side in sides and isinstance(value, int | float) and name not in ("loss", "rows"):
            sides[side][name] = Figure.read(stored, key)
    return sides
