"""From examples to results: one search for each, driven side by side in fixed chunks."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from attacktrain.attacks.attack import Attack
from attacktrain.attacks.parts import Scored
from attacktrain.attacks.probe import Limits, Probe, StopSearch
from attacktrain.attacks.searches.hard_label import for_labels_only
from attacktrain.attacks.transformations.everyday import Everyday
from attacktrain.data import Examples
from attacktrain.engine import drive, timed
from attacktrain.errors import RunError
from attacktrain.models.processes import Processes
from attacktrain.models.victims.victims import Victim
from attacktrain.profile import Profile
from attacktrain.reporting.results import AttackResult, Change
from attacktrain.reporting.terminal import warn
from attacktrain.seeds import derive_seed
from attacktrain.text import Content, Text
from attacktrain.text.wordlists import looks_english

__all__ = ["AttackRun", "Row"]

Row = tuple[int, Content, Any]
"""An example's index in its source, its text and its label."""
_ERRORS_BEFORE_STOPPING = 10
_ENGLISH_ONLY = (
    ("lexicon", "wordnet"),
    ("masked_lm", "google-bert/bert-base-uncased"),
    ("masked_lm", "distilbert/distilroberta-base"),
)


@dataclass
class AttackRun:
    """One attack on one victim. An example's random stream comes from `seed` and its index alone."""

    attack: Attack
    victim: Victim
    field_names: Sequence[str] = ("text",)
    seed: int = 0
    limits: Limits = field(default_factory=Limits)
    processes: Processes = field(default_factory=Processes)
    profile: Profile = field(default_factory=Profile)
    chunk_size: int = 0
    """Rows that share batches. Scores move with batch shape, so only whole chunks repeat exactly."""
    ahead: dict[int, AttackResult] = field(default_factory=dict, init=False)
    """By position in the chunk: results that wait for an earlier row's."""

    def __post_init__(self) -> None:
        if not self.victim.gives_scores:
            self.attack = for_labels_only(self.attack)
        self.attack = self.attack.against(self.victim, self.field_names)
        self.chunk_size = self.chunk_size or (2048 if self.victim.has_large_batches else 256) * self.processes.count

    def made_by(self) -> dict[str, Any]:
        """What a reader needs to know of a figure from this run."""
        victim = self.victim
        model = {"model": victim.name, "max_length": victim.max_length, "precision": victim.precision}
        model |= {"forward_pass": victim.forward_pass, **victim.describe()}
        limits = {"query_budget": self.limits.query_budget, "time_limit": self.limits.time_limit}
        return {**model, **self.attack.provenance(), **limits, "seed": self.seed}

    def results(self, examples: Examples, start: int = 0) -> Iterator[AttackResult]:
        """Streams results in the examples' order, from position `start`. Every process gets them all."""
        errors, seen, warned = 0, 0, False
        for first in range(start, len(examples), self.chunk_size):
            chunk = examples[first : first + self.chunk_size]
            rows = [(index, *example) for index, example in zip(chunk.row_ids.tolist(), chunk)]
            for result in self.chunk(rows):
                if not warned and self.profile.counts["failed_calls"]:
                    warned = True
                    warn(
                        f"Some calls of {self.victim.name} failed and were made again. `queries` counts what the "
                        "searches asked; the summary's profile has `texts_sent`, with the repeats, and `failed_calls`."
                    )
                yield result
                seen += 1
                errors += result.status == "errored"
                stop_if_most_crashed(result, errors, seen, min(_ERRORS_BEFORE_STOPPING, len(examples) - start))

    def chunk(self, rows: Sequence[Row]) -> Iterator[AttackResult]:
        results = self._in_order(self.processes.shard(rows))
        return results if self.processes.count == 1 else iter(self.processes.unshard(list(results)))

    def _in_order(self, rows: Sequence[Row]) -> Iterator[AttackResult]:
        capacity, max_live = (4_000_000, 2048) if self.victim.has_large_batches else (100_000, 256)
        groups = 2 if self.victim.on_accelerator else 1
        finished = drive(map(self.attack_row, rows), capacity, min(max_live, len(rows)), groups)
        self.ahead = {}
        for position in range(len(rows)):
            if position not in self.ahead:
                with self.profile.recording(), _collecting_rarely():
                    while position not in self.ahead:
                        finished_at, result = next(finished)
                        self.ahead[finished_at] = result
            yield self.ahead.pop(position)

    def probe(self, row: Row) -> Probe:
        index, content, label = row
        text = Text(content, self.field_names, self.attack.splitter)
        return Probe(self.attack, self.victim, text, label, derive_seed(self.seed, index), self.limits)

    async def attack_row(self, row: Row) -> AttackResult:
        index, content, label = row
        result = AttackResult(index, "errored", "error", content, content, label)
        probe = None
        try:
            probe = self.probe(row)
            search = _search(probe, result)
            await (search if self.limits.time_limit is None else timed(search, probe.clock))
        except Exception as error:  # A crash is an outcome of its own, and never a win for the model.
            result.status, result.stop_reason, result.error = "errored", "error", f"{type(error).__name__}: {error}"
        if probe is not None:
            result.queries, result.num_words = probe.queries, len(probe.original.words)
            result.proposed, result.rejected = probe.proposed, dict(probe.rejected)
            for answer in probe.unanswered.values():
                result.unanswered[answer.reason] = result.unanswered.get(answer.reason, 0) + 1
                result.first_unanswered = result.first_unanswered or answer.text
        return result


