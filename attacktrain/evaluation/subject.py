"""One model under evaluation: its attacks, its figures and its warnings."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from attacktrain.attacks import Attack
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.attacks.searches import ExhaustiveSearch
from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.evaluation import diagnostics
from attacktrain.evaluation.cascade import Cascade, survived
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.evaluation.findings import ModelFindings
from attacktrain.evaluation.lineage import Lineage
from attacktrain.evaluation.paper import run_of
from attacktrain.evaluation.suites import Suite
from attacktrain.evaluation.validity import Judges
from attacktrain.evaluation.victims import network_of
from attacktrain.measures import Figure, Figures, Measure, Trial
from attacktrain.measures.agreement import Agreement
from attacktrain.measures.answers import Answerer
from attacktrain.measures.base import unedited
from attacktrain.measures.statistics import by_class
from attacktrain.models.processes import Processes
from attacktrain.models.record import ModelRecord
from attacktrain.models.victims.victims import Victim
from attacktrain.profile import Profile
from attacktrain.recipes import build_attack
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.task_specs import SEQ2SEQ, spec_of
from attacktrain.tasks import get_task
from attacktrain.tasks.classification import is_robust

_QUERIES_FOR_A_KIND = 50


class Subject:
    """One model. All are loaded and checked before the first is attacked."""

    def __init__(
        self, name: str | None, victim: Victim, examples: Examples, args: EvalArgs, processes: Processes
    ) -> None:
        self.name, self.victim, self.args, self.processes = name or victim.name, victim, args, processes
        self.all_examples, self.lineage = examples, Lineage.of(victim.record)
        self.classifies = spec_of(victim.task).has_classes
        # A function that writes gives no loss, so only its texts can be scored.
        only_writes = network_of(victim) is None and spec_of(victim.task).generative
        self.task = get_task(SEQ2SEQ.name if only_writes else victim.task)

    def prepare(
        self,
        folder: str,
        suite: Suite,
        measure: Measure,
        keep_spare: bool,
        profile: Profile,
        record: ModelRecord | None = None,
    ) -> None:
        """`record` has its thresholds, if they are already settled."""
        args, self.measure = self.args, measure
        self.folder = Path(args.output_dir, folder).expanduser() if args.output_dir else None
        if self.folder:
            self.victim.keep_answers(self.folder / "answers", not (args.resume or any(self.folder.glob("*.jsonl"))))
        division = measure.divide(self.all_examples, args.num_examples, args.random_seed, keep_spare)
        self.examples, self.unattacked, spare = division
        self.scored = replace(self.examples, row_ids=np.concatenate([self.examples.row_ids, self.unattacked.row_ids]))
        self.record = record or self.processes.on_main(lambda: measure.settle(self.victim, spare, args.random_seed))
        self.answerer, self.has_labels = Answerer(self.victim, self.record), not isinstance(measure, Agreement)
        self._build_runs(suite, profile)
        about_inputs = diagnostics.about_inputs(network_of(self.victim), self.scored, suite.attacks, self.lineage.rows)
        self.input_warnings = diagnostics.listed(about_inputs, measure.about_record(self.record))
        if self.processes.is_main:
            for warning in self.input_warnings:
                terminal.warn(warning)

    def _aimed(self, attack: Attack) -> Attack:
        return self.measure.aim(attack, self.record, self.all_examples)

    def _build_runs(self, suite: Suite, profile: Profile) -> None:
        fields, seed = self.examples.text_columns, self.args.random_seed
        # An attack with one query asks about the original and stops, which gives the clean figures.
        attacks, budget = (suite.attacks, suite.query_budget) if suite.attacks else ([build_attack("pruthi")], 1)
        attacks = list(map(self._aimed, attacks))
        self.attacked = bool(suite.attacks)
        self.runs = [AttackRun(a, self.victim, fields, seed, Limits(budget), self.processes, profile) for a in attacks]
        self.loose_runs = [replace(self.runs[0], attack=self._aimed(attack)) for attack in suite.loose]
        limits = Limits(min(_QUERIES_FOR_A_KIND, suite.query_budget or _QUERIES_FOR_A_KIND))
        self.kinds = [replace(self.runs[0], attack=self._aimed(attack), limits=limits) for attack in suite.kinds]
        if len({attack.name for attack in attacks}) < len(attacks):
            raise UsageError("Two of the attacks have the same name. Leave one out, or give each its own `name`.")
        for attack in (run.attack for run in self.runs):
            if attack.goal.maximizable and self.classifies:
                raise UsageError(f"`{attack.name}` does not try to make the model wrong, so it measures no accuracy.")

    def _cascade(self, folder: Path | None) -> Cascade:
        args, title = self.args, None if self.attacked else "scoring"
        verbose = self.processes.is_main and not args.silent
        return Cascade(self.examples, folder, args.resume, verbose, args.each_attack or bool(args.table), title)

    def findings(self, judges: Judges | None, unseen: Collection[str] = ()) -> ModelFindings:
        """`unseen` names the attacks that none of the compared models was trained against."""
        rows, folder = len(self.examples), self.folder
        cascade = self._cascade(folder)
        # Each kind meets every row, so that it has a figure of its own. What none of them breaks goes on.
        kinds = [(run, cascade.attack_all(run)) for run in self.kinds]
        cascade.attack(self.runs)
        results = [cascade.worst[position] for position in range(rows)]
        measured, classes, answers = self.processes.on_main(lambda: self._score(results, kinds))
        if self.classifies and self.attacked and measured.standing == Figures.standing:
            measured.further = self._further(cascade, unseen)
        stages = cascade.stages if self.attacked else []
        totals = Totals.of(results)
        figures: dict[str, Any] = {
            "model": self.name,
            "task": self.victim.task,
            **dict.fromkeys(["clean_accuracy", "robust_accuracy", "interval"]),
            "metric": measured.metric,
            **(Figure().to_dict(f"robust_{measured.metric}") if self.classifies else {}),
            **measured.to_dict(),
            **({"classes": classes} if self.classifies and self.has_labels else {}),
            "method": self.lineage.method,
            "trained_against": self.lineage.trained_against,
            "attacks": self._stages(measured, cascade) if self.attacked else [],
            **{key: totals.to_dict()[key] for key in ("success_rate", "mean_words_changed", "mean_share_changed")},
        }
        figures["warnings"] = diagnostics.listed(
            self.input_warnings,
            diagnostics.about_model(self.victim, self.examples, results) if self.classifies and self.has_labels else (),
            () if self.attacked else totals.about_rows(0),
            measured.warnings(),
            diagnostics.about_results(
                [(run.attack.name, counts) for run, counts, _ in stages], rows - len(cascade.tried)
            ),
        )
        if self.loose_runs:
            figures["loose"] = self._loose(measured, self._cascade(folder and folder / "loose"))
        if usage := self.victim.usage():
            figures["usage"] = usage
        verdicts = {}
        if judges:
            successes = [result for result in results if result.status == "succeeded"]
            verdicts = dict(
                zip((r.index for r in successes), self.processes.on_main(lambda: judges.verdicts(successes)))
            )
            figures["validity"] = judges.summarise(verdicts, len(successes) + totals.statuses["failed"])
        broken_by = {results[position].index: name for position, name in cascade.broken_by.items()}
        found = ModelFindings(figures, measured, results, self.victim.label_names, broken_by, verdicts)
        found.answers, found.run = answers, run_of(self.victim.record.folder)
        found.held = [survived(self.runs[0], result) for result in results] if self.attacked or self.classifies else []
        return found

    def groups(self, found: ModelFindings, values: Sequence[str]) -> dict[str, dict[str, Any]]:
        """The main figure for each of `values`, which has one for each row of the source."""
        metric, labels, places = found.measured.metric, [label for _, label in self.scored], dict[str, list[int]]()
        for at, row in enumerate(self.scored.row_ids.tolist()):
            places.setdefault(values[row], []).append(at)
        groups = {}
        for value, members in sorted(places.items()):
            results = [found.results[at] for at in members if at < len(found.results)]
            group: dict[str, Any] = {"rows": len(members)}
            if self.classifies:
                right = {at: self.answerer.same(found.answers[at], labels[at]) for at in members}
                if self.has_labels and found.measured.standing != Figures.standing:
                    # A filter's recall counts the attacked rows alone, and its accuracy all.
                    group |= Figure.of(right.values()).to_dict("clean_accuracy")
                    right = {at: mark for at, mark in right.items() if at < len(found.results)}
                name = found.measured.standing
                clean, robust = Figure.of(right.values()), Figure.of(map(is_robust, results))
            else:
                name = metric
                clean, robust = (Figure(self._main(metric, side)) for side in (unedited(results), results))
            group |= clean.to_dict(f"clean_{name}")
            if self.attacked:
                group |= robust.to_dict(f"robust_{name}")
            groups[value] = group
        return groups

    def _main(self, metric: str, results: Sequence[AttackResult]) -> float | None:
        return self.measure.attacked_metrics(self.victim, results).get(metric)

    def _score(
        self, results: list[AttackResult], kinds: list[tuple[AttackRun, list[AttackResult]]]
    ) -> tuple[Figures, list[dict[str, Any]], list[Any]]:
        """The measure's figures, a classifier's for each class, and the answer to each clean row."""
        predictions, targets, classes = [], [], []
        if self.classifies:
            predictions, targets = [result.original_output for result in results], self.scored.labels.tolist()
            if self.unattacked:
                predictions += self.record.classes(self.victim.logits([text for text, _ in self.unattacked])).tolist()
            right = [given == label for given, label in zip(predictions, targets)]
            held = [*map(is_robust, results), *right[len(results) :]] if self.attacked else None
            classes = by_class(targets, predictions, held, self.victim.label_names)
        trial = Trial(
            victim=self.victim,
            record=self.record,
            rows=self.scored,
            predictions=predictions,
            targets=targets,
            results=results,
            attacked=self.attacked,
            seed=self.args.random_seed,
            pool=self.all_examples,
            kinds=kinds,
        )
        answers = [None if answer == -1 else answer for answer in predictions] or [r.original_output for r in results]
        return self.measure.score(trial), classes, answers

    def _further(self, cascade: Cascade, names: Collection[str]) -> dict[str, Figure]:
        rows, further = len(self.examples), {}
        if unseen := [run for run in self.runs if run.attack.name in names and self.lineage.method]:
            further["unseen"] = Figure.share(cascade.standing_against(unseen), rows)
        last, _, _ = cascade.stages[-1]
        if isinstance(last.attack.search, ExhaustiveSearch):
            standing = {cascade.worst[at].index for at in range(rows) if at not in cascade.broken_by}
            proved = sum(r.stop_reason == "proved" and r.index in standing for r in cascade.results[-1])
            further["proved"] = Figure.share(proved, rows)
        return further

    def _loose(self, measured: Figures, cascade: Cascade) -> dict[str, Any]:
        cascade.attack(self.loose_runs)
        left = Figure.share(len(self.examples) - len(cascade.broken_by), len(self.examples))
        name = "robust_accuracy" if self.has_labels else "robust_agreement"
        worst = dict.fromkeys(["robust_accuracy", "interval"]) | (left.to_dict(name) if self.classifies else {})
        return worst | {"attacks": self._stages(measured, cascade)}

    def _stages(self, measured: Figures, cascade: Cascade) -> list[dict[str, Any]]:
        stages = [self._stage(measured, *stage) for stage in cascade.stages]
        if not cascade.on_all_rows:
            return stages
        for stage, results in zip(stages, cascade.results):
            left = stage.get(f"robust_{measured.standing}")
            stage["alone"] = left if self.classifies else self._main(measured.metric, results)
        return stages

    def _stage(self, measured: Figures, run: AttackRun, totals: Totals, standing: int) -> dict[str, Any]:
        left = {}
        if self.classifies:
            share = Figure.share(standing, len(self.examples))
            left = share.to_dict("robust_accuracy") if self.has_labels else {}
            left |= share.to_dict(f"robust_{measured.standing}")
        counts = {key: value for key, value in totals.to_dict().items() if key != "warnings"}
        seen = self.lineage.has_seen(run.attack)
        return {"name": run.attack.name, "seen_in_training": seen, **left, **counts, "made_by": run.made_by()}
