"""What an `Attacker` hands back: a list and a dict that also show themselves in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from attacktrain.reporting import notebook, terminal
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.tags import is_tagged

__all__ = ["AttackSummary", "Results"]

TOTALS = ("rows", "succeeded", "failed", "skipped", "errored", "success_rate", "mean_words_changed", "mean_queries")
INTERRUPTED = "Interrupted. These are the rows that had ended, and quick ones end first, so quote no rate from them."
_COLUMNS = (
    *("index", "status", "stop_reason", "original", "perturbed", "label", "original_output", "perturbed_output"),
    *("original_score", "perturbed_score", "words_changed", "queries", "error"),
)


class AttackSummary(dict[str, Any]):
    """The keys of `attacktrain attack --json`."""

    def _repr_html_(self) -> str:
        lines = [f"Warning: {warning}" for warning in self["warnings"]]
        if self.get("made_by"):
            lines.append(f"Made by: {terminal.describe_provenance(self['made_by'])}.")
        return notebook.figures_table([self], TOTALS) + notebook.notes(lines)


class Results(list[AttackResult]):
    """A list of results. `Results(read_results(path))` makes one from a file.

    Args:
        results: The results.
        text_columns: The names of their fields.
        label_names: The classes, in the order of the model's outputs.
        made_by: The model, recipe and limits that made them.
    """

    def __init__(
        self,
        results: Iterable[AttackResult] = (),
        text_columns: Sequence[str] | None = None,
        label_names: Sequence[str] | None = None,
        made_by: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(results)
        self.text_columns, self.label_names, self.made_by = text_columns, label_names, made_by
        self.interrupted = False
        self.input_warnings: list[str] = []
        """The diagnostics that the results themselves do not show."""

    def to_pandas(self) -> Any:
        """One row for each result."""
        import pandas

        return pandas.DataFrame([[getattr(result, name) for name in _COLUMNS] for result in self], columns=_COLUMNS)

    def to_dataset(self) -> Any:
        """The successes as a `datasets.Dataset` to train on: the adversarial texts, with their true labels."""
        import datasets

        width = self[0].num_fields if self else 1
        names = self.text_columns or (["text"] if width == 1 else [f"text{i + 1}" for i in range(width)])
        found = [result for result in self if result.status == "succeeded"]
        fields = [[r.perturbed] if isinstance(r.perturbed, str) else r.perturbed for r in found]
        columns = {name: [row[i] for row in fields] for i, name in enumerate(names)}
        labels = [result.perturbed_label for result in found]
        if found and is_tagged(labels[0]):
            tokens, tags = ([[pair[side] for pair in tagged] for tagged in labels] for side in (0, 1))
            return datasets.Dataset.from_dict({"tokens": tokens, "tags": tags})
        if found and isinstance(labels[0], list):
            known = self.label_names or [str(at) for at in range(len(labels[0]))]
            # -1 marks a label that the data does not rate.
            given = [[name for name, mark in zip(known, marks) if mark > 0] for marks in labels]
            return datasets.Dataset.from_dict({**columns, "labels": given})
        dataset = datasets.Dataset.from_dict({**columns, "label": labels})
        if self.label_names and found:
            return dataset.cast_column("label", datasets.ClassLabel(names=list(self.label_names)))
        return dataset

    def _repr_html_(self) -> str:
        summary = AttackSummary(Totals.of(self).to_dict(), made_by=self.made_by)
        summary["warnings"] = [*self.input_warnings, *summary["warnings"]]
        if self.interrupted:
            summary["warnings"].append(INTERRUPTED)
        return summary._repr_html_() + notebook.results_table(self, self.label_names)
