"""What an evaluation found, as data, as text and as a page."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from attacktrain.evaluation import gates, paper, report, tables
from attacktrain.evaluation.changes import Changes
from attacktrain.measures import Figures
from attacktrain.reporting import terminal
from attacktrain.reporting.files import check_ours
from attacktrain.reporting.results import AttackResult

if TYPE_CHECKING:
    from attacktrain.evaluation.validity import Verdict

__all__ = ["Evaluation", "ModelFindings"]

EVALUATION_FORMAT = 1
_FAILURES_SHOWN = 10


class BeforeAndAfter(NamedTuple):
    """One figure of a run's model, beside its baseline's if it has one."""

    name: str
    where: str
    rows: int | None
    before: float | None
    after: float
    change: str | None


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
    answers: Sequence[Any] = ()
    """To each scored row as it is."""
    held: Sequence[bool] = ()
    """Whether each of `results` was right to the end."""
    run: tuple[str, int] | None = None
    """What its training shares with that of other seeds, and its seed."""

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
        changes: The clean rows that the last model answers unlike the first.
        next_step: A sentence, and the command that it advises.
        verdict: For a run's report: what training came to, in words.
        before_and_after: The figures behind it.
    """

    models: list[ModelFindings]
    comparisons: list[dict[str, Any]]
    settings: dict[str, Any]
    profile: dict[str, Any]
    changes: Changes | None = None
    next_step: tuple[str, str] | None = None
    verdict: str | None = None
    before_and_after: Sequence[BeforeAndAfter] = ()

    @property
    def gates(self) -> list[gates.Gate]:
        return list(gates.gates_of(self))

    @property
    def passed(self) -> bool:
        """Whether every gate is passed. `fail_under` tests the robust figure, or the clean one if none was attacked."""
        return all(gate.passed for gate in self.gates)

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {"models": [model.figures for model in self.models], "comparisons": self.comparisons}
        if self.changes:
            found |= {"changes": self.changes.to_dict(), "changes_by_class": self.changes.by_class()}
        if self.models[0].measured.clean:
            found["table"] = paper.by_seed(self.models)
        rest = {"passed": self.passed, "profile": self.profile}
        return {"format_version": EVALUATION_FORMAT, **self.settings, **found, **rest}

    def to_pandas(self) -> Any:
        """One row for each model."""
        import pandas

        return pandas.json_normalize([model.figures for model in self.models])

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One HTML file that opens offline."""
        check_ours(Path(path).expanduser(), "--report", report.MARK)
        report.write_report(self, Path(path).expanduser())

    def __repr__(self) -> str:
        parts = [terminal.table(rows) for _, rows in tables.all_tables(self)]
        parts += map(terminal.table, filter(None, [tables.new_failures(self.models[-1], _FAILURES_SHOWN)]))
        notes = [*tables.notes(self), *(f"Warning: {warning}" for warning in tables.warnings(self))]
        notes += [terminal.describe_profile(self.profile)]
        notes += [f"Failed: {gate.model}: {gate.message}." for gate in self.gates if not gate.passed]
        if self.next_step:
            notes.append(": ".join(self.next_step))
        return "\n\n".join([*parts, "\n".join(map(terminal.cell, notes))])

    def _repr_html_(self) -> str:
        return report.summary_html(self)
