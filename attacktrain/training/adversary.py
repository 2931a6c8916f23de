"""`Adversary`: makes the adversarial texts that a run trains on, from the present weights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from attacktrain.attacks import Attack, Probe
from attacktrain.attacks.constraints import LabelGuard
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun, Row, changes_of
from attacktrain.attacks.searches.gradient import GradientSearch, pile_up, unverified_edits
from attacktrain.data import Examples
from attacktrain.engine import run_all
from attacktrain.errors import RunError
from attacktrain.models.network import Network
from attacktrain.models.processes import Processes
from attacktrain.profile import Profile
from attacktrain.reporting.results import AttackResult
from attacktrain.seeds import derive_seed
from attacktrain.tasks import Task
from attacktrain.text import Content, Text
from attacktrain.training.args import TrainingArgs

_ERRORS_BEFORE_STOPPING = 4


class Adversary:
    """The recipe decides which edits are allowed; `search` decides how they are found. Each row meets one recipe."""

    def __init__(
        self,
        attacks: Sequence[Attack],
        search: str,
        network: Network,
        task: Task,
        fields: Sequence[str],
        args: TrainingArgs,
        processes: Processes,
        profile: Profile,
    ) -> None:
        guarded = [attack.with_constraints(LabelGuard()) if args.label_guard else attack for attack in attacks]
        self.attacks = [replace(a, search=GradientSearch()) if search in ("swift", "gradient") else a for a in guarded]
        self.search, self.network, self.task, self.fields = search, network, task, fields
        self.args, self.processes = args, processes
        self.profile = profile
        self._unverified = search in ("gradient", "random")
        self.runs = self._new_runs()

    def _new_runs(self) -> list[AttackRun]:
        victim = self.task.victim(self.network, self.args.precision)
        limits = Limits(self.args.query_budget_train)
        return [AttackRun(a, victim, self.fields, 0, limits, self.processes, self.profile) for a in self.attacks]

    @property
    def chunk_size(self) -> int:
        return self.runs[0].chunk_size

    def check(self, examples: Examples) -> None:
        """Finds out before training whether gradients can be matched to this model's words."""
        for attack in self.attacks:
            if any(part.needs_gradients for part in attack.parts()):
                self.network.align([Text(text, self.fields, attack.splitter) for text, _ in examples[:8]])

    def begin(self, *position: object) -> None:
        """Starts a round or a window: the weights have changed, and the rows get new random streams."""
        if not self._unverified:  # Scoring may work on a copy of the weights; gradients read the live ones.
            self.runs = self._new_runs()
        for run in self.runs:
            run.seed = derive_seed(self.args.random_seed, *position)

    def results(self, rows: Sequence[Row]) -> Iterator[AttackResult]:
        errors = 0
        draws = [derive_seed(self.runs[0].seed, "recipe", row[0]) % len(self.runs) for row in rows]
        streams = [
            self._results(run, [row for row, draw in zip(rows, draws) if draw == number])
            for number, run in enumerate(self.runs)
        ]
        for seen, result in enumerate((next(streams[draw]) for draw in draws), 1):
            yield result
            errors += result.status == "errored"
            if errors > seen / 2 and errors >= _ERRORS_BEFORE_STOPPING and result.error:
                raise RunError(f"The attack crashed on {errors} of {seen} training rows, the last with {result.error}")

    def text_to_train_on(self, result: AttackResult) -> Content | None:
        wanted = result.status in ("succeeded", "unverified") or (self.args.keep_worst and result.status == "failed")
        return result.perturbed if wanted and result.words_changed else None

    def _results(self, run: AttackRun, rows: Sequence[Row]) -> Iterator[AttackResult]:
        if not self._unverified:
            return run.chunk(rows)
        with self.profile.recording():
            results = run_all(self._edit(run, row) for row in self.processes.stripe(rows))
        return iter(self.processes.unstripe(results))

    async def _edit(self, run: AttackRun, row: Row) -> AttackResult:
        index, content, label = row
        try:
            make = unverified_edits if self.search == "gradient" else _random_edits
            text = await make(run.probe(row), self.args.edit_share)
        except Exception as error:
            return AttackResult(
                index, "errored", "error", content, content, label, error=f"{type(error).__name__}: {error}"
            )
        changes = changes_of(text)
        counts: dict[str, Any] = {"words_changed": len(changes), "num_words": len(text.words)}
        return AttackResult(index, "unverified", self.search, content, text.content, label, changes=changes, **counts)


async def _random_edits(probe: Probe, share: float) -> Text:
    text = probe.original
    proposals = await probe.proposals(text)
    shuffled = [proposals[i] for i in probe.rng.permutation(len(proposals))]
    return await pile_up(text, shuffled, math.ceil(share * len(text.words)), probe)
