"""`Probe`: one example's view of the victim, and all of that example's state."""

from __future__ import annotations

import math
from collections import Counter, UserDict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from attacktrain.attacks.parts import Goal, Scored, best_first
from attacktrain.engine import Clock, Request, Runner, gather
from attacktrain.errors import UsageError
from attacktrain.models.victims.unanswered import Unanswered
from attacktrain.profile import spending
from attacktrain.text import Candidates, Content, Text
from attacktrain.text.text import key_of

if TYPE_CHECKING:
    from attacktrain.attacks.attack import Attack
    from attacktrain.models.victims.gradients import WordGradients
    from attacktrain.models.victims.victims import Victim

__all__ = ["Limits", "Probe"]

MAX_CANDIDATES = 500_000
"""The most candidates that one step of a search may propose."""
_ITEMS_BETWEEN_CLOCK_CHECKS = 128
# A step on a long text is asked in parts, so that memory grows with the length and not with its square.
_WORDS_IN_A_REQUEST = 500_000
_WORST_SCORE = -1e9

Items = TypeVar("Items", list[Any], Candidates)
Texts = TypeVar("Texts", list[Text], Candidates)
_content, _score = attrgetter("content"), attrgetter("score")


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


class _ByContent(UserDict[Any, float]):
    """Holds a long content's digest in its place."""

    def __setitem__(self, content: Content, value: float) -> None:
        self.data[key_of(content)] = value

    def __getitem__(self, content: Content) -> float:
        return self.data[key_of(content)]

    def __contains__(self, content: Any) -> bool:
        return key_of(content) in self.data


