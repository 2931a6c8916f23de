"""The models among which a finished run chooses: its baseline, its best epoch, and the blends between them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from attacktrain.data import Examples
from attacktrain.evaluation.changes import Changes
from attacktrain.measures.answers import Answerer
from attacktrain.training import budget, harm
from attacktrain.training.job import Job
from attacktrain.training.randomness import seed_globals
from attacktrain.training.run.session import Session
from attacktrain.training.run.weights import put_weights
from attacktrain.training.scoring import SAMPLE_SEED, Scorer, Scores


class Candidate(NamedTuple):
    share: float
    """Of the hardened weights."""
    repaired: bool = False
    as_it_came: bool = False
    """With the incoming model's own reading and thresholds."""
    plain_thresholds: bool = False
    """With the thresholds that it would have without repair."""


class Candidates:
    """Each figure is measured once. Measuring leaves other weights in the model."""

    def __init__(self, job: Job, session: Session, scorer: Scorer) -> None:
        self.job, self.session, self.scorer = job, session, scorer
        self.baseline = Candidate(0.0, as_it_came=job.incoming is not None) if "baseline" in session.kept else None
        self._scores: dict[Any, Scores] = {}
        self._edited: dict[str, harm.EditedRows] = {}
        self._kept: dict[Any, harm.Kept] = {}

    def at(self, share: float) -> Candidate:
        return Candidate(share, self.job.network.record.spelling is not None)

    def rows(self, split: str) -> Examples:
        return self.job.test if split == "test" and self.job.test else self.job.validation

    def put(self, share: float) -> None:
        best = self.session.kept["best"]
        put_weights(self.job.network.module, budget.blend(self.session.kept.get("baseline", best), best, share))

    @contextmanager
    def _holding(self, model: Candidate) -> Iterator[None]:
        job, network = self.job, self.job.network
        self.put(model.share)
        incoming = job.incoming if model.as_it_came else None
        reading = incoming.reading(network) if incoming else nullcontext() if model.repaired else network.unrepaired()
        with self.session.stoppable("eval"), reading:
            if not incoming or not job.measure.has_thresholds(network.record):
                with network.unrepaired() if model.plain_thresholds else nullcontext():
                    self.scorer.calibrate()
            with job.measure.as_saved(network):
                yield

    def scores(
        self, model: Candidate, split: str = "validation", attacked: bool = False, plainly: bool = False
    ) -> Scores:
        if (key := (model, split, attacked, plainly)) not in self._scores:
            job, args = self.job, self.job.args
            count = args.num_test_adv_examples if split == "test" and job.test_was_given else args.num_eval_adv_examples
            seed_globals(args.random_seed, split)
            with self._holding(model), job.network.as_plainly_loaded() if plainly else nullcontext():
                self._scores[key] = self.scorer.score_as_it_is(
                    self.rows(split), count if attacked else 0, lambda: self.session.pause(may_save=False)
                )
        return self._scores[key]

    def cost_of_repair(self) -> tuple[float, list[float]]:
        """At equal thresholds, since setting one anew moves more rows than repair does."""
        repaired = self.at(1.0)._replace(plain_thresholds=self.job.measure.sets_a_threshold)
        return budget.drop_of(self.job.measure, self.scores(Candidate(1.0)), self.scores(repaired))

    def _answerer(self) -> Answerer:
        return Answerer(self.job.task.victim(self.job.network, "fp32"), self.job.network.record)

    def changes(self, model: Candidate, split: str = "validation", attacked: bool = False) -> Changes:
        """`attacked` only says which scores are at hand."""
        assert self.baseline is not None
        before, after = (self.scores(side, split, attacked).answers for side in (self.baseline, model))
        if self.job.task.spec.has_scores:
            before, after = ([a[0] if isinstance(a, list) else a for a in side] for side in (before, after))
        return Changes.between(self.rows(split), before, after, self._answerer())

    def kinds_of_edit(self, model: Candidate, split: str = "validation") -> list[dict[str, Any]]:
        job = self.job
        if job.task.spec.generative:
            return []
        return harm.compared(self._kept_by(model, split), self.baseline and self._kept_by(self.baseline, split))

    def _kept_by(self, model: Candidate, split: str) -> harm.Kept:
        job = self.job

        def measure() -> harm.Kept:
            if split not in self._edited:
                rows = self.rows(split).sample(harm.rows_to_check(len(job.train), bool(job.incoming)), SAMPLE_SEED)
                self._edited[split] = harm.EditedRows(rows, job.attacks, SAMPLE_SEED)
            return self._edited[split].kept_by(self._answerer())

        if (model, split) not in self._kept:
            with self._holding(model):
                self._kept[model, split] = job.processes.on_main(measure)
        return self._kept[model, split]
