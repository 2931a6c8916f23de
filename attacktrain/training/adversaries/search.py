"""`SearchAdversary`: a search over strings, in rounds between epochs or a window of steps ahead."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from attacktrain.attacks import Probe
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun, Row, changes_of, stop_if_most_crashed
from attacktrain.attacks.searches.gradient import GradientSearch, apply_edits, unverified_edits
from attacktrain.attacks.searches.sampling import SamplingSearch
from attacktrain.engine import run_all
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult
from attacktrain.seeds import derive_seed
from attacktrain.text import Content, Text
from attacktrain.training.adversaries.base import Adversary, Supervisor, rows_attacked, training_attacks
from attacktrain.training.batches import AdversarialRows, Batch
from attacktrain.training.job import Job
from attacktrain.training.metrics import StepMetrics

_ERRORS_BEFORE_STOPPING = 4


class SearchAdversary(Adversary):
    """The recipes decide which edits are allowed, and each row meets one of them.

    Args:
        search: How the edits are found: "recipe", "swift", or one unverified round of "gradient" or "random".
        window: Attack the rows of this many steps together, on the present weights. None attacks in rounds.
    """

    def __init__(self, search: str = "recipe", window: int | None = None) -> None:
        self.name, self.window = search, window
        self.each_step, self.lookahead = window is not None, (window or 1) - 1
        self.round: AdversarialRows | None = None
        self._round_epoch = 0
        self._waiting: list[list[Any]] = []
        """For each coming step of the window, each batch's adversarial texts."""

    def setup(self, job: Job) -> None:
        super().setup(job)
        attacks, fields = training_attacks(job), job.train.text_columns
        if self.name in ("swift", "gradient"):
            attacks = [
                a if isinstance(a.search, SamplingSearch) else replace(a, search=GradientSearch()) for a in attacks
            ]
        victim, limits = job.task.victim(job.network, job.args.precision), Limits(job.args.query_budget_train)
        self.runs = [AttackRun(attack, victim, fields, 0, limits, job.processes, job.profile) for attack in attacks]
        for attack in attacks:  # Finds out now whether gradients can be matched to this model's words.
            if any(part.needs_gradients for part in attack.parts()):
                job.network.align([Text(text, fields, attack.splitter) for text, _ in job.train[:8]])

    @property
    def chunk_size(self) -> int:
        return self.runs[0].chunk_size

    def provenance(self) -> list[dict[str, Any]]:
        return [run.attack.provenance() for run in self.runs]

    def describe(self) -> dict[str, Any]:
        return {"train_search": self.name, "attack_every": self.window}

    def state_dict(self) -> dict[str, Any]:
        return {"round_epoch": self._round_epoch, "texts": self.round and self.round.texts, "waiting": self._waiting}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._round_epoch, self._waiting = state["round_epoch"], state["waiting"]
        self.round = None if state["texts"] is None else self._new_round(self._round_epoch, state["texts"])

    def _new_round(self, epoch: int, texts: object = None) -> AdversarialRows:
        seed = derive_seed(self.job.args.random_seed, "round", epoch)
        return AdversarialRows(self.job.train.sample(rows_attacked(self.job), seed), texts)

    def added_rows(self) -> AdversarialRows | None:
        return None if self.window else self._new_round(0)

    def begin_epoch(self, epoch: int, supervisor: Supervisor) -> AdversarialRows | None:
        """Starts or finishes this epoch's round. Epochs between rounds reuse the last one's rows."""
        self._supervisor, args = supervisor, self.job.args
        if self.window:
            return None
        due = epoch - (epoch - args.clean_epochs - 1) % args.attack_epoch_interval
        if self.round is None or self._round_epoch != due:
            self.round, self._round_epoch = self._new_round(due), due
        clean, done = self.round.clean, len(self.round.texts)
        with terminal.progress(len(clean), f"attacking for epoch {epoch}", "row", self.job.verbose, done) as bar:
            for start in range(done, len(clean), self.chunk_size):
                chunk = clean[start : start + self.chunk_size]
                rows = [(index, *row) for index, row in zip(chunk.row_ids.tolist(), chunk)]
                self.round.extend(self._record(self._attack(rows, ("round", due), bar.update)))
                supervisor.pause()
        return self.round

    def begin_step(self, step: int, upcoming: list[list[Batch]]) -> None:
        if not self._waiting:
            rows = [row for batch in chain(*upcoming) for row in zip(batch.texts, batch.labels)]
            draws = np.random.default_rng(derive_seed(self.job.args.random_seed, "step", step)).random(len(rows))
            chosen = np.flatnonzero(draws < rows_attacked(self.job) / len(self.job.train)).tolist()
            results = self._attack([(i, *rows[i]) for i in chosen], ("step", step))
            indexes = [index for batch in chain(*upcoming) for index in self.source_rows(batch)]
            for result, at in zip(results, chosen):
                result.index = indexes[at]
            found = dict(zip(chosen, self._record(results)))
            texts = (text if found.get(i) is None else found[i] for i, (text, _) in enumerate(rows))
            self._waiting = [[list(islice(texts, len(batch.texts))) for batch in group] for group in upcoming]
        self._now = list(chain(*self._waiting.pop(0)))

    def perturb(self, batch: Batch, gradient: Callable[[], torch.Tensor]) -> Sequence[Content]:
        return [self._now[place] for place in batch.places]

    def note(self, batch: Batch, edited: Batch, metrics: StepMetrics) -> None:
        """The rows were recorded when they were attacked."""

    def _record(self, results: list[AttackResult]) -> list[Content | None]:
        kept = ("succeeded", "unverified", "failed") if self.job.args.keep_worst else ("succeeded", "unverified")
        texts = [result.perturbed if result.status in kept and result.words_changed else None for result in results]
        self._supervisor.record(results, sum(text is not None for text in texts))
        return texts

    def _attack(
        self, rows: Sequence[Row], position: tuple[str, int], after_each: Callable[[], None] = lambda: None
    ) -> list[AttackResult]:
        self.job.processes.broadcast(self.job.network.module.buffers())
        seed = derive_seed(self.job.args.random_seed, *position)
        draws = [derive_seed(seed, "recipe", row[0]) % len(self.runs) for row in rows]
        results, errors = list[AttackResult](), 0
        with self._supervisor.attacking():
            shares = ([row for row, draw in zip(rows, draws) if draw == number] for number in range(len(self.runs)))
            streams = [self._results(run, share, seed) for run, share in zip(self.runs, shares)]
            for draw in draws:
                results.append(last := next(streams[draw]))
                after_each()
                errors += last.status == "errored"
                stop_if_most_crashed(last, errors, len(results), _ERRORS_BEFORE_STOPPING, "training rows")
        return results

    def _results(self, run: AttackRun, rows: Sequence[Row], seed: int) -> Iterator[AttackResult]:
        run.seed = seed
        if self.name not in ("gradient", "random"):
            return run.chunk(rows)
        with self.job.profile.recording():
            results = run_all(self._edit(run, row) for row in self.job.processes.shard(rows))
        return iter(self.job.processes.unshard(results))

    async def _edit(self, run: AttackRun, row: Row) -> AttackResult:
        index, content, label = row
        try:
            probe, search = run.probe(row), run.attack.search
            if isinstance(search, SamplingSearch):
                text = await search.sample(probe)
            elif self.name == "gradient":
                text = await unverified_edits(probe, self.job.args.edit_share)
            else:
                text = await _random_edits(probe, self.job.args.edit_share)
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            return AttackResult(index, "errored", "error", content, content, label, error=message)
        return unverified_result(index, self.name, text, label)


def unverified_result(index: int, search: str, text: Text, label: object) -> AttackResult:
    result = AttackResult(index, "unverified", search, text.original.content, text.content, label)
    result.changes, result.words_changed, result.num_words = changes_of(text), len(text.changed), len(text.words)
    return result


async def _random_edits(probe: Probe, share: float) -> Text:
    text = probe.original
    proposals = await probe.proposals(text)
    shuffled = [proposals[i] for i in probe.rng.permutation(len(proposals))]
    return await apply_edits(text, shuffled, math.ceil(share * len(text.words)), probe)