def stop_if_most_crashed(last: AttackResult, errors: int, seen: int, at_least: int, rows: str = "examples") -> None:
    if last.error and errors > seen / 2 and errors >= at_least:
        raise RunError(f"The attack crashed on {errors} of {seen} {rows}, the last with {last.error}")


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Searches in flight hold many objects and make no cycles. Walking them, and torch's, took a fifth of the time."""
    young, *older = gc.get_threshold()
    if young:  # 0 means that the caller turned collection off.
        gc.set_threshold(max(young, 100_000), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


async def _search(probe: Probe, result: AttackResult) -> None:
    goal = probe.attack.goal
    first = await probe.start()
    if probe.unanswered:
        result.status, result.stop_reason = "skipped", first.output.reason
        return
    result.original_output = result.perturbed_output = goal.report_for(first.output, probe.label)
    result.original_score = result.perturbed_score = probe.plain_score(first)
    result.answers = (copy(first.output),) * 2  # A row of logits would keep its whole batch alive.
    if goal.skips(first, probe):
        result.status, result.stop_reason = "skipped", goal.skip_reason
        return
    chosen, reason = None, "no_editable_words"
    if probe.editable(first.text):
        try:
            chosen = await probe.attack.search.search(first, probe)
            reason = "search_exhausted" if probe.proposed > probe.rejected.total() else "no_candidates"
        except StopSearch as stop:
            reason = stop.args[0]
    final = await _final_text(probe, chosen)
    result.status = "succeeded" if final.succeeded else "failed"
    result.stop_reason = "goal_reached" if final.succeeded and not goal.maximizable else reason
    result.perturbed, result.perturbed_score = final.text.content, probe.plain_score(final)
    result.perturbed_output = goal.report_for(final.output, probe.label)
    result.answers = (result.answers[0], copy(final.output))
    result.changes = changes_of(final.text)
    result.words_changed = len(result.changes)
    others = [content for content in probe.successes if content != final.text.content]
    result.other_successes = others[: probe.limits.successes - 1]
    if not final.succeeded and (text := probe.first_unanswered) is not None:
        # The attack has not won, and the model is not shown to hold: with no class for this text, it is not right.
        result.stop_reason, result.perturbed, result.perturbed_output = "unanswered", text.content, None
        result.changes = changes_of(text)
        result.words_changed = len(result.changes)


async def _final_text(probe: Probe, chosen: Scored | None) -> Scored:
    assert probe.first is not None and probe.best is not None
    if chosen is not None and chosen.succeeded and await probe.confirm(chosen):
        return probe.successes[chosen.text.content]
    if probe.successes:
        return min(probe.successes.values(), key=lambda success: (len(success.text.changed), -success.score))
    if not probe.attack.goal.maximizable and probe.victim.precision == "fp32":
        return probe.best._replace(succeeded=False)
    # A near miss in reduced precision may be a success in the model's own, and a maximum may be none.
    exact = await probe.score_exactly(probe.best.text)
    if probe.attack.goal.maximizable:
        if exact.score > probe.first.score:
            return exact._replace(succeeded=True)
        return probe.first._replace(succeeded=False)
    return exact


def changes_of(text: Text) -> list[Change]:
    original, words = text.original, text.words
    return [Change(text.field_of(s), *original.spans[s], original.words[s], words[s]) for s in text.changed]


def warn_of_other_language(attack: Attack, examples: Examples) -> None:
    if message := other_language(attack, examples):
        warn(message)


def _sample_texts(examples: Examples) -> list[str]:
    return [text if isinstance(text, str) else " ".join(text) for text, _ in examples.sample(200)]


def other_language(attack: Attack, examples: Examples) -> str | None:
    made_by = attack.provenance()
    if isinstance(edits := attack.transformation, Everyday):
        if len(kinds := edits.kinds_for(_sample_texts(examples))) == len(edits.kinds):
            return None
        return (
            f"{examples.name} does not look like English, so `{attack.name}` makes only these kinds of edit: "
            f"{', '.join(kinds) or 'none'}."
        )
    named = (str(made_by.get(key)).startswith(name) for key, name in _ENGLISH_ONLY)
    if (attack.name == "checklist" or any(named)) and not looks_english(_sample_texts(examples)):
        return (
            f"{examples.name} does not look like English, and the words of `{attack.name}` are. Use --recipe "
            "multilingual, or give a --lexicon or --masked-lm for this language."
        )
    return None
