"""Several models on the same rows: those with labels, and those that the first model's answers label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from attacktrain.data import Examples
from attacktrain.data.copies import KnownRows
from attacktrain.data.unlabelled import Parts, joined
from attacktrain.errors import UsageError
from attacktrain.evaluation.changes import Changes
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.evaluation.findings import ModelFindings
from attacktrain.evaluation.lineage import Lineage, all_seen, unseen_parts
from attacktrain.evaluation.subject import Subject
from attacktrain.evaluation.suites import Suite
from attacktrain.evaluation.validity import Judges
from attacktrain.evaluation.victims import about_answers
from attacktrain.label_names import label_key
from attacktrain.measures import Measure
from attacktrain.measures.agreement import Agreement
from attacktrain.measures.answers import Answerer
from attacktrain.models.processes import Processes
from attacktrain.models.victims.victims import Victim
from attacktrain.profile import Profile
from attacktrain.task_specs import spec_of
from attacktrain.tasks import get_task


@dataclass
class Comparison:
    """Making one checks everything. Nothing is attacked before `run`."""

    names: Sequence[str]
    victims: Sequence[Victim]
    parts: Sequence[Parts]
    training_rows: KnownRows | None
    measure: Measure
    suite: Suite
    args: EvalArgs
    processes: Processes
    profile: Profile

    def __post_init__(self) -> None:
        self.known = self.training_rows
        for rows in filter(None, (Lineage.of(victim.record).rows for victim in self.victims)):
            self.known = rows.joined(self.known)
        if self.known and not self.args.keep_seen_rows:
            self.parts = self._unseen(self.known)
        labelled, unlabelled = self.parts[0]
        self.subjects = self._labelled() if labelled else []
        self.beside: list[Subject] = []
        """The same models on the rows without labels, where others have labels."""
        if unlabelled and labelled:
            self.beside = self._unlabelled(unlabelled, [subject.answerer for subject in self.subjects])
        elif unlabelled:
            self.subjects = self._unlabelled(unlabelled, [])

    def _unseen(self, known: KnownRows) -> Sequence[Parts]:
        """What any of the models has seen is left out for all."""
        args = self.args
        has_gates = args.fail_under is not None or args.max_changed is not None
        resumed = [*Path(str(args.output_dir)).expanduser().glob("model-1*/*.jsonl")] if args.resume else []
        unseen = self.processes.on_main(
            lambda: [unseen_parts(parts, known, [] if has_gates else resumed) for parts in self.parts]
        )
        if any(unseen[0]):
            return unseen
        if has_gates:
            raise UsageError("The model was trained or chosen on every row, so a gate tests nothing. Give other rows.")
        if self.suite.attacks:
            raise all_seen(self.parts[0])
        # With no attack and no gate, this asks how well the model fits its own rows. The figures then say so.
        return self.parts

    @property
    def seen_rows(self) -> int:
        """How many of the scored rows some model was trained or chosen on."""
        return int(self.known.has_seen(self.subjects[0].scored).sum()) if self.known else 0

    def _subjects(self, rows: Sequence[Examples]) -> list[Subject]:
        subjects = [
            Subject(name, victim, examples, self.args, self.processes)
            for name, victim, examples in zip(self.names, self.victims, rows)
        ]
        for subject in subjects:
            subject.lineage = subject.lineage._replace(rows=self.known)
        return subjects

    def _labelled(self) -> list[Subject]:
        subjects = self._subjects([rows for rows, _ in self.parts if rows])
        measures = [self.measure.bind(subject.task, subject.victim) for subject in subjects]
        # All are scored on the same rows, so what one needs for its threshold is kept back from all.
        keep_spare = any(bound.needs_spare_rows(victim) for bound, victim in zip(measures, self.victims))
        for number, (subject, bound) in enumerate(zip(subjects, measures), 1):
            subject.prepare(f"model-{number}", self.suite, bound, keep_spare, self.profile)
        return subjects

    def _unlabelled(self, rows: Examples, settled: Sequence[Answerer]) -> list[Subject]:
        """`settled` has the thresholds that labelled rows gave, if there are such rows."""
        args, first, task = self.args, self.victims[0], get_task(self.victims[0].task)
        measures = [Agreement(self.measure.bind(task, victim)) for victim in self.victims]
        records = [answerer.record for answerer in settled] or self.processes.on_main(
            lambda: [bound.settle(victim, rows, args.random_seed) for bound, victim in zip(measures, self.victims)]
        )
        rows = rows.noting(about_answers(rows, self.names[0]))
        if (rare := measures[0].rare_class) is None:  # A filter's sample is drawn from the rows that it flags.
            rows = rows.sample(args.num_examples, args.random_seed)
        answered = self.processes.on_main(lambda: Answerer(first, records[0]).label(rows))
        if settled and rare is not None and not np.isin(answered.labels, rare).any():
            return []
        answers, per_model = [label for _, label in answered], [answered]
        for victim, record in zip(self.victims[1:], records[1:]):
            per_model.append(Answerer(victim, record).labelled_with(answered, in_terms_of(victim, first, answers)))
        subjects = self._subjects(per_model)
        for number, (subject, bound, record) in enumerate(zip(subjects, measures, records), 1):
            folder = f"model-{number}-unlabelled" if settled else f"model-{number}"
            subject.prepare(folder, self.suite, bound, False, self.profile, record)
        return subjects

    def run(self, judges: Judges | None, groups: Sequence[str] | None) -> tuple[list[ModelFindings], Changes | None]:
        subjects = self.subjects
        unseen = [a.name for a in self.suite.attacks if not any(s.lineage.has_seen(a) for s in subjects)]
        found = [subject.findings(judges, unseen) for subject in subjects]
        beside = [subject.findings(None) for subject in self.beside]
        for model, subject, rest in zip(found, self.beside, beside):
            model.figures["unlabelled"] = {"rows": len(subject.scored), **rest.measured.to_dict()}
        for model, subject in zip(found, subjects):
            if groups:
                model.figures["groups"] = subject.groups(model, groups)
        if len(found) == 1 or spec_of(self.victims[0].task).generative:
            return found, None
        rows, first, last = subjects[0].scored, self.victims[0], self.victims[-1]
        before, after = ([*found[at].answers, *(beside[at].answers if beside else ())] for at in (0, -1))
        rows = joined(rows, self.beside[0].scored, same_source=True) if beside else rows
        return found, Changes.between(rows, before, in_terms_of(first, last, after), subjects[0].answerer)


def in_terms_of(victim: Victim, other: Victim, answers: Sequence[Any]) -> list[Any]:
    """The answers of `other`, for a model that may have the same labels in another order."""
    spec = spec_of(victim.task)
    ours, theirs = ([label_key(name) for name in model.label_names or ()] for model in (victim, other))
    if ours != theirs and set(ours) == set(theirs) and spec.has_classes:
        return [None if answer is None else ours.index(theirs[answer]) for answer in answers]
    if ours != theirs and set(ours) == set(theirs) and spec.has_label_sets:
        return [answer and [answer[theirs.index(name)] for name in ours] for answer in answers]
    if (spec.has_classes or spec.has_label_sets) and victim.num_outputs != other.num_outputs:
        raise UsageError(f"{victim.name} and {other.name} have different labels. Run them apart.")
    return list(answers)
