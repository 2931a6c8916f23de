"""An evaluation's part in cases: replaying a file on each model, and keeping what the attacks found."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from attacktrain.data import DataOptions, load_examples
from attacktrain.errors import UsageError
from attacktrain.evaluation.cases import Case, Replay, cases_table, outcomes_of, read_cases, write_cases
from attacktrain.evaluation.comparison import in_terms_of
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.evaluation.findings import ModelFindings
from attacktrain.evaluation.subject import Subject
from attacktrain.measures import Figures, Measure
from attacktrain.measures.answers import Answerer
from attacktrain.messages import warn
from attacktrain.models.processes import Processes
from attacktrain.models.victims.victims import Victim
from attacktrain.tasks import get_task


class Replayer:
    """Reads the cases for each model before any is run. `options` is None where they describe a data set instead."""

    def __init__(self, source: object, options: DataOptions | None, victims: Sequence[Victim]) -> None:
        options = options or DataOptions()
        table = cases_table(source, options)
        self.cases = [read_cases(table, options, victim) for victim in victims]

    def replay(self, models: Sequence[Answerer]) -> list[dict[str, Any]]:
        replays: list[Replay] = []
        for cases, model in zip(self.cases, models):
            replays.append(Replay.of(outcomes_of(cases, model), replays[0] if replays else None))
        if len(replays) > 1:  # The first is what the others are compared with.
            replays[0].newly_failed = []
        return [replay.to_dict() for replay in replays]


def cases_alone(
    names: Sequence[str], victims: Sequence[Victim], measure: Measure, args: EvalArgs, processes: Processes
) -> tuple[list[ModelFindings], list[Answerer]]:
    """Each model with no figures on a data set, and at its threshold."""
    found, answerers, no_rows = [], [], load_examples([("", 0)])[:0]
    for name, victim in zip(names, victims):
        bound = measure.bind(get_task(victim.task), victim)
        if bound.needs_spare_rows(victim):
            raise UsageError(f"{name} has no threshold to replay cases at. Give --threshold or --calibration-dataset.")
        record = processes.on_main(lambda: bound.settle(victim, no_rows, args.random_seed))  # noqa: B023
        figures: dict[str, Any] = {"model": name, "task": victim.task, "attacks": [], "warnings": []}
        figures |= dict.fromkeys(["clean_accuracy", "robust_accuracy", "interval"])
        figures |= {"method": record.method, "trained_against": record.trained_against}
        found.append(ModelFindings(figures, Figures(metric=bound.metric), []))
        answerers.append(Answerer(victim, record))
    return found, answerers


def save_cases(path: Path, subjects: Sequence[Subject], found: Sequence[ModelFindings]) -> None:
    """Every model's successes that were not judged invalid. One that the last model fails is a known failure."""
    last, cases = subjects[-1], dict[Any, Case]()
    for subject, model in zip(subjects, found):
        margin = getattr(subject.runs[0].attack.goal, "margin", None)
        kept = [result for result in model.results if result.status == "succeeded"]
        kept = [result for result in kept if result.index not in model.verdicts or model.verdicts[result.index].valid]
        labels = in_terms_of(last.victim, subject.victim, [result.perturbed_label for result in kept])
        for result, label in zip(kept, labels):
            kind, label = model.broken_by[result.index], label if subject.has_labels else None
            cases.setdefault(result.perturbed, Case(result.perturbed, label, kind, result.original, True, margin))
    if not cases:
        warn(f"No attack found a failure, so {path} is not written.")
        return
    outcomes = outcomes_of(list(cases.values()), last.answerer)
    write_cases(path, [outcome.case._replace(known_failure=not outcome.passed) for outcome in outcomes], last.victim)
