"""A search that lets one backward pass choose the edits, and asks the victim about very few texts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.probe import Probe, StopSearch
from attacktrain.attacks.searches.draft import Draft, apply_edits, edits_of, estimated_effects
from attacktrain.text import Text

# With fewer edits than this, trying to take one back is cheaper than a gradient that says which.
_EDITS_FOR_A_GRADIENT = 7
_EDITS_FOR_A_STALE_GRADIENT = 5
# The most edits in one try on a short text.
_STRIDE = 3
# Edits usually add more to a sure model's score than is expected, so the first try makes few.
_FIRST_GAIN_RATIO = 4.0
_LEAST_GAIN_RATIO = 0.3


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

    A try makes as many edits as are expected to bring success. Once the text succeeds, the edits that it does not need
    are taken back.

    Args:
        rounds: The most gradients on the way to a success.
        revising_rounds: In this many last rounds, an edit may as well take the place of an earlier one.
        tries: The queries of a round. After each that gains nothing, twice as many are made side by side.
        words_per_edit: For every further so many words of a long text, the search has two more rounds; and for twice as
            many, a try may make one more edit.
        least_gain: An edit is kept only if it closes this share of the gap to success, or the round finds no better.
        followed: The edits of a short text that each round estimates closely; see `Probe.gradients`. A long text has
            one for every two words.
    """

    rounds: int = 7
    revising_rounds: int = 4
    tries: int = 6
    words_per_edit: int = 20
    least_gain: float = 0.02
    followed: int = 16
    needs_gradients = True

    def __post_init__(self) -> None:
        require_positive(self, "rounds", "tries", "words_per_edit", "followed")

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
        words = len(draft.probe.original.words)
        stride = widest = max(_STRIDE, words // (2 * self.words_per_edit))
        rounds = self.rounds + 2 * max(0, words // self.words_per_edit - 1)
        ranked_at = None
        gain_ratio = _FIRST_GAIN_RATIO  # What edits have added to the score, over what was expected.
        for number in range(rounds):
            if ranked_at is not draft.scored:
                await draft.rank(max(self.followed, words // 2))
                ranked_at = draft.scored
            revising = number >= rounds - self.revising_rounds
            # A sure model's first gradient is nearly flat, and its signs say little. Later ones are believed.
            floor = 0.0 if number else -math.inf
            tries, width, made, best_weak_try = self.tries, 1, 0, None
            while tries and made < max(_EDITS_FOR_A_STALE_GRADIENT, widest):
                wanted = abs(draft.scored.score) / gain_ratio
                if not (groups := await draft.shortlist(min(width, tries), stride, wanted, revising, floor)):
                    break
                tries -= len(groups)
                verified = list(zip(groups, await draft.verify(groups)))
                group, found = best = max(verified, key=lambda pair: (pair[1].succeeded, pair[1].score))
                helps = self._helps(draft, group, found)
                # A runner-up that helps gets another try, on top of the best.
                alone = [pair for pair in verified if len(pair[0]) == 1]
                draft.spent.update(pair[0][0] for pair in alone if pair is best or not self._helps(draft, *pair))
                if helps:
                    if (expected := draft.expects(group)) > 0:
                        gain_ratio = max(_LEAST_GAIN_RATIO, (found.score - draft.scored.score) / expected)
                    draft.keep(group, found)
                    stride, width, made = min(widest, 2 * stride), 1, made + len(group)
                else:
                    if len(group) > 1:  # Try fewer edits together.
                        stride, width = len(group) // 2, 1
                    else:  # Try more single edits side by side.
                        stride, width = 1, 2 * width
                    if found.score > (best_weak_try[1] if best_weak_try else draft.scored).score:
                        best_weak_try = best
                if draft.scored.succeeded:
                    await _take_back(draft)
                    if (result := await draft.submit()).succeeded:
                        return result
            if best_weak_try and not made:
                draft.keep(*best_weak_try)
            gain_ratio = min(gain_ratio, _FIRST_GAIN_RATIO)
        return None

    def _helps(self, draft: Draft, group: list[int], found: Scored) -> bool:
        score = draft.scored.score
        return found.succeeded or found.score - score > self.least_gain * len(group) * max(0.0, -score)


async def _take_back(draft: Draft) -> None:
    """Undoes the least useful edits of a success, as many at a time as it seems able to spare."""
    by_gradient = len(draft.gains) >= _EDITS_FOR_A_GRADIENT
    worth = await draft.worth() if by_gradient else draft.gains
    waiting = sorted(worth, key=worth.__getitem__)
    most, misses = len(waiting), 0
    while waiting and len(draft.gains) > 1 and misses < 2 + len(draft.gains) // 4:
        spare = abs(draft.scored.score)
        # One that gained more than there is to spare is surely needed. An estimate gets more benefit of the doubt.
        if worth[waiting[0]] > spare * (3 if by_gradient else 1):
            break
        affordable = sum(total <= spare for total in accumulate(worth[i] for i in waiting))
        size = max(1, min(affordable if by_gradient else 1, most, len(draft.gains) - 1))
        if await draft.drop_if_unneeded(waiting[:size]):
            waiting, misses = waiting[size:], 0
        elif size > 1:
            most = size // 2
        else:
            waiting, misses = waiting[1:], misses + 1
