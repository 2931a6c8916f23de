"""`Probe`: one example's view of the victim, and all of that example's state."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from attacktrain.attacks.parts import Scored
from attacktrain.engine import Clock, Request, Runner, gather
from attacktrain.errors import UsageError
from attacktrain.profile import spending
from attacktrain.text import Content, Text

if TYPE_CHECKING:
    from attacktrain.attacks.attack import Attack
    from attacktrain.models.gradients import WordGradients
    from attacktrain.models.victims import Victim

__all__ = ["Limits", "Probe"]

MAX_CANDIDATES = 500_000
"""The most candidates that one step of a search may propose."""
_ITEMS_BETWEEN_CLOCK_CHECKS = 128

T = TypeVar("T")


@dataclass(frozen=True)
class Limits:
    """What one example may spend, and how many different successes it looks for."""

    query_budget: int | None = None
    time_limit: float | None = None
    successes: int = 1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not value > 0:
                raise UsageError(f"The {name.replace('_', ' ')} must be above 0, not {value}.")


class StopSearch(Exception):
    """Unwinds a search whose limit is reached. Its argument is the result's `stop_reason`."""


class Probe:
    """A search proposes through `candidates` and `admit`, and asks through `score`.

    Only admitted texts can succeed or be the result, so no search can get around a constraint.
    """

    gather = staticmethod(gather)

    def __init__(
        self, attack: Attack, victim: Victim | None, original: Text, label: Any, seed: int, limits: Limits | None = None
    ) -> None:
        self.attack = attack
        self.original = original
        self.label = label
        self.limits = limits or Limits()
        self.rng = np.random.default_rng(seed)
        self.clock = Clock()
        self.queries = 0
        self.first: Scored | None = None
        """The original, once scored."""
        self.best: Scored | None = None
        self.successes: dict[Content, Scored] = {}
        """Confirmed at the model's own precision, in the order found."""
        self.proposed = 0
        self.rejected: Counter[str] = Counter()
        self.similarity: dict[Content, float] = {}
        """What a sentence encoder said of each candidate that it passed."""
        self.break_similarity_ties: Callable[[list[Text], Probe], Awaitable[None]] | None = None
        """Set by a constraint whose `similarity` is rough, since searches choose among successes by it."""
        self._victim = victim
        self._visible = range(len(original.words)) if victim is None else victim.visible_slots(original)
        self._weight = 2 + len(self._visible)
        self._outputs: dict[Content, Any] = {}
        self._answers: dict[Runner, dict[Hashable, Any]] = {}
        self._exact: dict[Content, Scored] = {}
        self._admitted: set[Content] = {original.content}

    @property
    def victim(self) -> Victim:
        if self._victim is None:
            raise UsageError("This part needs a model to attack, so it cannot be used for augmentation.")
        return self._victim

    def ask(self, runner: Runner, items: Sequence[Any]) -> Request:
        """Await this for a helper model's answers. They are batched across examples, and cost no queries."""
        return Request(runner, items, self._weight)

    async def ask_once(self, runner: Runner, items: Sequence[Hashable]) -> list[Any]:
        """`ask`, with the answers remembered until this example's search ends."""
        known = self._answers.setdefault(runner, {})
        new = list(dict.fromkeys(item for item in items if item not in known))
        for part in self._in_time(new):
            for item, answer in zip(part, await self.ask(runner, part)):
                known.setdefault(item, answer)
        return [known[item] for item in items]

    def editable(self, text: Text, slots: Iterable[int] | None = None) -> list[int]:
        """Those of `slots` (default: all) that hold a word which the victim sees and the constraints leave open."""
        words = text.words
        if slots is None:
            slots = self._visible
        elif len(self._visible) < len(words):
            slots = filter(set(self._visible).__contains__, slots)
        allowed: Sequence[int] = [slot for slot in slots if words[slot]]
        for constraint in self.attack.slot_constraints:
            allowed = constraint.editable(text, allowed)
        return list(allowed)

    async def proposals(self, text: Text, slots: Iterable[int] | None = None) -> list[Text]:
        """The transformation's texts that pass the cheap constraints. They are not admitted yet."""
        editable = self.editable(text, slots)
        if not editable:
            return []
        words, open_slots = text.words, set(editable)
        proposed = await self.attack.transformation.propose(text, editable, self)
        distinct = {c.edits: c for c in proposed if any(words[slot] != new for slot, new in c.edits)}
        if len(distinct) > MAX_CANDIDATES:
            raise UsageError(f"One step proposed {len(distinct):,} candidates; the limit is {MAX_CANDIDATES:,}.")
        self.proposed += len(distinct)
        inside = [c for c in distinct.values() if len(c.edits) == 1 and c.edits[0][0] in open_slots]
        if len(inside) < len(distinct):
            inside = self._in_open_slots(list(distinct.values()))
        return self._pass_cheap(inside)

    async def candidates(self, text: Text, slots: int | Iterable[int] | None = None) -> list[Text]:
        """The admitted texts one edit away from `text`, at one slot, some, or all, in alphabetical order."""
        proposals = await self.proposals(text, [int(slots)] if isinstance(slots, int | np.integer) else slots)
        return sorted(await self._pass_models(proposals), key=lambda candidate: candidate.content)

    async def admit(self, texts: Iterable[Text]) -> list[Text]:
        """Those that pass every constraint, for texts that a search built itself from admitted ones.

        A text may be built on an earlier one in the same call, and is then admitted only if that one is.
        """
        return await self._pass_models(self.allowed(texts))

    def allowed(self, texts: Iterable[Text]) -> list[Text]:
        """Those that pass the cheap constraints, as `proposals` do. They are not admitted yet."""
        return self._pass_cheap(self._in_open_slots(list(texts)))

    def _in_open_slots(self, texts: list[Text]) -> list[Text]:
        def is_open(text: Text) -> bool:
            slots = [slot for slot, _ in text.edits]
            return text.previous is None or len(self.editable(text.previous, slots)) == len(slots)

        return self._tally("protected position", texts, list(filter(is_open, texts)))

    def _pass_cheap(self, texts: list[Text]) -> list[Text]:
        with spending("constraints"):
            for constraint in self.attack.cheap_constraints:
                if texts:
                    texts = self._tally(type(constraint).__name__, texts, constraint.filter(texts))
        return texts

    async def _pass_models(self, texts: list[Text]) -> list[Text]:
        for constraint in self.attack.model_constraints:
            if texts:
                verdicts = [passed for part in self._in_time(texts) for passed in await constraint.judge(part, self)]
                kept = [text for text, passed in zip(texts, verdicts, strict=True) if passed]
                texts = self._tally(type(constraint).__name__, texts, kept)
        admitted = []
        for text in texts:
            if text.previous is None or text.previous.content in self._admitted:
                self._admitted.add(text.content)
                admitted.append(text)
        return admitted

    def _tally(self, name: str, before: list[Text], after: list[Text]) -> list[Text]:
        if len(after) < len(before):
            self.rejected[name] += len(before) - len(after)
        return after

    async def gradients(self, text: Text, edits: Sequence[tuple[int, str]] = ()) -> WordGradients:
        """Each word's saliency, and the estimated effect of each (slot, new word). As in the papers, it is no query."""
        from attacktrain.models.gradients import GradientQuery

        self._check_clock()
        target = self.attack.goal.target
        query = GradientQuery(text, self.label if target is None else target, edits)
        (found,) = await self.ask(self.victim.gradients, [query])
        return found if target is None else found._replace(objective=-found.objective, effects=-found.effects)

    async def start(self) -> Scored:
        """Scores the original, at the model's own precision. This is the first query."""
        self.queries += 1
        self.first = self.best = await self.score_exactly(self.original)
        self._outputs[self.original.content] = self.first.output
        return self.first

    async def score(self, texts: Iterable[Text]) -> list[Scored]:
        """Each text is a query, asked before or not. Running out of budget ends the search.

        If any of them is a success, the best one has been confirmed when this returns.
        """
        return await self._score(list(texts))

    async def improvements(self, current: Scored, proposals: Iterable[Text]) -> list[Scored]:
        """Admits and returns the `proposals` that a greedy step can use: successes, and the best to beat `current`.

        The victim is asked first, and a constraint's model judges only these few. That is far cheaper than
        `score(candidates(...))` where the constraint passes most texts, and costs a query for each that it would not.
        """
        in_order = sorted(proposals, key=lambda proposal: proposal.content)
        scored = await self._score(in_order, partial(self._admit_useful, floor=current.score))
        return [entry for entry in scored if entry.text.content in self._admitted]

    async def _admit_useful(self, scored: list[Scored], floor: float) -> None:
        await self._pass_models([entry.text for entry in scored if entry.succeeded])
        for entry in sorted(scored, key=lambda entry: -entry.score):
            if entry.score <= floor or (not entry.succeeded and await self._pass_models([entry.text])):
                break

    async def leaders(self, proposals: Iterable[Text], count: int) -> list[Scored]:
        """The `count` best of these `proposals` that pass every constraint, successes first.

        As in `improvements`, the victim is asked about all, and a constraint's model only about the best.
        """

        def ranked(scored: list[Scored]) -> list[Scored]:
            return sorted(scored, key=lambda entry: (not entry.succeeded, -entry.score))

        async def admit_best(scored: list[Scored]) -> None:
            waiting, missing = [entry.text for entry in ranked(scored)], count + self.limits.successes - 1
            while waiting and missing > 0:
                size = max(missing, len(scored) - len(waiting))  # Doubles, where the constraint refuses many.
                missing -= len(await self._pass_models(waiting[:size]))
                waiting = waiting[size:]

        scored = await self._score(list(proposals), admit_best)
        return ranked([entry for entry in scored if entry.text.content in self._admitted])[:count]

    async def _score(
        self, wanted: list[Text], admit: Callable[[list[Scored]], Awaitable[None]] | None = None
    ) -> list[Scored]:
        self._check_clock()
        room = (self.limits.query_budget or math.inf) - self.queries
        afforded = wanted if len(wanted) <= room else wanted[: int(room)]
        self.queries += len(afforded)
        outputs = self._outputs
        stop = StopSearch("query_budget")
        try:
            for new in self._in_time(list(dict.fromkeys(t.content for t in afforded if t.content not in outputs))):
                outputs.update(zip(new, await self._request(new, exact=False)))
        except StopSearch as late:  # What was answered in time still counts.
            answered = [text for text in afforded if text.content in outputs]
            self.queries -= len(afforded) - len(answered)
            afforded, stop = answered, late
        scored = self._assess([outputs[text.content] for text in afforded], afforded) if afforded else []
        if admit is not None:
            await admit(scored)
        scored = await self._settle_successes(scored)
        for entry in scored:
            if self.best is not None and entry.score > self.best.score and entry.text.content in self._admitted:
                self.best = entry
        if len(afforded) < len(wanted):
            raise stop
        return scored

    async def confirm(self, scored: Scored) -> bool:
        """Whether an admitted text succeeds at the model's own precision. This costs no query."""
        content = scored.text.content
        if content in self._admitted and (exact := await self.score_exactly(scored.text)).succeeded:
            self.successes.setdefault(content, exact)
        return content in self.successes

    async def _settle_successes(self, scored: list[Scored]) -> list[Scored]:
        hopeful = sorted((i for i, entry in enumerate(scored) if entry.succeeded), key=lambda i: -scored[i].score)
        settled = False
        for i in hopeful:
            entry = scored[i]
            if entry.text.content not in self._admitted:
                scored[i] = entry._replace(succeeded=False)
            elif settled:
                continue
            elif not await self.confirm(entry):
                scored[i] = self._exact[entry.text.content]
            elif len(self.successes) >= self.limits.successes:
                settled = True
            else:  # More are wanted: steer the search away from this one.
                scored[i] = entry._replace(score=-1e9, succeeded=False)
        if self.break_similarity_ties and len(rivals := [scored[i].text for i in hopeful if scored[i].succeeded]) > 1:
            await self.break_similarity_ties(rivals, self)
        return scored

    async def score_exactly(self, text: Text) -> Scored:
        if text.content not in self._exact:
            request = self._request([text.content], exact=True)
            was_exact = text.content in self._outputs and request.runner is self._request([], exact=False).runner
            outputs = [self._outputs[text.content]] if was_exact else await request
            self._exact[text.content] = self._assess(outputs, [text])[0]
        return self._exact[text.content]

    def _request(self, contents: list[Content], exact: bool) -> Request:
        request = self.attack.goal.request(self.victim, contents, self.label, exact)
        request.weight *= self._weight
        return request

    def _assess(self, outputs: Sequence[Any], texts: list[Text]) -> list[Scored]:
        scores, flags = self.attack.goal.assess(outputs, texts, self)
        scores = np.asarray(scores, dtype=np.float64)
        if np.isnan(scores).any():
            raise FloatingPointError("the model's output is not a number")
        return list(map(Scored, texts, outputs, scores.tolist(), np.asarray(flags, dtype=bool).tolist()))

    def _in_time(self, items: list[T]) -> Iterator[list[T]]:
        """All the items at once; or, under a time limit, in parts, since one step on a long text can take minutes."""
        size = max(1, len(items)) if self.limits.time_limit is None else _ITEMS_BETWEEN_CLOCK_CHECKS
        for start in range(0, len(items), size):
            if start:
                self._check_clock()
            yield items[start : start + size]

    def _check_clock(self) -> None:
        if self.limits.time_limit is not None and self.clock.seconds >= self.limits.time_limit:
            raise StopSearch("time_limit")
