"""A search that lets one backward pass choose the edits, and asks the victim about very few texts."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.probe import Probe, StopSearch
from attacktrain.attacks.searches.draft import Draft, apply_edits, edits_of, estimated_effects
from attacktrain.text import Text

# With fewer edits than this, trying to take one back is cheaper than a gradient that says which.
_EDITS_FOR_A_GRADIENT = 5


async def unverified_edits(probe: Probe, share: float) -> Text:
    """The original with its most harmful edits made, on up to `share` of its words. The victim is asked nothing."""
    text = probe.original
    if not (proposals := await probe.lazy_proposals(text)):
        return text
    effects = await estimated_effects(text, edits_of(proposals), probe)
    ranked = (proposals[i] for i in np.argsort(-effects, kind="stable").tolist() if effects[i] > 0)
    return await apply_edits(text, ranked, math.ceil(share * len(text.words)), probe)


@dataclass(frozen=True)
class GradientSearch(Search):
    """Each round, one gradient ranks every edit at every word; the best few are verified, and those that help are kept.

    Once the text succeeds, the edits that it does not need are taken back.

    Args:
        rounds: The most gradients on the way to a success.
        revising_rounds: In this many last rounds, an edit may as well take the place of an earlier one.
        tries: The queries of a round. After each that gains nothing, twice as many are made side by side.
        words_per_edit: For every further so many words of a long text, a try makes one more edit (fewer just after
            one has failed), and the search has two more rounds.
        least_gain: An edit is kept only if it closes this share of the gap to success, or the round finds no better.
    """

    rounds: int = 7
    revising_rounds: int = 4
    tries: int = 6
    words_per_edit: int = 20
    least_gain: float = 0.02
    needs_gradients = True

    def __post_init__(self) -> None:
        require_positive(self, "rounds", "tries", "words_per_edit")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        if not (proposals := await probe.lazy_proposals(first.text)):
            return None
        draft = Draft(first, proposals, probe)
        try:
            return await self._climb(draft) or await draft.submit()
        except StopSearch:
            await draft.submit()  # What was found within the limit still counts.
            raise

    async def _climb(self, draft: Draft) -> Scored | None:
        stride = widest = max(1, len(draft.probe.original.words) // self.words_per_edit)
        rounds, ranked_at = self.rounds + 2 * (widest - 1), None
        for number in range(rounds):
            if ranked_at is not draft.scored:
                ranked, ranked_at = await draft.ranked(), draft.scored
            revising = number >= rounds - self.revising_rounds
            tries, width, made, weak = self.tries, 1, 0, None
            # After as many edits as tries, the gradient is stale.
            while tries and made < self.tries:
                if not (groups := await draft.shortlist(ranked, stride, min(width, tries), revising)):
                    break
                tries -= len(groups)
                verified = list(zip(groups, await draft.verify(groups)))
                group, found = best = max(verified, key=lambda pair: (pair[1].succeeded, pair[1].score))
                helps = self._helps(draft, group, found)
                # A runner-up that helps gets another try, on top of the best.
                alone = [pair for pair in verified if len(pair[0]) == 1]
                draft.spent.update(pair[0][0] for pair in alone if pair is best or not self._helps(draft, *pair))
                if helps:
                    draft.keep(group, found)
                    stride, width, made = min(widest, 2 * stride), 1, made + len(group)
                else:
                    stride, width = (stride // 2, 1) if stride > 1 else (1, 2 * width)
                    weak = best if found.score > (weak[1] if weak else draft.scored).score else weak
                if draft.scored.succeeded:
                    await _take_back(draft)
                    if (result := await draft.submit()).succeeded:
                        return result
            if weak and not made:
                draft.keep(*weak)
        return None

    def _helps(self, draft: Draft, group: list[int], found: Scored) -> bool:
        score = draft.scored.score
        return found.succeeded or found.score - score > self.least_gain * len(group) * max(0.0, -score)


async def _take_back(draft: Draft) -> None:
    """Undoes the least useful edits of a success, several at a time while it stays one."""
    if len(draft.gains) >= _EDITS_FOR_A_GRADIENT:
        worth = await draft.worth()
    else:  # One that gained more than there is to spare is surely needed.
        worth = {i: gain for i, gain in draft.gains.items() if gain <= abs(draft.scored.score)}
    waiting = sorted(worth, key=worth.__getitem__)
    size, misses = max(1, len(waiting) // 3), 0
    while waiting and len(draft.gains) > 1 and misses < 2 + len(draft.gains) // 4:
        size = min(size, len(waiting), len(draft.gains) - 1)
        if await draft.drop_if_unneeded(waiting[:size]):
            waiting, misses = waiting[size:], 0
        elif size > 1:
            size //= 2
        else:
            waiting, misses = waiting[1:], misses + 1