class Probe:
    """A search proposes through `candidates` and `admit`, and asks through `score`.

    Only admitted texts can succeed or be the result, so no search can get around a constraint.

    Args:
        attack: Its goal, constraints and transformation are used.
        victim: None for augmentation.
        original: The example's text.
        label: Its class, value or target text.
        seed: Of `rng`, this example's random stream.
        limits: What it may spend.
    """

    gather = staticmethod(gather)

    def __init__(
        self, attack: Attack, victim: Victim | None, original: Text, label: Any, seed: int, limits: Limits | None = None
    ) -> None:
        self.attack = attack.for_example(original, label)
        self.original = original
        self.label = label
        self.limits = limits or Limits()
        self._seed = seed
        self.clock = Clock()
        self.queries = 0
        self.first: Scored | None = None
        """The original, once scored."""
        self.unit = 1.0
        """See `Goal.unit`."""
        self.best: Scored | None = None
        self.successes: dict[Content, Scored] = {}
        """Confirmed at the model's own precision, in the order found."""
        self.proposed = 0
        self.rejected: Counter[str] = Counter()
        self.unanswered: dict[Hashable, Unanswered] = {}
        """The texts that the victim gave no class for. None of them can succeed."""
        self.first_unanswered: Text | None = None
        self.similarity = _ByContent()
        """What a sentence encoder said of each candidate that it passed."""
        self.break_similarity_ties: Callable[[list[Text], Probe], Awaitable[None]] | None = None
        """Set by a constraint whose `similarity` is rough, since searches choose among successes by it."""
        self._victim = victim
        self._visible = range(len(original.words)) if victim is None else victim.visible_slots(original)
        if "" in original.words:  # Margins hold no token, and can be filled all the same.
            self._visible = sorted({*self._visible, *(slot for slot, word in enumerate(original.words) if not word)})
        self._weight = 2 + len(self._visible)
        self._outputs: dict[Hashable, Any] = {}
        self._answers: dict[Runner, dict[Hashable, Any]] = {}
        self._exact: dict[Hashable, Scored] = {}
        self._admitted: set[Hashable] = {original.key}
        self._items_per_request = max(1, _WORDS_IN_A_REQUEST // (2 + len(original.words)))
        if self.limits.time_limit is not None:  # One step on a long text can take minutes.
            self._items_per_request = min(self._items_per_request, _ITEMS_BETWEEN_CLOCK_CHECKS)
        self._has_default_request = type(attack.goal).request is Goal.request

    @cached_property
    def rng(self) -> np.random.Generator:
        """This example's random stream."""
        return np.random.default_rng(self._seed)

    @property
    def has_victim(self) -> bool:
        """False in augmentation, and while an edit table is built."""
        return self._victim is not None

    @property
    def victim(self) -> Victim:
        if self._victim is None:
            raise UsageError("This part needs a model to attack, so it cannot be used for augmentation.")
        return self._victim

    def ask(self, runner: Runner, items: Sequence[object]) -> Request:
        """Await this for a helper model's answers. They are batched across examples, and cost no queries.

        Args:
            runner: A function from a list of items to as many answers.
            items: This example's.

        Returns:
            An awaitable of the answers.
        """
        return Request(runner, items, self._weight)

    async def ask_once(self, runner: Runner, items: Sequence[Hashable]) -> list[Any]:
        """`ask`, with the answers remembered until this example's search ends."""
        known = self._answers.setdefault(runner, {})
        new = list(dict.fromkeys(item for item in items if item not in known))
        for part in self._in_parts(new):
            for item, answer in zip(part, await self.ask(runner, part)):
                known.setdefault(item, answer)
        return [known[item] for item in items]

    @property
    def sees_every_word(self) -> bool:
        """False where the text is cut. A shorter word can then pull into view one whose edits were never listed."""
        return len(self._visible) == len(self.original.words)

    def see_only(self, slots: Sequence[int]) -> None:
        """For a probe without a victim: only these slots are editable, as if truncation hid the others."""
        self._visible = slots

    def editable(self, text: Text, slots: Iterable[int] | None = None) -> list[int]:
        """Those of `slots` (default: all) that hold a word which the victim sees and the constraints leave open.

        Args:
            text: Any form of this example.
            slots: Those to choose from.

        Returns:
            The slots that may be edited, in the order given.
        """
        words = text.words
        if slots is None:
            slots = self._visible
        elif len(self._visible) < len(words):
            slots = filter(set(self._visible).__contains__, slots)
        allowed: Sequence[int] = [slot for slot in slots if words[slot] or not self.original.words[slot]]
        for constraint in self.attack.slot_constraints:
            allowed = constraint.editable(text, allowed)
        return list(allowed)

    async def proposals(self, text: Text, slots: Iterable[int] | None = None) -> list[Text]:
        """The transformation's texts that pass the cheap constraints. They are not admitted yet.

        Args:
            text: What to edit.
            slots: Where; by default, everywhere.

        Returns:
            Distinct texts, each one step from `text`.
        """
        return list(await self.lazy_proposals(text, slots))

    async def lazy_proposals(self, text: Text, slots: Iterable[int] | None = None) -> Sequence[Text]:
        """`proposals`, kept as arrays where the parts allow it, so that only the texts which are read get made.

        Args:
            text: What to edit.
            slots: Where; by default, everywhere.

        Returns:
            A sequence to hand to `improvements` or `scores` as it is.
        """
        editable = self.editable(text, slots)
        if not editable:
            return []
        if self.attack.proposes_candidates:
            swaps = self.attack.transformation.propose_candidates(text, editable, self)
            self._count_proposed(len(swaps.words))
            return self._mask_cheap(swaps) if self.attack.cheap_constraints else swaps
        words, open_slots = text.words, set(editable)
        proposed = await self.attack.transformation.propose(text, editable, self)
        distinct = {c.edits: c for c in proposed if any(words[slot] != new for slot, new in c.edits)}
        self._count_proposed(len(distinct))
        inside = [c for c in distinct.values() if len(c.edits) == 1 and c.edits[0][0] in open_slots]
        if len(inside) < len(distinct):
            inside = self._in_open_slots(list(distinct.values()))
        return self._pass_cheap(inside)

    def _count_proposed(self, count: int) -> None:
        if count > MAX_CANDIDATES:
            raise UsageError(f"One step proposed {count:,} candidates; the limit is {MAX_CANDIDATES:,}.")
        self.proposed += count

    async def candidates(self, text: Text, slots: int | Iterable[int] | None = None) -> list[Text]:
        """The admitted texts one edit away from `text`, at one slot, some, or all, in alphabetical order.

        Args:
            text: An admitted text.
            slots: Where to edit it.

        Returns:
            Texts that pass every constraint, and so can succeed.
        """
        proposals = await self.proposals(text, [int(slots)] if isinstance(slots, int | np.integer) else slots)
        return sorted(await self._pass_models(proposals), key=_content)

    async def admit(self, texts: Iterable[Text]) -> list[Text]:
        """Those that pass every constraint, for texts that a search built itself from admitted ones.

        A text may be built on an earlier one in the same call, and is then admitted only if that one is.

        Args:
            texts: Each made from an admitted text.

        Returns:
            Those now admitted, in their order.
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

    def _mask_cheap(self, swaps: Candidates) -> Sequence[Text]:
        constraints, masking = self.attack.cheap_constraints, self.attack.masking_constraints
        with spending("constraints"):
            for constraint in constraints[:masking]:
                swaps = self._tally(type(constraint).__name__, swaps, swaps.where(constraint.allows_candidates(swaps)))
        return swaps if masking == len(constraints) else self._pass_cheap(list(swaps), masking)

    def _pass_cheap(self, texts: list[Text], start: int = 0) -> list[Text]:
        with spending("constraints"):
            for constraint in self.attack.cheap_constraints[start:]:
                if texts:
                    texts = self._tally(type(constraint).__name__, texts, constraint.filter(texts))
        return texts

    async def _pass_models(self, texts: list[Text]) -> list[Text]:
        for constraint in self.attack.model_constraints:
            if texts:
                verdicts = [passed for part in self._in_parts(texts) for passed in await constraint.judge(part, self)]
                kept = [text for text, passed in zip(texts, verdicts, strict=True) if passed]
                texts = self._tally(type(constraint).__name__, texts, kept)
        admitted = []
        for text in texts:
            if text.previous is None or text.previous.key in self._admitted:
                self._admitted.add(text.key)
                admitted.append(text)
        return admitted

    def _tally(self, name: str, before: Texts, after: Texts) -> Texts:
        if len(after) < len(before):
            self.rejected[name] += len(before) - len(after)
        return after

    async def gradients(self, text: Text, edits: Sequence[tuple[int, str]] = (), followed: int = 0) -> WordGradients:
        """Each word's saliency, and the estimated effect of each (slot, new word). As in the papers, it is no query.

        Args:
            text: Where the gradient is taken.
            edits: The (slot, new word) pairs to estimate.
            followed: For a BERT-family classifier, this many of the best edits are also followed through the layers,
                which estimates them far better for the work of their own tokens. There is then no `saliency`.

        Returns:
            `saliency` for each slot, and `effects` on the goal's score for each edit.
        """
        from attacktrain.models.victims.gradients import GradientQuery

        self._check_clock()
        goal, target = self.attack.goal, self.attack.goal.target
        label = goal.gradient_label(text, self) if target is None else target
        query = GradientQuery(text, label, edits, followed, descends=target is not None)
        (found,) = await self.ask(self.victim.gradients, [query])
        return found if target is None else found._replace(objective=-found.objective, effects=-found.effects)

    async def start(self) -> Scored:
        """Scores the original, at the model's own precision. This is the first query."""
        self.queries += 1
        first = await self.score_exactly(self.original)
        self._outputs[self.original.key] = first.output
        if not self.unanswered:
            self.unit = self.attack.goal.unit(first.output)
            first = self._exact[self.original.key] = self._assess([first.output], [self.original])[0]
        self.first = self.best = first
        return first

    def fitness(self, scores: np.ndarray) -> np.ndarray:
        """The goal's `fitness` of these scores, were the model's outputs of the usual size."""
        return self.attack.goal.fitness(scores / self.unit)

    def plain_score(self, scored: Scored) -> float:
        """At the model's own temperature, as results show it."""
        unit, self.unit = self.unit, 1.0
        try:
            return scored.score if unit == 1 else self._assess([scored.output], [scored.text])[0].score
        finally:
            self.unit = unit

    async def score(self, texts: Iterable[Text]) -> list[Scored]:
        """Each text is a query, asked before or not. Running out of budget ends the search.

        If any of them is a success, the best one has been confirmed when this returns.

        Args:
            texts: Any texts. Only admitted ones can succeed.

        Returns:
            A `Scored` for each, in their order.
        """
        return await self._score(list(texts))

    async def preview(self, texts: Iterable[Text]) -> list[Scored]:
        """`score`, for a search that asks the constraints' models last. Each text is a query.

        Args:
            texts: They need not be admitted yet.

        Returns:
            Their scores. `succeeded` is only the goal's word, until the text is admitted and handed to `settle`.
        """
        seen: list[Scored] = []
        await self._score(list(texts), seen=seen)
        return seen

    async def settle(self, scored: Scored) -> Scored:
        """What `score` would have given for a previewed text that has since been admitted. This costs no query."""
        return (await self._settle([scored]))[0]

    async def explore(self, texts: Iterable[Text]) -> list[Scored]:
        """`score` for texts that are `allowed` but not admitted. A constraint's model judges only the successes."""

        async def admit_successes(scored: list[Scored]) -> None:
            await self._pass_models([entry.text for entry in scored if entry.succeeded])

        return await self._score(list(texts), admit_successes)

    async def scores(self, texts: Sequence[Text]) -> np.ndarray:
        """Only the goal's scores, to rank words by. Each text is a query.

        Args:
            texts: Texts that are not meant to become the result. Of `Candidates`, none is made.

        Returns:
            A score for each.
        """
        if isinstance(texts, Candidates) and self._can_score_arrays(texts):
            return (await self._score_arrays(texts))[1]
        return np.array([entry.score for entry in await self._score(list(texts))])

    async def improvements(self, current: Scored, proposals: Iterable[Text]) -> list[Scored]:
        """Admits and returns the `proposals` that a greedy step can use: successes, and the best to beat `current`.

        The victim is asked first, and a constraint's model judges only these few. That is far cheaper than
        `score(candidates(...))` where the constraint passes most texts, and costs a query for each that it would not.

        Args:
            current: The text to beat.
            proposals: From `proposals` or `lazy_proposals`. Of lazy ones, successes that cannot win are left out.

        Returns:
            The admitted ones, in alphabetical order.
        """
        if not proposals:
            self._check_clock()
            return []
        if isinstance(proposals, Candidates) and self._can_score_arrays(proposals):
            outputs, scores, flags = await self._score_arrays(proposals)
            scored = self._contenders(proposals, outputs, scores.tolist(), flags.tolist(), current.score)
            if len(scored) == 1 and not self.attack.model_constraints and proposals.parent.key in self._admitted:
                self._admitted.add(scored[0].text.key)  # No constraint is left to ask.
                return await self._settle(scored)
            await self._admit_useful(scored, current.score)
            scored = await self._settle(scored)
        else:
            in_order = sorted(proposals, key=_content)
            scored = await self._score(in_order, partial(self._admit_useful, floor=current.score))
        return [entry for entry in scored if entry.text.key in self._admitted]

    def _can_score_arrays(self, candidates: Candidates) -> bool:
        """A step that a limit may cut short goes text by text, in a defined order."""
        limits, size = self.limits, len(candidates.words)
        uncut = limits.time_limit is None and 0 < size <= (limits.query_budget or math.inf) - self.queries
        return uncut and self._has_default_request and hasattr(self.victim.scores, "takes_candidates")

    async def _score_arrays(self, candidates: Candidates) -> tuple[Any, np.ndarray, np.ndarray]:
        """Their outputs, scores and success flags."""
        runner, size = self.victim.scores, len(candidates.words)
        self.queries += size
        if size <= self._items_per_request:
            (outputs,) = await Request(runner, (candidates,), size * self._weight)
        else:
            parts = self._in_parts(candidates)
            outputs = np.concatenate([(await Request(runner, (p,), len(p) * self._weight))[0] for p in parts])
        return outputs, *self._judge(outputs, candidates)

    def _contenders(
        self, candidates: Candidates, outputs: Any, scores: list[float], flags: list[bool], floor: float
    ) -> list[Scored]:
        """The few that a greedy step could choose, in alphabetical order. No other is ever made."""
        refusable = bool(self.attack.model_constraints)  # The best may be refused, so its rivals are kept too.
        any_success = any(flags)
        exact = any_success and self.victim.scores is self.victim.exact_scores
        if any_success and (refusable or self.limits.successes > 1 or not exact):
            kept = [i for i, score in enumerate(scores) if score > floor or flags[i]]
        elif any_success:
            top = max(compress(scores, flags))
            kept = [i for i, score in enumerate(scores) if score == top and flags[i]]
        elif (top := max(scores)) <= floor:
            return []
        else:
            kept = [i for i, score in enumerate(scores) if score == top or (refusable and score > floor)]
        scored = [Scored(candidates[i], outputs[i], scores[i], flags[i]) for i in kept]
        for entry in scored:
            if entry.succeeded and exact:
                self._exact[entry.text.key] = entry
        return scored if len(scored) < 2 else sorted(scored, key=lambda entry: entry.text.content)

    async def _admit_useful(self, scored: list[Scored], floor: float) -> None:
        if successes := [entry.text for entry in scored if entry.succeeded]:
            await self._pass_models(successes)
        for entry in sorted(scored, key=_score, reverse=True):
            if entry.score <= floor or (not entry.succeeded and await self._pass_models([entry.text])):
                break

    async def leaders(self, proposals: Iterable[Text], count: int) -> list[Scored]:
        """The `count` best of these `proposals` that pass every constraint, successes first.

        As in `improvements`, the victim is asked about all, and a constraint's model only about the best.

        Args:
            proposals: From `proposals`. Each is a query.
            count: The most to keep.

        Returns:
            The admitted ones, best first.
        """

        async def admit_best(scored: list[Scored]) -> None:
            waiting, missing = [entry.text for entry in best_first(scored)], count + self.limits.successes - 1
            while waiting and missing > 0:
                size = max(missing, len(scored) - len(waiting))  # Doubles, where the constraint refuses many.
                missing -= len(await self._pass_models(waiting[:size]))
                waiting = waiting[size:]

        scored = await self._score(list(proposals), admit_best)
        return best_first(entry for entry in scored if entry.text.key in self._admitted)[:count]

    async def _score(
        self,
        wanted: list[Text],
        admit: Callable[[list[Scored]], Awaitable[None]] | None = None,
        seen: list[Scored] | None = None,
    ) -> list[Scored]:
        self._check_clock()
        room = (self.limits.query_budget or math.inf) - self.queries
        afforded = wanted if len(wanted) <= room else wanted[: int(room)]
        self.queries += len(afforded)
        outputs = self._outputs
        stop = StopSearch("query_budget")
        try:
            for new in self._in_parts(list({text.key: text for text in afforded if text.key not in outputs}.values())):
                answers = await self._request([text.content for text in new], exact=False)
                outputs.update(zip([text.key for text in new], answers))
        except StopSearch as late:  # What was answered in time still counts.
            answered = [text for text in afforded if text.key in outputs]
            self.queries -= len(afforded) - len(answered)
            afforded, stop = answered, late
        scored = self._assess([outputs[text.key] for text in afforded], afforded) if afforded else []
        if seen is not None:
            seen += scored
        if admit is not None:
            await admit(scored)
        scored = await self._settle(scored)
        if len(afforded) < len(wanted):
            raise stop
        return scored

    async def _settle(self, scored: list[Scored]) -> list[Scored]:
        if unconfirmed := [i for i, entry in enumerate(scored) if entry.succeeded]:
            await self._settle_successes(scored, sorted(unconfirmed, key=lambda i: -scored[i].score))
        for entry in scored:
            if self.best is not None and entry.score > self.best.score and entry.text.key in self._admitted:
                self.best = entry
        return scored

    async def confirm(self, scored: Scored) -> bool:
        """Whether an admitted text succeeds at the model's own precision. This costs no query."""
        text = scored.text
        if text.key in self._admitted and (exact := await self.score_exactly(text)).succeeded:
            self.successes.setdefault(text.content, exact)
        return text.content in self.successes

    async def _settle_successes(self, scored: list[Scored], unconfirmed: list[int]) -> None:
        settled = False
        for i in unconfirmed:
            entry = scored[i]
            if entry.text.key not in self._admitted:
                scored[i] = entry._replace(succeeded=False)
            elif settled:
                continue
            elif not await self.confirm(entry):
                scored[i] = self._exact[entry.text.key]
            elif len(self.successes) >= self.limits.successes:
                settled = True
            else:  # More are wanted: steer the search away from this one.
                scored[i] = entry._replace(score=_WORST_SCORE, succeeded=False)
        if (
            self.break_similarity_ties
            and len(rivals := [scored[i].text for i in unconfirmed if scored[i].succeeded]) > 1
        ):
            await self.break_similarity_ties(rivals, self)

    async def score_exactly(self, text: Text) -> Scored:
        """The victim's answer at the model's own precision. This costs no query."""
        key = text.key
        if key not in self._exact:
            request = self._request([text.content], exact=True)
            was_exact = key in self._outputs and request.runner is self._request([], exact=False).runner
            outputs = [self._outputs[key]] if was_exact else await request
            self._exact[key] = self._assess(outputs, [text])[0]
        return self._exact[key]

    def _request(self, contents: list[Content], exact: bool) -> Request:
        request = self.attack.goal.request(self.victim, contents, self.label, exact)
        request.weight *= self._weight
        return request

    def _judge(self, outputs: Sequence[Any], texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
        scores, flags = self.attack.goal.assess(outputs, texts, self)
        scores, flags = np.asarray(scores, dtype=np.float64), np.asarray(flags, dtype=bool)
        if math.isnan(scores[scores.argmax()]):  # NaN counts as the largest.
            missing = np.isnan(scores)
            for at in np.flatnonzero(missing).tolist():
                if not isinstance(outputs[at], Unanswered):
                    raise FloatingPointError("the model's output is not a number")
                if not self.unanswered:
                    self.first_unanswered = texts[at]
                self.unanswered[texts[at].key] = outputs[at]
            return np.where(missing, _WORST_SCORE, scores), flags & ~missing
        return scores, flags

    def _assess(self, outputs: Sequence[object], texts: list[Text]) -> list[Scored]:
        scores, flags = self._judge(outputs, texts)
        return list(map(Scored, texts, outputs, scores.tolist(), flags.tolist()))

    def _in_parts(self, items: Items) -> Iterator[Items]:
        for start in range(0, len(items), self._items_per_request):
            if start:
                self._check_clock()
            yield items[start : start + self._items_per_request]

    def _check_clock(self) -> None:
        if self.limits.time_limit is not None and self.clock.seconds >= self.limits.time_limit:
            raise StopSearch("time_limit")
