"""What `Trainer.train` hands back: a dict that also shows itself in a notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attacktrain.reporting import notebook, terminal
from attacktrain.reporting.results import AttackResult

__all__ = ["TrainingSummary"]

_SHOWN_SUCCESSES = 5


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
            rows = f"{self['attacked_rows']} rows"
            rows += " (95% interval {:.3f} to {:.3f})".format(*self["interval"]) if "interval" in self else ""
            lines.append(f"Robustness on {rows}: {terminal.describe_provenance(self['scored_by'])}.")
        lines.append(f"Method: {self['method']}. Saved in {self['output_dir']}.")
        epochs = notebook.figures_table([*self["epochs"], best], list(best))
        return epochs + notebook.notes(lines) + notebook.results_table(self._successes, self._label_names)
