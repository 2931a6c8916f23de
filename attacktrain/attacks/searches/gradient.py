"""A search that lets one backward pass choose the edits, and asks the victim about very few texts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.searches.importance import best_of
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

# A refused edit wastes the checks of those piled on it, so no more than this many are checked at once.
_CHECKED_TOGETHER = 8


async def ranked_proposals(text: Text, probe: Probe, least_effect: float = 0.0) -> list[Text]:
    """The edits of `text` that the gradient expects to help, most promising first. None is admitted yet."""
    proposals = await probe.proposals(text)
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
    return await pile_up(text, await ranked_proposals(text, probe), math.ceil(share * len(text.words)), probe)


@dataclass(frozen=True)
class GradientSearch(Search):
    """Each round, one gradient ranks every edit at every word; the first few are tried, and those that help are kept.

    A try is one query. For every further `words_per_edit` words of a long text, it makes one more edit (fewer just
    after a try has failed) and the search has two more rounds.
    """

    rounds: int = 8
    tries: int = 4
    words_per_edit: int = 40
    least_gain: float = 0.03
    """A word is spent on an edit only if that closes this share of the gap to success, or nothing better is found."""
    needs_gradients = True

    def __post_init__(self) -> None:
        require_positive(self, "rounds", "tries", "words_per_edit")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        current, ranked_at, tried = first, None, set[tuple[tuple[int, str], ...]]()
        stride = widest = max(1, len(first.text.words) // self.words_per_edit)
        for _ in range(self.rounds + 2 * (widest - 1)):
            if ranked_at is not current:
                ranked, ranked_at = await ranked_proposals(current.text, probe, -math.inf), current
            weak = current
            for _ in range(self.tries):
                group = _compatible(current.text, [p for p in ranked if p.edits not in tried], stride, probe)
                if not group:
                    break
                found = best_of([current, *await probe.improvements(current, _together(current.text, group, probe))])
                if found.succeeded:
                    return found
                if len(group) == 1:
                    tried.add(group[0].edits)
                if found.score - current.score > self.least_gain * max(0.0, -current.score):
                    current, stride = found, min(widest, 2 * stride)
                else:
                    weak, stride = best_of([weak, found]), max(1, stride // 2)
            current = weak if current is ranked_at else current
        return None


def _together(text: Text, group: list[Text], probe: Probe) -> list[Text]:
    """One step that makes the first proposal's edits and those of its kind. Empty if a cheap constraint refuses it."""
    edits = [edit for proposal in group if proposal.kind == group[0].kind for edit in proposal.edits]
    return probe.allowed([text.edit(edits, group[0].kind)])
