"""A run's rows, from what was read: labelling those without labels, and holding some out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from attacktrain.data import Examples
from attacktrain.data.copies import KnownRows
from attacktrain.data.unlabelled import Parts, joined
from attacktrain.errors import UsageError
from attacktrain.evaluation.lineage import Lineage
from attacktrain.evaluation.victims import about_answers
from attacktrain.measures.answers import Answerer
from attacktrain.models.networks.network import Network
from attacktrain.models.processes import Processes
from attacktrain.tasks import Task
from attacktrain.training.args import TrainingArgs
from attacktrain.training.holding_out import hold_out
from attacktrain.training.run.migrations import Conventions
from attacktrain.training.teaching import SoftTargets, load_teacher, taught

_LABELS_TO_HOLD_OUT = 1000


class Read(NamedTuple):
    """The rows as they were read, with any labels in the model's terms."""

    train: Parts
    validation: Parts = Parts(None, None)
    test: Parts = Parts(None, None)
    further: Examples | None = None
    """Those of --unlabelled-dataset."""
    labelled_alone: Examples | None = None
    """The training rows, with those that lack a label dropped, for a run that has nothing to score them with."""


class Rows(NamedTuple):
    train: Examples
    """Those with labels come first."""
    validation: Examples
    test: Examples | None
    targets: SoftTargets | None
    seen: KnownRows | None
    """What the incoming model was trained on, if its run remembers."""


@dataclass
class Arranger:
    network: Network
    task: Task
    args: TrainingArgs
    conventions: Conventions
    processes: Processes
    is_trained: bool

    def arrange(self, read: Read) -> Rows:
        args, (labelled, blank) = self.args, read.train
        if read.labelled_alone and not self.is_trained and args.teacher is None:
            labelled, blank = read.labelled_alone, None
        seen = Lineage.of(self.network.record).rows
        given, test = read.validation, read.test
        # The figures rest on labels if there are enough to hold some out. Otherwise they are agreement.
        has_enough = labelled and (not blank or len(labelled) >= min(len(blank), _LABELS_TO_HOLD_OUT))
        by_labels = bool(given.labelled or (not given.unlabelled and (has_enough or not self.is_trained)))
        held = (given.labelled, test.labelled) if by_labels else (given.unlabelled, test.unlabelled or test.labelled)
        from_labelled = bool(labelled and (by_labels or not blank))
        source = labelled if from_labelled else blank
        assert source is not None
        rest, validation, tested = hold_out(
            source, *held, seen, args.random_seed, self.task.spec, self.conventions, from_labelled == by_labels
        )
        if from_labelled:
            labelled = rest
        else:
            blank = rest
        if not by_labels:
            validation, tested = self._answered(validation), tested and self._answered(tested)
        return Rows(*self._with_taught(labelled, blank, read.further, validation, tested), seen)

    def _answered(self, rows: Examples) -> Examples:
        model = Answerer(self.task.victim(self.network, "fp32"), self.network.record)
        return self.processes.on_main(lambda: model.label(rows))

    def _with_taught(
        self,
        labelled: Examples | None,
        blank: Examples | None,
        further: Examples | None,
        validation: Examples,
        test: Examples | None,
    ) -> tuple[Examples, Examples, Examples | None, SoftTargets | None]:
        args, student = self.args, self.task.victim(self.network, "fp32")
        if further:  # A copy of a held-out row would be trained on.
            held = KnownRows.of(validation).joined(KnownRows.of(test) if test else None)
            further = further.drop(held.copies_in(further), "a copy of a held-out row") or None
        if not (blank or further):
            if args.teacher is not None:
                raise UsageError("--teacher scores rows without labels, and there are none. Give --unlabelled-dataset.")
            assert labelled is not None
            return labelled, validation, test, None
        is_pending = args.teacher is None and not self.is_trained
        if is_pending and (args.num_clean_epochs == 0 or args.positive_class is not None):
            raise UsageError(
                "A new filter, or a run with no clean epoch, has no model that could score the rows without labels. "
                "Name one with --teacher."
            )
        device = str(self.network.device)
        teacher = student if args.teacher is None else load_teacher(args.teacher, student, device)
        name = "the clean model" if is_pending else teacher.name
        train, logits = labelled, []
        for rows in filter(None, (blank, further)):
            answered, scores = self.processes.on_main(lambda: taught(rows, teacher, student, self.task))  # noqa: B023
            train = joined(train, answered, same_source=rows is blank) if train else answered
            if rows is blank:
                train = train.noting(about_answers(rows, name))
            if scores is not None:
                logits.append(scores)
        assert train is not None
        targets = SoftTargets(len(labelled or ()), np.concatenate(logits) if logits else None, is_pending)
        targets.keeps_answers = self.is_trained and teacher is student
        return train, validation, test, targets
