"""A search that lets one backward pass choose the edits, and asks the victim about very few texts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.searches.importance import best_of
from attacktrain.text import Text
from attacktrain.text.text import Edit

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

# A refused edit wastes the checks of those piled on it, so no more than this many are checked at once.
_CHECKED_TOGETHER = 8


async def _ranked(text: Text, proposals: list[Text], probe: Probe, least_effect: float = 0.0) -> list[Text]:
    """The proposals whose edits the gradient at `text` expects to help, most promising first."""
    if not proposals:
        return []
    effects = (await probe.gradients(text, [edit for proposal in proposals for edit in proposal.edits])).effects
    if len(effects) > len(proposals):
        effects = np.add.reduceat(effects, np.cumsum([0, *(len(proposal.edits) for proposal in proposals[:-1])]))
    return [proposals[i] for i in np.argsort(-effects, kind="stable") if effects[i] > least_effect]


def _compatible(text: Text, ranked: Sequence[Text], count: int, probe: Probe) -> list[Text]:
    """The first `count` proposals that edit different words, and that the cheap constraints allow together."""
    chosen: list[Text] = []
    tip, taken = text, set[int]()
    for proposal in ranked:
        slots = [slot for slot, _ in proposal.edits]
        if taken.isdisjoint(slots) and (allowed := probe.allowed([tip.edit(proposal.edits, proposal.kind)])):
            tip = allowed[0]
            taken.update(slots)
            chosen.append(proposal)
            if len(chosen) == count:
                break
    return chosen


async def pile_up(text: Text, ranked: Sequence[Text], count: int, probe: Probe) -> Text:
    """`text` with up to `count` of the ranked edits made one upon another, less any that a constraint refuses."""
    # From left to right, neighbouring edits share the windows that a sentence encoder has to read.
    waiting = sorted(_compatible(text, ranked, count, probe), key=lambda proposal: proposal.edits)
    while waiting:
        tip = text
        planned = [tip := tip.edit(proposal.edits, proposal.kind) for proposal in waiting[:_CHECKED_TOGETHER]]
        admitted = await probe.admit(planned)
        text = admitted[-1] if admitted else text
        del waiting[: min(len(planned), len(admitted) + 1)]
    return text


async def unverified_edits(probe: Probe, share: float) -> Text:
    """The original with its most harmful edits made, on up to `share` of its words. The victim is asked nothing."""
    text = probe.original
    ranked = await _ranked(text, await probe.proposals(text), probe)
    return await pile_up(text, ranked, math.ceil(share * len(text.words)), probe)


@dataclass(frozen=True)
class GradientSearch(Search):
    """Each round, one gradient ranks every edit at every word; the first few are tried, and those that help are kept.

    In the last `revising_rounds`, a swap may take the place of an earlier one. A try is one query. For every further
    `words_per_edit` words of a long text, it makes one more edit (fewer just after a try has failed) and the search
    has two more rounds.
    """

    rounds: int = 7
    revising_rounds: int = 4
    tries: int = 6
    words_per_edit: int = 40
    least_gain: float = 0.02
    """An edit is kept only if it closes this share of the gap to success, or the round finds nothing better."""
    needs_gradients = True

    def __post_init__(self) -> None:
        require_positive(self, "rounds", "tries", "words_per_edit")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        current, ranked_at, tried = first, None, set[tuple[Edit, ...]]()
        stride = widest = max(1, len(first.text.words) // self.words_per_edit)
        opening = await probe.proposals(first.text)
        rounds = self.rounds + 2 * (widest - 1)
        for number in range(rounds):
            if ranked_at is not current:
                proposals = opening if current is first else await _with_rivals(current.text, opening, probe)
                ranked, ranked_at = await _ranked(current.text, proposals, probe, -math.inf), current
            weak = current
            for _ in range(self.tries):
                waiting = [proposal for proposal in ranked if proposal.edits not in tried]
                if number < rounds - self.revising_rounds:  # A new word usually ends the search sooner.
                    waiting = _new_words_first(waiting, current.text)
                text, group = _next_try(current.text, waiting, stride, probe)
                if not group or len(current.text.changed) - len(ranked_at.text.changed) >= self.tries:
                    break  # After that many edits the gradient is stale.
                found = best_of([current, *await probe.improvements(current, [text])])
                if found.succeeded:
                    return found
                if len(group) == 1:
                    tried.add(group[0].edits)
                if found.score - current.score > self.least_gain * len(group) * max(0.0, -current.score):
                    current, stride = found, min(widest, 2 * stride)
                else:
                    weak, stride = best_of([weak, found]), max(1, stride // 2)
            current = weak if current is ranked_at else current
        return None


async def _with_rivals(text: Text, opening: list[Text], probe: Probe) -> list[Text]:
    """The edits of `text`, and the original's other swaps of the words that have been swapped."""
    closed = set(text.changed).difference(probe.editable(text))
    rivals = [
        p for p in opening if p.kind == "swap" and all(s in closed and text.words[s] != new for s, new in p.edits)
    ]
    return [*await probe.proposals(text), *rivals]


def _new_words_first(proposals: list[Text], text: Text) -> list[Text]:
    return sorted(proposals, key=lambda proposal: proposal.edits[0][0] in text.changed)


def _next_try(text: Text, ranked: list[Text], count: int, probe: Probe) -> tuple[Text, list[Text]]:
    """The best proposal that the cheap constraints allow, made with up to `count` in all; and those that it holds."""
    steps = list(_steps_to(text))
    for best in ranked:
        if all(text.words[slot] == new for slot, new in best.edits):
            continue
        if probe.allowed([text.edit(best.edits, best.kind)]):
            group = _compatible(text, [p for p in ranked if p.kind == best.kind], count, probe)
            tries = [text.edit([edit for proposal in group for edit in proposal.edits], best.kind)]
        elif any(slot in text.changed for slot, _ in best.edits) and all(s.kind == best.kind == "swap" for s in steps):
            # Made afresh from the original, since a constraint may forbid editing a word twice.
            group, tries = [best], [text.original.edit([*(e for step in steps[::-1] for e in step.edits), *best.edits])]
        else:
            continue
        if probe.allowed(tries):
            return tries[0], group
    return text, []


def _steps_to(text: Text) -> Iterator[Text]:
    while text.previous is not None:
        yield text
        text = text.previous
