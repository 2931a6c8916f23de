"""A run's summary as people see it: in a terminal, and in a notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attacktrain.evaluation import tables
from attacktrain.measures import Figure, Measure
from attacktrain.measures.agreement import AGREEMENT
from attacktrain.reporting import notebook, terminal
from attacktrain.reporting.results import AttackResult
from attacktrain.training.job import Job
from attacktrain.training.report import verdict
from attacktrain.training.report.card import CHANGES_FILE, about_folding, about_reading, blends_of, next_step
from attacktrain.training.report.summary import SummaryFields

__all__ = ["TrainingSummary"]

_SHOWN_SUCCESSES = 5
_FURTHER_METRICS = ("spearman", "mean_absolute_error", "chrf", "perplexity", "precision", "recall", "macro_f1")
_SEARCHES = {
    "gradient": "one unverified gradient round over the recipe's edits, not by its own search",
    "swift": "swift's gradient search over the recipe's edits, not by its own search",
    "random": "a random choice among the recipe's edits",
    "recipe": "the recipe's own search",
}


class TrainingSummary(dict[str, Any], SummaryFields):
    """What `Trainer.train` returns: a dict of the keys of `summary.json`, which are also its attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __init__(
        self,
        summary: Mapping[str, object],
        measure: Measure,
        results: Sequence[AttackResult] = (),
        label_names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(summary)
        self._figures, self._blends = measure.read(summary), blends_of(summary, measure)
        self._ways_to_load = about_reading(summary, measure) + about_folding(summary)
        self._successes = [result for result in results if result.status == "succeeded"][:_SHOWN_SUCCESSES]
        self._label_names = label_names
        self._lines = verdict.before_and_after(summary, measure)
        self._verdict = verdict.in_words(self._lines, bool(summary.get("continued")))

    def to_pandas(self) -> Any:
        """One row for each epoch."""
        import pandas

        return pandas.DataFrame(self["epochs"])

    def _repr_html_(self) -> str:
        best: dict[str, Any] = {
            "epoch": f"best ({self['best_epoch']}), on {self['split']}",
            "loss": "",
            "adversarial_rows": "",
        }
        best |= {key: self.get(key) for key in _columns(self)}
        lines = [f"Warning: {warning}" for warning in self["warnings"]]
        lines += describe_changes(self) + self._figures.notes("The best model") + self._ways_to_load
        if self["scored_by"]:
            lines.append(describe_robustness(self))
        lines.append(f"Method: {self['method']}. Saved in {self['output_dir']}.")
        if not self["split"]:
            return notebook.figures_table(self["epochs"], list(best)) + notebook.notes([self._verdict, *lines])
        epochs = notebook.figures_table([*self["epochs"], best], list(best))
        header, *rows = _before_and_after(self)
        outcome = notebook.figures_table([dict(zip(header, row)) for row in rows], header) + notebook.notes(
            [self._verdict]
        )
        return outcome + epochs + notebook.notes(lines) + notebook.results_table(self._successes, self._label_names)


def describe_start(job: Job, hardens: bool, has_baseline: bool) -> str:
    """What was read, and what will be done."""
    splits = {"training": job.train, "validation": job.validation, "test": job.test}
    read = ", ".join(f"{len(rows):,} {name}" for name, rows in splits.items() if rows)
    against = f" against {' and '.join(attack.name for attack in job.attacks)}" if job.attacks else ""
    verb = "Continuing" if job.incoming else "Hardening" if hardens else "Training"
    beside = ", beside a plain fine-tune" if has_baseline and not job.incoming else ""
    epochs = "1 epoch" if job.args.epochs == 1 else f"{job.args.epochs} epochs"
    lines = [f"Read {read} rows.", f"{verb} {job.network.name}{against} for {epochs}{beside}."]
    if job.args.verbose:
        lines.append(terminal.describe_provenance(job.args.to_dict()))
    return "\n".join(map(terminal.cell, lines))


def describe_epoch(record: Mapping[str, object], metric: str, seconds_left: float | None = None) -> str:
    names = {
        "loss": "loss",
        f"clean_{metric}": metric,
        f"quick_{metric}": "after edits",
        f"robust_{metric}": "attacked",
    }
    figures = ", ".join(f"{name} {terminal.cell(record[key])}" for key, name in names.items() if key in record)
    left = f" (about {round(seconds_left / 60)} min of training left)" if seconds_left and seconds_left > 45 else ""
    return f"epoch {record['epoch']}: {figures}{left}"


def describe_robustness(summary: TrainingSummary) -> str:
    figures = summary._figures
    rows = f"{summary.attacked_rows} of {figures.attackable(summary['rows'])} {summary.split} rows"
    if bounds := figures.main("robust").interval:
        rows += " (95% interval {:.3f} to {:.3f})".format(*bounds)
    return f"Robustness on {rows}: {terminal.describe_provenance(summary['scored_by'])}."


def describe_trade_off(summary: TrainingSummary) -> list[str]:
    """The baseline, the chosen model, and the models between them."""
    if not (found := summary.get("trade_off")):
        return []
    keys = [f"{side}_{summary['metric']}" for side in ("clean", "robust")]
    change, high, low = (0 - points for points in (found["clean_drop"], *found["clean_drop_interval"]))
    drop = f"{change:+.1f} clean points (95% interval {low:+.1f} to {high:+.1f}) on {found['rows']} rows"
    gains = [
        f"{k.replace('_', ' ')} {found['baseline'][k]:.3f} → {summary[k]:.3f}" for k in keys if k in found["baseline"]
    ]
    lines = [terminal.table(tables.trade_off(summary._blends, "on validation rows")), ""]
    if summary["metric"] != AGREEMENT:
        limit = f"--max-clean-drop is {found['max_clean_drop']:g}"
        lines.append(f"The chosen model differs from the baseline by {drop}; {limit}.")
    if not gains:
        return lines
    baseline = "the model as it came" if summary.get("continued") else "the baseline, which trained as long"
    return [*lines, f"From {baseline}, on {summary['split']} rows: {', '.join(gains)}."]


def describe_changes(summary: TrainingSummary) -> list[str]:
    if not (changes := summary.get("changes")):
        return []
    outcomes = "".join(f", {changes[name]} {name}" for name in ("fixed", "broken") if name in changes)
    most = summary["trade_off"]["max_changed"]
    limit = "" if most is None else f" --max-changed held the validation rows to {100 * most:g}%."
    counts = f"{changes['changed']} of {changes['rows']} {summary['split']} rows ({summary['changed_predictions']:.1%})"
    return [f"Changed predictions: {counts}{outcomes}; {CHANGES_FILE} lists them.{limit}"]


def _columns(summary: Mapping[str, Any]) -> list[str]:
    clean, quick, robust = (f"{side}_{summary['metric']}" for side in ("clean", "quick", "robust"))
    return [clean, quick, robust] if any(quick in record for record in summary["epochs"]) else [clean, robust]


def _before_and_after(summary: TrainingSummary) -> list[list[Any]]:
    title, lines = f"on {summary['split']} rows", summary._lines
    if not any(line.change for line in lines):
        return [[title, "rows", "this model"], *([line.name, line.rows, line.after] for line in lines)]
    rows = ([line.name, line.rows, line.before, line.after, line.change] for line in lines)
    return [[title, "rows", "baseline", "this model", "change"], *rows]


def describe(summary: TrainingSummary, already_said: Sequence[str], verbose: bool) -> str:
    """One table, the verdict, where the model is, and the next command."""
    lines = _details(summary) if verbose else []
    lines += [f"Warning: {text}" for text in summary["warnings"] if text not in already_said]
    if summary["split"]:
        lines += ["", terminal.table(_before_and_after(summary))]
    lines += ["", summary._verdict, *describe_changes(summary)]
    lines += summary._figures.notes("The model")[:1] + summary._ways_to_load[:1]
    lines.append(f"Saved in {summary['output_dir']}: see best_model and report.html.")
    if summary["trained_against"]:
        lines.append(": ".join(next_step(summary, summary._figures.suite)))
    return "\n".join(map(terminal.cell, "\n".join(lines).split("\n")))


def _details(summary: TrainingSummary) -> list[str]:
    keys = _columns(summary)
    rows: list[list[Any]] = [["epoch", "loss", "adversarial rows", *(key.replace("_", " ") for key in keys)]]
    for record in summary["epochs"]:
        name = f"{record['epoch']} (best)" if record["epoch"] == summary["best_epoch"] else record["epoch"]
        rows.append([name, *(record.get(key) for key in ("loss", "adversarial_rows", *keys))])
    if summary["split"]:
        rows.append([f"chosen, on {summary['split']}", "", "", *(summary.get(key, "") for key in keys)])
    lines = ["", terminal.table(rows), "", *summary["examples"], ""]
    if kinds := summary.get("kinds_of_edit"):
        title = f"Predictions that random edits leave as they were, on {summary['split']} rows:"
        lines += [title, terminal.table(tables.harm(kinds)), ""]
    figures = summary._figures
    for name in (name for name in _FURTHER_METRICS if name != figures.metric and name in figures.clean):
        clean, robust = (terminal.cell(side.get(name, Figure()).value) for side in (figures.clean, figures.robust))
        lines.append(f"Best model's {name.replace('_', ' ')}: {clean} clean, {robust} attacked.")
    lines += describe_trade_off(summary) + figures.notes("The best model")[1:]
    made_by = _SEARCHES.get(summary["train_search"], f"the adversary `{summary['train_search']}`")
    if replaced := (summary.get("edit_table") or {}).get("replaced_by_fit"):
        made_by += f", with each swap's fit score in place of {' and '.join(replaced)}"
    search = f" Its rows were made by {made_by}." if summary["train_search"] else ""
    lines.append(f"Method: {summary['method']}, in {summary['precision']}.{search}")
    lines += summary._ways_to_load[1:]
    if summary["scored_by"]:
        lines.append(describe_robustness(summary))
    lines.append("Time: " + ", ".join(f"{name} {seconds:.0f} s" for name, seconds in summary["seconds"].items()) + ".")
    if summary["profile"]["batches"]:
        lines.append(terminal.describe_profile(summary["profile"]).replace("Time:", "Within attacks:"))
    return lines
