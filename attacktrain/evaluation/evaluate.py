"""`evaluate`: the worst case of several attacks, for one model or for several on the same rows."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from attacktrain.attacks import Attack
from attacktrain.attacks.searches.sampling import SamplingSearch
from attacktrain.data import DataOptions, Examples, load_examples
from attacktrain.data.columns import find_column
from attacktrain.data.copies import KnownRows
from attacktrain.data.table import spell
from attacktrain.data.unlabelled import Parts, rereadable, table_of
from attacktrain.errors import RunError, UsageError, explaining_memory
from attacktrain.evaluation.comparison import Comparison
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.evaluation.findings import Evaluation, ModelFindings
from attacktrain.evaluation.outputs import check_outputs, write_outputs
from attacktrain.evaluation.replaying import Replayer, cases_alone, save_cases
from attacktrain.evaluation.suites import build_suite
from attacktrain.evaluation.validity import Judges
from attacktrain.evaluation.victims import reader, victim_and_rows
from attacktrain.filters.choosing import choose_measure
from attacktrain.measures import Measure
from attacktrain.measures.statistics import paired_test
from attacktrain.models.processes import Processes
from attacktrain.profile import Profile
from attacktrain.task_specs import spec_of
from attacktrain.tasks.classification import is_robust

__all__ = ["evaluate"]


@explaining_memory()
def evaluate(
    models: Any,
    dataset: Any = None,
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
    Rows without labels are held to the first model's answers, and their figures are called agreement.

    Args:
        models: What `load_victim` takes, a list of such, or a dict of them by name.
        dataset: A list of (text, label), a `datasets.Dataset`, a DataFrame, a file, a folder of splits or a hub name.
            None if `eval_args.cases` are all that is to be run.
        eval_args: The evaluation's settings.
        suite: A fixed set of attacks. By default "standard".
        attacks: Attacks or recipes' names, in place of a suite. An empty list gives the clean figures alone.
        recipe_options: The recipe flags, as for `build_attack`.
        train_dataset: Rows that are also in it are left out. A run's folder remembers its own.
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
    processes.on_main(lambda: check_outputs(args))
    model_options |= {"precision": args.precision, "device": device}
    named, options = _named(models), data_options or DataOptions()
    if args.cases is not None and suite is None and attacks is None:
        attacks = []
    _refuse_idle_options(args, len(named), dataset is not None, suite is not None or attacks is None or bool(attacks))
    source = rereadable(dataset)
    loaded = [victim_and_rows(model, source, options, split, **model_options) for _, model in named]
    victims, parts = [victim for victim, _ in loaded], [rows for _, rows in loaded]
    names = [name or victim.name for (name, _), victim in zip(named, victims)]
    if any(victim.task != victims[0].task or _ids(rows) != _ids(parts[0]) for victim, rows in loaded):
        raise UsageError("These models do not share a task and its rows, so they cannot be compared. Run them apart.")
    spec = spec_of(victims[0].task)
    if args.fail_under is not None and dataset is not None and not (measure or spec.has_classes or spec.has_lists):
        raise UsageError(f"--fail-under tests an accuracy or an F1, and a {spec.name} model has none. Leave it out.")
    of_answers = {"--cases": args.cases, "--save-cases": args.save_cases}
    of_answers |= {"--max-changed": args.max_changed, "--save-changes": args.save_changes}
    if spec.generative and (flags := [flag for flag, value in of_answers.items() if value is not None]):
        raise UsageError(f"{flags[0]} takes one answer for each text, and a {spec.name} model has none. Leave it out.")
    chosen = build_suite(suite, attacks, args.query_budget, **{"device": device, **(recipe_options or {})})
    needed_by = chosen.name if chosen.kinds else None
    measure = choose_measure(args, victims, chosen.attacks, measure, reader(data_options), needed_by)
    replayer = None if args.cases is None else Replayer(args.cases, options if dataset is None else None, victims)
    settings: dict[str, Any] = {"suite": chosen.name, "dataset": None, "rows": None, "seed": args.random_seed}
    settings |= {"query_budget": chosen.query_budget, "fail_under": args.fail_under}
    further = {"max_changed": args.max_changed, "max_new_failures": args.max_new_failures}
    further |= {"each_attack": args.each_attack or bool(args.table) or None}
    settings |= {key: value for key, value in further.items() if value is not None}
    profile = Profile()
    if dataset is None:
        found, answerers = cases_alone(names, victims, measure, args, processes)
        evaluation = Evaluation(found, [], settings, {})
    else:
        known = None
        if train_dataset is not None:
            known = KnownRows.of(load_examples(train_dataset, replace(options, task=spec.name), "train"))
        comparison = Comparison(names, victims, parts, known, measure, chosen, args, processes, profile)
        subjects = comparison.subjects
        values = _group_values(subjects[0].all_examples, source, options, args.group_by) if args.group_by else None
        judges = None
        # The judges know words. A disguise or a stray character leaves the meaning as it was.
        if args.validity and not all(isinstance(attack.search, SamplingSearch) for attack in chosen.attacks):
            judges = Judges(args.validity_encoder, args.validity_language_model, args.nli_model, device)
        found, changes = comparison.run(judges, values)
        answerers = [subject.answerer for subject in subjects]
        settings |= {"dataset": subjects[0].examples.name, "rows": len(subjects[0].scored)}
        if seen_rows := comparison.seen_rows:
            settings["seen_rows"] = seen_rows
        evaluation = Evaluation(found, _comparisons(found) if spec.has_classes else [], settings, {}, changes)
        evaluation.next_step = _next_step([model for _, model in named], dataset, found[-1], args)
    if replayer:
        for model, replay in zip(found, processes.on_main(lambda: replayer.replay(answerers))):
            model.figures["cases"] = replay
    evaluation.profile = profile.to_dict()
    if processes.is_main and not args.silent:
        print(evaluation, file=sys.stderr)
    try:
        processes.on_main(lambda: write_outputs(evaluation, args, not spec.generative))
        if args.save_cases:
            processes.on_main(lambda: save_cases(Path(str(args.save_cases)).expanduser(), subjects, found))
    except RunError:
        if processes.is_main and args.silent:  # The figures would be lost with the report.
            print(evaluation, file=sys.stderr)
        raise
    return evaluation


def _ids(parts: Parts) -> list[bytes | None]:
    return [part.row_ids.tobytes() if part else None for part in parts]


def _refuse_idle_options(args: EvalArgs, models: int, has_rows: bool, attacks: bool) -> None:
    of_two = {"--max-changed": args.max_changed, "--save-changes": args.save_changes}
    of_attacks = {"--save-cases": args.save_cases, "--each-attack": args.each_attack or None}
    of_rows = {"--group-by": args.group_by, "--table": args.table, "--output-dir": args.output_dir}

    def refuse(flags: Mapping[str, object], needs: str) -> None:
        for flag, value in flags.items():
            if value is not None:
                raise UsageError(f"{flag} needs {needs}.")

    if not has_rows:
        refuse(of_rows | of_two | {"An attack": attacks or None}, "rows. Give --dataset")
        if args.cases is None:
            raise UsageError("An evaluation needs rows. Give --dataset or --cases.")
    if models < 2:
        refuse(of_two, "two models. Give --model twice, the old one first")
    if not attacks:
        refuse(of_attacks, "an attack. Choose a --recipe or a --suite")


def _group_values(rows: Examples, source: object, options: DataOptions, column: str) -> list[str]:
    table = table_of(rows, source, options)
    cells = table.arrow[find_column(table, column, "--group-by")].to_pylist()
    return [(spell(cell) or "").strip() or "(empty)" for cell in cells]


def _next_step(models: list[Any], dataset: Any, last: ModelFindings, args: EvalArgs) -> tuple[str, str]:
    given = [*models, dataset]
    *before, model, rows = (shlex.quote(_name_of(part) or ("ROWS" if part is dataset else "MODEL")) for part in given)
    if args.save_cases:
        cases = shlex.quote(str(args.save_cases))
        command = f"attacktrain eval --model {model} --model NEW_MODEL --cases {cases} --max-new-failures 0"
        return "Next, replay these cases on each new model", command
    if not last.figures["attacks"]:
        compared = " ".join(f"--model {name}" for name in (*before, model))
        return "Next, measure robustness", f"attacktrain eval {compared} --dataset {rows}"
    if not last.figures["trained_against"]:
        command = f"attacktrain train --model {model} --dataset OTHER_ROWS --output-dir hardened"
        return "Next, harden it on other rows than these, with or without labels", command
    command = f"attacktrain eval --model {model} --dataset {rows} --save-cases cases.jsonl"
    return "Next, keep its failures as cases that replay in CI", command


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
