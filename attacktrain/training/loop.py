"""Epochs: their batches, their steps, and the baseline that is trained beside them."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np

from attacktrain.data import Examples
from attacktrain.reporting import terminal
from attacktrain.training.adversaries.base import Adversary, Supervisor
from attacktrain.training.batches import Batch, batches_of_a_step
from attacktrain.training.job import Hooks, Job
from attacktrain.training.methods.base import Method
from attacktrain.training.methods.simple import Plain
from attacktrain.training.plan import Plan
from attacktrain.training.randomness import seed_globals
from attacktrain.training.report.display import describe_epoch
from attacktrain.training.run.flattening import refuse_unstorable
from attacktrain.training.run.session import Session
from attacktrain.training.run.weights import copy_to_cpu, copy_weights, put_weights
from attacktrain.training.scoring import Scores
from attacktrain.training.step import Stepper
from attacktrain.training.teaching import retaught

_MOST_UNREAD_STEPS = 50
_LOGGED_ROWS = 2000
"""Of an epoch's adversarial rows that are made inside steps, about this many are rendered for its log."""


class Loop:
    def __init__(
        self, job: Job, hooks: Hooks, plan: Plan, session: Session, overrides_step: bool, baseline: bool
    ) -> None:
        self.job, self.args, self.hooks, self.plan, self.session = job, job.args, hooks, plan, session
        self.state, self.has_baseline = session.state, baseline
        self._stand_ins = plan.adversary.added_rows() if plan.adversary else None
        # Rows without labels join when the attacks do.
        self._labelled = job.train[: job.targets.start] if job.targets and job.targets.start else job.train
        self._is_taught = not (job.targets and job.targets.is_pending)
        clean = self._count_steps(self._labelled, None)
        is_alike = self._stand_ins is None and self._labelled is job.train
        later = clean if is_alike else self._count_steps(job.train, self._stand_ins)
        self.step_counts = [later if epoch >= job.args.clean_epochs else clean for epoch in range(job.args.epochs)]
        self.stepper = stepper = Stepper(job, hooks, overrides_step, session.metrics, sum(self.step_counts))
        seed_globals(job.args.random_seed, "setup")
        plan.method.setup(job.network.module)
        parts = {"method": plan.method, "adversary": plan.adversary}
        for part in filter(None, parts.values()):
            refuse_unstorable(part.state_dict(), type(part).__name__)
        session.restore(
            {"optimizer": stepper.optimizer, "scheduler": stepper.scheduler, "scaler": stepper.scaler, **parts}
        )
        if baseline and job.incoming and not self.state.steps:
            session.kept["baseline"] = copy_weights(job.network.module)
        if self.state.steps and session.summary is None:
            plan.method.warn_of_lost_state()

    @property
    def is_adversarial(self) -> bool:
        return self.state.epoch > self.args.clean_epochs

    @property
    def _unscored_epochs(self) -> int:
        return self.args.epochs - (self.args.num_scored_epochs or self.args.epochs)

    @property
    def is_scored(self) -> bool:
        """A clean epoch is no candidate where a baseline, which is clean and trains longer, is one."""
        stands_in = self.has_baseline and self.state.epoch <= self.args.clean_epochs < self.args.epochs
        return self.state.epoch > self._unscored_epochs and not stands_in

    def describe_last(self) -> dict[str, Any]:
        """How the weights of the last finished epoch were trained."""
        return self.plan.describe(self.state.attacked_by(self.state.epoch - 1))

    def epochs_remain(self) -> bool:
        patience, done = self.args.early_stopping_epochs, self.state.epoch - 1
        # Patience starts with the attacks, or a run could stop before it has made any.
        clean_epochs = self.args.clean_epochs if self.plan.hardens else 0
        since = max(self.state.best_epoch, clean_epochs, self._unscored_epochs)
        return self.state.in_baseline or (done < self.args.epochs and (not patience or done - since < patience))

    def _loader(self, epoch: int, rows: Examples, added: Sequence[object] | None) -> Iterable[Any]:
        seed_globals(self.args.random_seed, "loader", epoch)
        batch_size = self.args.per_device_train_batch_size * self.job.processes.count
        return self.hooks.get_train_dataloader(rows, added, batch_size)

    def _count_steps(self, rows: Examples, added: Sequence[object] | None) -> int:
        """They are known beforehand, since a failed attack leaves its clean row."""
        loader: Any = self._loader(0, rows, added)
        batches = len(loader) if hasattr(loader, "__len__") else sum(1 for _ in loader)
        return math.ceil(batches / self.args.gradient_accumulation_steps)

    def _steps(self, added: Sequence[object] | None) -> Iterator[list[Batch]]:
        """The batches of each optimizer step. A loader that draws random numbers draws the same ones on every pass."""
        rows = self.job.train if self.is_adversarial else self._labelled
        if self.state.in_baseline and self._labelled is not self.job.train:  # As many steps, on labelled rows alone.
            size, added = len(rows) + len(added or ()), None
            rows = self._labelled.select(np.arange(size) % len(self._labelled))
        loader = iter(self._loader(self.state.epoch, rows, added))
        for number in count():
            seed_globals(self.args.random_seed, "batch", self.state.epoch, number)
            if not (group := batches_of_a_step(islice(loader, self.args.gradient_accumulation_steps))):
                return
            yield group

    def train_baseline(self) -> None:
        """Where the attacks would begin, first trains the remaining epochs clean, and then comes back."""
        session, state = self.session, self.state
        if not state.in_baseline:
            at_fork = (state.epoch, state.steps_in_epoch) == (self.args.clean_epochs + 1, 0)
            if not (self.has_baseline and at_fork) or "baseline" in session.kept:
                return
            session.kept["fork"] = copy_to_cpu(session.contents()) | {"place": [state.epoch, state.steps]}
            state.in_baseline = True
        while state.epoch <= self.args.epochs:
            self._train("baseline, epoch", Plain(), None, self._stand_ins)
            state.epoch, state.steps_in_epoch = state.epoch + 1, 0
        session.read_metrics()
        session.kept["baseline"], fork = copy_weights(self.job.network.module), session.kept.pop("fork")
        session.export("baseline_model", self.plan.describe(False) | {"method": Plain.name})
        session.load(fork)
        (state.epoch, state.steps), state.in_baseline, state.best_score = fork["place"], False, None
        session.pause(self.args.checkpoint_interval_epochs is not None)

    def teach(self) -> None:
        """Where no teacher was given, the baseline scores the rows without labels, or else the clean epochs' model."""
        if self._is_taught or not self.is_adversarial:
            return
        job, kept, network, targets = self.job, self.session.kept, self.job.network, self.job.targets
        assert targets is not None
        present, record = copy_weights(network.module), replace(network.record)
        put_weights(network.module, kept.get("baseline") or kept.setdefault("teacher", present))

        def scored() -> tuple[Examples, Any]:
            job.task.calibrate(network, job.validation)
            return retaught(job.train, targets, network, job.task)

        try:
            rows, targets.logits = job.processes.on_main(scored)
        finally:
            put_weights(network.module, present)
            network.record.label_thresholds = record.label_thresholds
        self.job, self._is_taught = replace(job, train=replace(job.train, label_array=rows.label_array)), True
        if adversary := self.plan.adversary:
            adversary.job = replace(adversary.job, train=self.job.train)

    def _supervisor(self) -> Supervisor:
        pause = partial(self.session.pause, self.args.checkpoint_interval_steps is not None)
        return Supervisor(partial(self.session.stoppable, "attack"), self.session.record, pause)

    def prepare(self) -> None:
        if self.plan.adversary and self.epochs_remain() and self.args.epochs > self.args.clean_epochs:
            seed_globals(self.args.random_seed, "prepare")
            self.plan.adversary.prepare(self._supervisor())

    def train_epoch(self) -> None:
        adversary = self.plan.adversary if self.is_adversarial else None
        seed_globals(self.args.random_seed, "epoch", self.state.epoch)
        added = adversary.begin_epoch(self.state.epoch, self._supervisor()) if adversary else None
        self._train("epoch", self.plan.method, adversary, added)

    def _train(self, title: str, method: Method, adversary: Adversary | None, added: Sequence[object] | None) -> None:
        session, state, args = self.session, self.state, self.args
        clean_steps, total = sum(self.step_counts[: args.clean_epochs]), self.step_counts[state.epoch - 1]
        rows_a_step = args.per_device_train_batch_size * args.gradient_accumulation_steps * self.job.processes.count
        steps = islice(self._steps(added), state.steps_in_epoch, None)
        self.job.network.module.train()
        title = f"{title} {state.epoch}/{args.epochs}"
        with terminal.progress(total, title, "step", self.job.verbose, state.steps_in_epoch) as bar:
            for upcoming in _with_lookahead(steps, adversary.lookahead if adversary else 0):
                seed_globals(args.random_seed, "step", state.steps, self.job.processes.rank)
                if adversary and adversary.each_step:
                    adversary.begin_step(state.steps, upcoming)
                rate = self.stepper.optimizer.param_groups[0]["lr"]
                rate = rate.clone() if hasattr(rate, "clone") else rate
                progress = (state.steps + 1 - clean_steps) / max(1, sum(self.step_counts) - clean_steps)
                with session.timed("train"):
                    noted = self.stepper.step(upcoming[0], method, adversary, self.is_adversarial, progress)
                logged = state.steps_in_epoch * rows_a_step < _LOGGED_ROWS
                session.metrics.steps.append(noted if logged else noted._replace(rows=[]))
                state.steps, state.steps_in_epoch = state.steps + 1, state.steps_in_epoch + 1
                bar.update()
                logs = _falls_on(state.steps, args.logging_interval_step) and not state.in_baseline
                if logs or _falls_on(state.steps, _MOST_UNREAD_STEPS):
                    session.read_metrics()
                if logs:
                    session.log({"kind": "step", "learning_rate": float(rate), **state.take_means("step")})
                session.pause(_falls_on(state.steps, args.checkpoint_interval_steps))

    def _seconds_left(self) -> float | None:
        """Said once, after the first epoch. An attacked step costs about two clean ones, and the baseline's one."""
        if self.state.epoch > 1:
            return None
        clean, attacked = self.step_counts[: self.args.clean_epochs], self.step_counts[self.args.clean_epochs :]
        cost = 1 + self.plan.hardens + self.has_baseline if clean else 1
        steps_left = sum(clean) + cost * sum(attacked) - self.step_counts[0]
        return self.state.seconds["train"] / self.step_counts[0] * steps_left

    def end_epoch(self, score: float | None, scores: Scores | None) -> None:
        """An epoch with no `score` cannot be the best."""
        session, state = self.session, self.state
        record = {"score": score, **state.take_means("epoch"), **(scores.to_dict() if scores else {})}
        state.history.append(session.log({"kind": "epoch", **record}))
        session.log_examples(scores.results if scores else [])
        if self.job.verbose:
            print(describe_epoch(state.history[-1], self.job.measure.metric, self._seconds_left()), file=sys.stderr)
        if score is not None and (state.best_score is None or score > state.best_score):
            state.best_score, state.best_epoch = score, state.epoch
            session.kept["best"] = copy_weights(self.job.network.module)
            session.export("best_model", self.plan.describe(state.attacked_by(state.epoch)))
        state.epoch, state.steps_in_epoch = state.epoch + 1, 0
        session.pause(not self.epochs_remain() or _falls_on(state.epoch - 1, self.args.checkpoint_interval_epochs))


def _with_lookahead(steps: Iterator[list[Batch]], count: int) -> Iterator[list[list[Batch]]]:
    """Each step, followed by up to `count` more."""
    upcoming = list(islice(steps, count + 1))
    while upcoming:
        yield upcoming
        upcoming = [*upcoming[1:], *islice(steps, 1)]


def _falls_on(count: int, interval: int | None) -> bool:
    return interval is not None and count % interval == 0
