"""`evaluate`: the worst case of several attacks, for one model or for several on the same rows."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from attacktrain.attacks import Attack
from attacktrain.attacks.searches.sampling import SamplingSearch
from attacktrain.data import DataOptions, load_examples
from attacktrain.data.copies import KnownRows
from attacktrain.errors import RunError, UsageError, explaining_memory
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.evaluation.findings import Evaluation, ModelFindings
from attacktrain.evaluation.subject import Subject
from attacktrain.evaluation.suites import build_suite
from attacktrain.evaluation.validity import Judges
from attacktrain.evaluation.victims import reader, victim_and_examples
from attacktrain.filters.choosing import choose_measure
from attacktrain.measures import Measure
from attacktrain.measures.statistics import paired_test
from attacktrain.models.processes import Processes
from attacktrain.profile import Profile
from attacktrain.reporting.files import check_writable
from attacktrain.task_specs import spec_of
from attacktrain.tasks.classification import is_robust

__all__ = ["evaluate"]


@explaining_memory()
def evaluate(
    models: Any,
    dataset: Any,
    eval_args: EvalArgs | None = None,
    *,
    suite: str | None = None,
    attacks: Sequence[Attack | str] | None = None,
    recipe_options: Mapping[str, Any] | None = None,
    train_dataset: Any = None,
    data_options: DataOptions | None = None,
    split: str | None = None,
    measure: Measure | None = None,
    **model_options: Any,
) -> Evaluation:
    """Measures clean accuracy and the worst case of several attacks, for one model or several on the same rows.

    A model with a `positive_class`, in `eval_args` or saved with it, is measured as a filter: by its recall.

    Args:
        models: What `load_victim` takes, a list of such, or a dict of them by name.
        dataset: A list of (text, label), a `datasets.Dataset`, a DataFrame, a file, a folder of splits or a hub name.
        eval_args: The evaluation's settings.
        suite: A fixed set of attacks. By default "standard".
        attacks: Attacks or recipes' names, in place of a suite. An empty list gives the clean figures alone.
        recipe_options: The recipe flags, as for `build_attack`.
        train_dataset: Rows that are also in it are warned of. A run's folder remembers its own.
        data_options: Columns, separator and the like, where a file cannot say.
        split: Of a data set that has several. By default test, else validation, else train.
        measure: Your own way to score and tabulate the models.
        **model_options: Further keywords of `load_victim`.

    Returns:
        The figures, and the results behind them.

    Example:
        >>> from attacktrain import EvalArgs, evaluate
        >>> def model(texts):
        ...     return [[0.5, float("good" in text)] for text in texts]
        >>> rows, args = [("A good film", 1), ("A bad film", 0)], EvalArgs(validity=False, silent=True)
        >>> evaluate(model, rows, args, attacks=["synonyms"]).models[0].figures["robust_accuracy"]
        0.5
    """
    args = eval_args or EvalArgs()
    if suite is not None and attacks is not None:
        raise UsageError("A suite is a fixed set of attacks. Give --suite or --recipe, not both.")
    processes = Processes.join(args.device)
    device = processes.device_name(args.device)
    if args.report:
        processes.on_main(lambda: check_writable(Path(str(args.report)).expanduser(), "--report"))
    model_options |= {"precision": args.precision, "device": device}
    subjects: list[Subject] = []
    for name, model in _named(models):
        victim, examples = victim_and_examples(model, dataset, data_options, split, **model_options)
        subjects.append(Subject(name, victim, examples, args, processes))
    if train_dataset is not None:
        options = replace(data_options or DataOptions(), task=subjects[0].victim.task)
        training_rows = KnownRows.of(load_examples(train_dataset, options, "train"))
        for subject in subjects:
            subject.lineage = subject.lineage._replace(rows=training_rows)
    first = subjects[0]
    if any(
        s.victim.task != first.victim.task or not np.array_equal(s.all_examples.row_ids, first.all_examples.row_ids)
        for s in subjects
    ):
        raise UsageError("These models do not share a task and its rows, so they cannot be compared. Run them apart.")
    if args.fail_under is not None and not (measure or first.classifies or spec_of(first.victim.task).has_lists):
        raise UsageError(
            f"--fail-under tests an accuracy or an F1, and a {first.victim.task} model has none. Leave it out."
        )
    chosen = build_suite(suite, attacks, args.query_budget, **{"device": device, **(recipe_options or {})})
    victims, needed_by = [subject.victim for subject in subjects], chosen.name if chosen.kinds else None
    measure = choose_measure(args, victims, chosen.attacks, measure, reader(data_options), needed_by)
    measures = [measure.bind(subject.task, subject.victim) for subject in subjects]
    # All are scored on the same rows, so what one needs for its threshold is kept back from all.
    keep_spare = any(bound.needs_spare_rows(victim) for bound, victim in zip(measures, victims))
    profile = Profile()
    for number, (subject, bound) in enumerate(zip(subjects, measures), 1):
        subject.prepare(number, chosen, bound, keep_spare, profile)
    judges = None
    # The judges know words. A disguise or a stray character leaves the meaning as it was.
    if args.validity and not all(isinstance(attack.search, SamplingSearch) for attack in chosen.attacks):
        judges = Judges(args.validity_encoder, args.validity_language_model, args.nli_model, device)

    found = [subject.findings(judges) for subject in subjects]
    settings: dict[str, Any] = {"suite": chosen.name, "dataset": first.examples.name, "rows": len(first.scored)}
    settings |= {"seed": args.random_seed, "query_budget": chosen.query_budget, "fail_under": args.fail_under}
    evaluation = Evaluation(found, _comparisons(found) if first.classifies else [], settings, profile.to_dict())
    if processes.is_main and not args.silent:
        print(evaluation, file=sys.stderr)
    try:
        processes.on_main(lambda: evaluation.write_report(args.report) if args.report else None)
    except RunError:
        if processes.is_main and args.silent:  # The figures would be lost with the report.
            print(evaluation, file=sys.stderr)
        raise
    return evaluation


def _named(models: Any) -> list[tuple[str | None, Any]]:
    listed = models if isinstance(models, list | tuple) else [models]
    named: list[Any] = (
        list(models.items()) if isinstance(models, Mapping) else [(_name_of(model), model) for model in listed]
    )
    if not named:
        raise UsageError("There is no model to evaluate.")
    return named


def _name_of(model: Any) -> str | None:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else None


def _comparisons(found: list[ModelFindings]) -> list[dict[str, Any]]:
    return [
        {
            "first": a.figures["model"],
            "second": b.figures["model"],
            "clean": paired_test(*([r.original_output == r.label for r in side.results] for side in (a, b))),
            "robust": paired_test(*(list(map(is_robust, side.results)) for side in (a, b)))
            if a.figures["attacks"]
            else None,
        }
        for a, b in combinations(found, 2)
    ]
