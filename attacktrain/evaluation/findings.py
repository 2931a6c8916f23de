"""What an evaluation found, as data, as text and as a page."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attacktrain.evaluation import report, tables
from attacktrain.measures import Figures
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult

if TYPE_CHECKING:
    from attacktrain.evaluation.validity import Verdict

__all__ = ["Evaluation", "ModelFindings"]

EVALUATION_FORMAT = 1


@dataclass(repr=False)
class ModelFindings:
    figures: dict[str, Any]
    """This model's entry in `Evaluation.to_dict()["models"]`."""
    measured: Figures
    results: Sequence[AttackResult]
    """The worst case of each row."""
    label_names: Sequence[str] | None = None
    broken_by: Mapping[int, str] = field(default_factory=dict)
    """By a result's `index`: the attack that it came from."""
    verdicts: Mapping[int, Verdict] = field(default_factory=dict)
    epochs: Sequence[Mapping[str, Any]] = ()
    blends: Sequence[tables.Blend] = ()

    @property
    def gated_side(self) -> str:
        return "robust" if self.figures["attacks"] else "clean"


@dataclass(repr=False)
class Evaluation:
    """What `evaluate` found. It prints as tables, in a terminal and in a notebook.

    Args:
        models: For each model, its `figures` and the worst case of each row.
        comparisons: A paired test for each two models.
        settings: The suite, rows, seed and budget.
        profile: Where the time went.
    """

    models: list[ModelFindings]
    comparisons: list[dict[str, Any]]
    settings: dict[str, Any]
    profile: dict[str, Any]

    @property
    def passed(self) -> bool:
        """Whether every model reaches `fail_under`: its robust figure, or its clean one if nothing attacked it."""
        least = self.settings.get("fail_under")
        return least is None or all((m.measured.main(m.gated_side).value or 0) >= least for m in self.models)

    def to_dict(self) -> dict[str, Any]:
        found = {"models": [model.figures for model in self.models], "comparisons": self.comparisons}
        rest = {"passed": self.passed, "profile": self.profile}
        return {"format_version": EVALUATION_FORMAT, **self.settings, **found, **rest}

    def to_pandas(self) -> Any:
        """One row for each model."""
        import pandas

        return pandas.json_normalize([model.figures for model in self.models])

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One HTML file that opens offline."""
        report.write_report(self, Path(path).expanduser())

    def __repr__(self) -> str:
        parts = [terminal.table(rows) for _, rows in tables.all_tables(self)]
        notes = [*tables.notes(self), *(f"Warning: {warning}" for warning in tables.warnings(self))]
        notes += [terminal.describe_profile(self.profile)]
        if not self.passed:
            figure = f"{self.models[0].gated_side} {self.models[0].measured.metric}".replace("_", " ")
            notes.append(f"Failed: a {figure} is under {self.settings['fail_under']}.")
        return "\n\n".join([*parts, "\n".join(map(terminal.cell, notes))])

    def _repr_html_(self) -> str:
        return report.summary_html(self)
