"""One model under evaluation: its attacks, its figures and its warnings."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from attacktrain.attacks import Attack
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.attacks.searches import ExhaustiveSearch
from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.evaluation import diagnostics
from attacktrain.evaluation.cascade import Cascade, accuracy
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.evaluation.findings import ModelFindings
from attacktrain.evaluation.lineage import Lineage
from attacktrain.evaluation.statistics import by_class
from attacktrain.evaluation.suites import Suite
from attacktrain.evaluation.validity import Judges
from attacktrain.evaluation.victims import network_of
from attacktrain.models.processes import Processes
from attacktrain.models.victims.victims import Victim
from attacktrain.profile import Profile
from attacktrain.recipes import build_attack
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.task_specs import SEQ2SEQ, spec_of
from attacktrain.tasks import get_task
from attacktrain.tasks.classification import is_robust


class Subject:
    """One model. All are loaded and checked before the first is attacked."""

    def __init__(
        self, name: str | None, model: Any, victim: Victim, examples: Examples, args: EvalArgs, processes: Processes
    ) -> None:
        self.model, self.victim, self.args, self.processes = model, victim, args, processes
        self.name = name or (os.fspath(model) if isinstance(model, str | os.PathLike) else victim.name)
        self.lineage = Lineage.of(victim.record)
        self.classifies = spec_of(victim.task).has_classes
        self.all_examples = examples
        self.examples = examples.sample(args.num_examples, args.random_seed)
        """The rows to attack."""
        self.row_ids = self.examples.row_ids

    @property
    def scored(self) -> Examples:
        """The rows that any figure rests on."""
        return self.examples

    def _aimed(self, attack: Attack) -> Attack:
        return attack

    def prepare(self, number: int, suite: Suite, profile: Profile) -> None:
        self.folder = Path(self.args.output_dir, f"model-{number}").expanduser() if self.args.output_dir else None
        if self.folder:
            self.victim.keep_answers(
                self.folder / "answers", not (self.args.resume or any(self.folder.glob("*.jsonl")))
            )
        self._build_runs(suite, profile)

    def _build_runs(self, suite: Suite, profile: Profile) -> None:
        fields, seed = self.examples.text_columns, self.args.random_seed
        # An attack with one query asks about the original and stops, which gives the clean figures.
        attacks, budget = (suite.attacks, suite.query_budget) if suite.attacks else ([build_attack("pruthi")], 1)
        attacks = list(map(self._aimed, attacks))
        self.attacked = bool(suite.attacks)
        self.runs = [AttackRun(a, self.victim, fields, seed, Limits(budget), self.processes, profile) for a in attacks]
        self.loose_runs = [replace(self.runs[0], attack=self._aimed(attack)) for attack in suite.loose]
        if len({attack.name for attack in attacks}) < len(attacks):
            raise UsageError("Two of the attacks have the same name. Leave one out, or give each its own `name`.")
        for attack in (run.attack for run in self.runs):
            if attack.goal.maximizable and self.classifies:
                raise UsageError(f"`{attack.name}` does not try to make the model wrong, so it measures no accuracy.")
        self.input_warnings = self._about_inputs(suite)
        for warning in self.input_warnings if self.processes.is_main else ():
            terminal.warn(warning)

    def _about_inputs(self, suite: Suite) -> list[str]:
        return diagnostics.about_inputs(network_of(self.victim), self.scored, suite.attacks, self.lineage.rows)

    def _cascade(self, folder: Path | None) -> Cascade:
        return Cascade(self.examples, folder, self.args.resume, self.processes.is_main and not self.args.silent)

    def _attack(self, folder: Path | None) -> Cascade:
        cascade = self._cascade(folder)
        cascade.attack(self.runs)
        return cascade

    def measure(self, judges: Judges | None) -> ModelFindings:
        rows, folder = len(self.examples), self.folder
        cascade = self._attack(folder)
        results = [cascade.worst[position] for position in range(rows)]
        stages = cascade.stages if self.attacked else []
        totals = Totals.of(results)
        figures: dict[str, Any] = {
            "model": self.name,
            "task": self.victim.task,
            **dict.fromkeys(["clean_accuracy", "robust_accuracy", "interval"]),
            **self._headline(cascade, results),
            "method": self.lineage.method,
            "trained_against": self.lineage.trained_against,
            "attacks": [self._stage(*stage) for stage in stages],
            **{key: totals.to_dict()[key] for key in ("success_rate", "mean_words_changed", "mean_share_changed")},
        }
        figures["warnings"] = diagnostics.listed(
            self.input_warnings,
            self._about_model(figures, results),
            diagnostics.about_results([(run.attack.name, own) for run, own, _ in stages], rows - len(cascade.tried)),
        )
        if self.loose_runs:
            figures["loose"] = self._loose(self._cascade(folder and folder / "loose"))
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

    def _headline(self, cascade: Cascade, results: list[AttackResult]) -> dict[str, Any]:
        return self._accuracies(cascade, results) if self.classifies else self._metrics(results)

    def _about_model(self, figures: dict[str, Any], results: list[AttackResult]) -> Iterator[str]:
        if self.classifies:
            yield from diagnostics.about_model(self.victim, self.examples, results)

    def _accuracies(self, cascade: Cascade, results: list[AttackResult]) -> dict[str, Any]:
        rows = len(results)
        figures = accuracy("clean", sum(result.original_output == result.label for result in results), rows)
        labels, given = [r.label for r in results], [r.original_output for r in results]
        held = list(map(is_robust, results)) if self.attacked else None
        figures["classes"] = by_class(labels, given, held, self.victim.label_names)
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
