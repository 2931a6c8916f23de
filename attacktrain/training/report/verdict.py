"""A run's model beside its baseline: clean, attacked and under each kind of edit, and what that comes to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attacktrain.evaluation.findings import BeforeAndAfter
from attacktrain.measures import Measure
from attacktrain.measures.statistics import paired_interval, paired_test
from attacktrain.reporting.results import AttackResult
from attacktrain.task_specs import spec_of
from attacktrain.tasks.classification import is_robust
from attacktrain.training.budget import drop_of
from attacktrain.training.scoring import Scores

_SAME = "no clear change"


def held(results: Sequence[AttackResult], task: str) -> list[bool]:
    return [is_robust(result) if spec_of(task).has_classes else result.status == "failed" for result in results]


def differences(measure: Measure, task: str, baseline: Scores, chosen: Scores) -> dict[str, list[float]]:
    """The 95% intervals of the gain in the clean figure, and in the share of rows that the attack cannot break."""
    low, high = drop_of(measure, baseline, chosen)[1]
    found = {"clean": [0 - high / 100, 0 - low / 100]}
    if chosen.results:
        test = paired_test(held(baseline.results, task), held(chosen.results, task))
        found["robust"] = paired_interval(test, len(chosen.results))
    return found


def _change(interval: Sequence[float] | None, difference: float) -> str:
    """Where the figure is no share of rows, such as an F1, it must agree with the rows."""
    low, high = interval or (0, 0)
    return "better" if min(low, difference) > 0 else "worse" if max(high, difference) < 0 else _SAME


def _listed(phrases: Sequence[str]) -> str:
    if len(phrases) < 2:
        return "".join(phrases)
    return f"{', '.join(phrases[:-1])} and {phrases[-1]}"


def before_and_after(summary: Mapping[str, Any], measure: Measure) -> list[BeforeAndAfter]:
    found, lines = summary.get("trade_off"), []
    attack = (summary.get("scored_by") or {}).get("recipe")
    for side, where, rows in (
        ("clean", "on clean rows", "rows"),
        ("robust", f"against the {attack} attack", "attacked_rows"),
    ):
        after = measure.read(summary).main(side).value
        before = measure.read(found["baseline"]).main(side).value if found else None
        if after is not None:
            interval = (summary.get("difference_intervals") or {}).get(side)
            change = None if before is None else _change(interval, after - before)
            lines.append(BeforeAndAfter(f"{side} {measure.metric}", where, summary[rows], before, after, change))
    for kind in summary.get("kinds_of_edit") or ():
        name, figures = kind["kind"], (kind["rows"], kind.get("baseline"), kind["kept"], kind.get("verdict"))
        lines.append(BeforeAndAfter(f"unmoved by {name} edits", f"on {name} edits", *figures))
    return lines


def in_words(lines: Sequence[BeforeAndAfter], continued: bool) -> str:
    if not lines:
        return "No verdict: no held-out rows are left to test this model on."
    if not any(line.change for line in lines):
        return "No verdict: there is no baseline to compare this model with."
    baseline = "the model as it came" if continued else "a plain fine-tune"
    better, worse = (_listed([line.where for line in lines if line.change == way]) for way in ("better", "worse"))
    if worse:
        return f"This model does worse than {baseline} {worse}." + (f" It does better {better}." if better else "")
    if better:
        return f"This model does better than {baseline} {better}. Nothing got clearly worse."
    return f"This model is neither clearly better nor clearly worse than {baseline}."
