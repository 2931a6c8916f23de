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
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.attacks.searches import ExhaustiveSearch
from attacktrain.data import DataOptions, Examples, load_examples
from attacktrain.data.copies import KnownRows
from attacktrain.errors import RunError, UsageError
from attacktrain.evaluation import diagnostics
from attacktrain.evaluation.cascade import Cascade, accuracy
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.evaluation.findings import Evaluation, ModelFindings
from attacktrain.evaluation.lineage import Lineage
from attacktrain.evaluation.statistics import paired_test
from attacktrain.evaluation.suites import Suite, build_suite
from attacktrain.evaluation.validity import Judges
from attacktrain.evaluation.victims import network_of, victim_and_examples
from attacktrain.models.processes import Processes
from attacktrain.models.victims import Victim
from attacktrain.profile import Profile
from attacktrain.recipes import build_attack
from attacktrain.reporting import terminal
from attacktrain.reporting.files import check_writable
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.task_specs import SEQ2SEQ, spec_of
from attacktrain.tasks import get_task
from attacktrain.tasks.classification import is_robust

__all__ = ["evaluate"]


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
    **model_options: Any,
) -> Evaluation:
    """Measures clean accuracy and the worst case of several attacks, for one model or several on the same rows.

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
    subjects = []
    for name, model in _named(models):
        victim, examples = victim_and_examples(model, dataset, data_options, split, **model_options)
        subjects.append(_Subject(name, model, victim, examples, args, processes))
    if train_dataset is not None:
        options = replace(data_options or DataOptions(), task=subjects[0].victim.task)
        training_rows = KnownRows.of(load_examples(train_dataset, options, "train"))
        for subject in subjects:
            subject.lineage = subject.lineage._replace(rows=training_rows)
    first = subjects[0]
    if any(s.victim.task != first.victim.task or not np.array_equal(s.row_ids, first.row_ids) for s in subjects):
        raise UsageError("These models do not share a task and its rows, so they cannot be compared. Run them apart.")
    if args.fail_under is not None and not first.classifies:
        raise UsageError(f"--fail-under tests an accuracy, and a {first.victim.task} model has none. Leave it out.")
    chosen = build_suite(suite, attacks, args.query_budget, **{"device": device, **(recipe_options or {})})
    profile = Profile()
    for number, subject in enumerate(subjects, 1):
        subject.prepare(number, chosen, profile)
    judges = None
    if args.validity and chosen.attacks:
        judges = Judges(args.validity_encoder, args.validity_language_model, args.nli_model, device)

    found = [subject.measure(judges) for subject in subjects]
    settings: dict[str, Any] = {"suite": chosen.name, "dataset": first.examples.name, "rows": len(first.examples)}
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
    named: list[Any] = list(models.items()) if isinstance(models, Mapping) else [(None, model) for model in listed]
    if not named:
        raise UsageError("There is no model to evaluate.")
    return named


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


class _Subject:
    """One model. All are loaded and checked before the first is attacked."""

    def __init__(
        self, name: str | None, model: Any, victim: Victim, examples: Examples, args: EvalArgs, processes: Processes
    ) -> None:
        self.victim, self.args, self.processes = victim, args, processes
        self.name = name or (os.fspath(model) if isinstance(model, str | os.PathLike) else victim.name)
        self.lineage = Lineage.of(model)
        self.classifies = spec_of(victim.task).has_classes
        self.examples = examples.sample(args.num_examples, args.random_seed)
        self.row_ids = self.examples.row_ids

    def prepare(self, number: int, suite: Suite, profile: Profile) -> None:
        self.folder = Path(self.args.output_dir, f"model-{number}").expanduser() if self.args.output_dir else None
        if self.folder:
            self.victim.keep_answers(
                self.folder / "answers", not (self.args.resume or any(self.folder.glob("*.jsonl")))
            )
        fields, seed = self.examples.text_columns, self.args.random_seed
        # An attack with one query asks about the original and stops, which gives the clean figures.
        attacks, budget = (suite.attacks, suite.query_budget) if suite.attacks else ([build_attack("pruthi")], 1)
        self.attacked = bool(suite.attacks)
        self.runs = [AttackRun(a, self.victim, fields, seed, Limits(budget), self.processes, profile) for a in attacks]
        self.loose_runs = [replace(self.runs[0], attack=attack) for attack in suite.loose]
        if len({attack.name for attack in attacks}) < len(attacks):
            raise UsageError("Two of the attacks have the same name. Leave one out, or give each its own `name`.")
        for attack in (run.attack for run in self.runs):
            if attack.goal.maximizable and self.classifies:
                raise UsageError(f"`{attack.name}` does not try to make the model wrong, so it measures no accuracy.")
        network = network_of(self.victim)
        self.input_warnings = diagnostics.about_inputs(network, self.examples, suite.attacks, self.lineage.rows)
        for warning in self.input_warnings if self.processes.is_main else ():
            terminal.warn(warning)

    def measure(self, judges: Judges | None) -> ModelFindings:
        args, rows, folder = self.args, len(self.examples), self.folder
        cascade = Cascade(self.examples, folder, args.resume, self.processes.is_main and not args.silent)
        cascade.attack(self.runs)
        results = [cascade.worst[position] for position in range(rows)]
        stages = cascade.stages if self.attacked else []
        totals = Totals.of(results)
        figures: dict[str, Any] = {
            "model": self.name,
            "task": self.victim.task,
            **dict.fromkeys(["clean_accuracy", "robust_accuracy", "interval"]),
            **(self._accuracies(cascade, results) if self.classifies else self._metrics(results)),
            "method": self.lineage.method,
            "trained_against": self.lineage.trained_against,
            "attacks": [self._stage(*stage) for stage in stages],
            **{key: totals.to_dict()[key] for key in ("success_rate", "mean_words_changed", "mean_share_changed")},
            "warnings": diagnostics.listed(
                self.input_warnings,
                diagnostics.about_model(self.victim, self.examples, results) if self.classifies else (),
                diagnostics.about_results(
                    [(run.attack.name, own) for run, own, _ in stages], rows - len(cascade.tried)
                ),
            ),
        }
        if self.loose_runs:
            figures["loose"] = self._loose(
                Cascade(self.examples, folder and folder / "loose", args.resume, cascade.verbose)
            )
        figures |= {"usage": usage} if (usage := self.victim.usage()) else {}
        verdicts = {}
        if judges:
            successes = [result for result in results if result.status == "succeeded"]
            verdicts = dict(
                zip((r.index for r in successes), self.processes.on_main(lambda: judges.verdicts(successes)))
            )
            figures["validity"] = judges.summarise(verdicts, len(successes) + totals.statuses["failed"])
        broken_by = {results[position].index: name for position, name in cascade.broken_by.items()}
        return ModelFindings(figures, results, self.victim.label_names, broken_by, verdicts)

    def _accuracies(self, cascade: Cascade, results: list[AttackResult]) -> dict[str, Any]:
        rows = len(results)
        figures = accuracy("clean", sum(result.original_output == result.label for result in results), rows)
        if self.attacked:
            figures |= accuracy("robust", sum(map(is_robust, results)), rows, "interval")
            last = cascade.stages[-1]
            if isinstance(last[0].attack.search, ExhaustiveSearch):
                figures |= accuracy("proved", last[1].stop_reasons["proved"], rows)
            if unseen := [run for run in self.runs if self.lineage.has_seen(run.attack) is False]:
                figures |= accuracy("unseen", cascade.standing_against(unseen), rows)
        return figures

    def _loose(self, cascade: Cascade) -> dict[str, Any]:
        cascade.attack(self.loose_runs)
        stages = [self._stage(*stage) for stage in cascade.stages]
        return {key: stages[-1].get(key) for key in ("robust_accuracy", "interval")} | {"attacks": stages}

    def _metrics(self, results: list[AttackResult]) -> dict[str, Any]:
        network = network_of(self.victim)
        # A function that writes gives no loss, so only its texts can be scored.
        task = get_task(SEQ2SEQ.name if network is None and spec_of(self.victim.task).generative else self.victim.task)
        sides = {"clean": [replace(r, perturbed=r.original, perturbed_output=r.original_output) for r in results]}
        sides |= {"robust": results} if self.attacked else {}
        return {
            f"{side}_{name}": value
            for side, own in sides.items()
            for name, value in task.attacked_metrics(network, own).items()  # type: ignore[arg-type]
        } | {"metric": task.metric}

    def _stage(self, run: AttackRun, totals: Totals, standing: int) -> dict[str, Any]:
        left = accuracy("robust", standing, len(self.examples), "interval") if self.classifies else {}
        counts = {key: value for key, value in totals.to_dict().items() if key != "warnings"}
        seen = self.lineage.has_seen(run.attack)
        return {"name": run.attack.name, "seen_in_training": seen, **left, **counts, "made_by": run.made_by()}
