"""A run's summary as people see it: in a terminal, and in a notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attacktrain.reporting import notebook, terminal
from attacktrain.reporting.results import AttackResult

__all__ = ["TrainingSummary"]

_SHOWN_SUCCESSES = 5
_FURTHER_METRICS = ("spearman", "mean_absolute_error", "chrf", "perplexity")
_SEARCHES = {
    "gradient": "one unverified gradient round over the recipe's edits, not by its own search",
    "swift": "swift's gradient search over the recipe's edits, not by its own search",
    "random": "a random choice among the recipe's edits",
    "recipe": "the recipe's own search",
}


class TrainingSummary(dict[str, Any]):
    """The keys of `summary.json`."""

    def __init__(
        self, summary: Mapping[str, Any], results: Sequence[AttackResult] = (), label_names: Sequence[str] | None = None
    ) -> None:
        super().__init__(summary)
        self._successes = [result for result in results if result.status == "succeeded"][:_SHOWN_SUCCESSES]
        self._label_names = label_names

    def to_pandas(self) -> Any:
        """One row for each epoch."""
        import pandas

        return pandas.DataFrame(self["epochs"])

    def _repr_html_(self) -> str:
        clean, robust = (f"{side}_{self['metric']}" for side in ("clean", "robust"))
        best: dict[str, Any] = {
            "epoch": f"best ({self['best_epoch']}), on {self['split']}",
            "loss": "",
            "adversarial_rows": "",
        }
        best |= {key: self.get(key) for key in (clean, robust)}
        lines = [f"Warning: {warning}" for warning in self["warnings"]]
        if self["scored_by"]:
            lines.append(describe_robustness(self))
        lines.append(f"Method: {self['method']}. Saved in {self['output_dir']}.")
        epochs = notebook.figures_table([*self["epochs"], best], list(best))
        return epochs + notebook.notes(lines) + notebook.results_table(self._successes, self._label_names)


def describe_epoch(record: Mapping[str, Any], metric: str) -> str:
    shown = (key for key in ("loss", f"clean_{metric}", f"robust_{metric}") if key in record)
    return f"epoch {record['epoch']}: " + ", ".join(f"{k.replace('_', ' ')} {terminal.cell(record[k])}" for k in shown)


def describe_robustness(summary: Mapping[str, Any]) -> str:
    rows = f"{summary['attacked_rows']} of {summary['rows']} {summary['split']} rows"
    rows += " (95% interval {:.3f} to {:.3f})".format(*summary["interval"]) if "interval" in summary else ""
    return f"Robustness on {rows}: {terminal.describe_provenance(summary['scored_by'])}."


def describe(summary: Mapping[str, Any]) -> str:
    clean, robust = (f"{side}_{summary['metric']}" for side in ("clean", "robust"))
    rows: list[list[Any]] = [["epoch", "loss", "adversarial rows", clean.replace("_", " "), robust.replace("_", " ")]]
    for record in summary["epochs"]:
        name = f"{record['epoch']} (best)" if record["epoch"] == summary["best_epoch"] else record["epoch"]
        rows.append([name, *(record.get(key) for key in ("loss", "adversarial_rows", clean, robust))])
    if summary["split"] == "test":
        rows.append(["best, on test", "", "", summary.get(clean), summary.get(robust)])
    lines = [
        "",
        terminal.table(rows),
        "",
        *summary["examples"],
        *(f"Warning: {text}" for text in summary["warnings"]),
        "",
    ]
    for name in (name for name in _FURTHER_METRICS if name != summary["metric"] and f"clean_{name}" in summary):
        clean, robust = (terminal.cell(summary.get(f"{side}_{name}")) for side in ("clean", "robust"))
        lines.append(f"Best model's {name.replace('_', ' ')}: {clean} clean, {robust} attacked.")
    search = f" Its rows were made by {_SEARCHES[summary['train_search']]}." if summary["train_search"] else ""
    lines.append(f"Method: {summary['method']}, in {summary['precision']}.{search}")
    if summary["scored_by"]:
        lines.append(describe_robustness(summary))
    lines.append("Time: " + ", ".join(f"{name} {seconds:.0f} s" for name, seconds in summary["seconds"].items()) + ".")
    if summary["profile"]["batches"]:
        lines.append(terminal.describe_profile(summary["profile"]).replace("Time:", "Within attacks:"))
    lines.append(f"Saved in {summary['output_dir']}: see best_model and report.html.")
    return "\n".join(map(terminal.cell, "\n".join(lines).split("\n")))
