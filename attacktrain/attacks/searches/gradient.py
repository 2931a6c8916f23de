"""A search that lets one backward pass choose the edits, and asks the victim about very few texts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, Search
from attacktrain.attacks.searches.importance import best_of
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


async def ranked_proposals(text: Text, probe: Probe) -> list[Text]:
    """The edits of `text` that the gradient expects to help, most promising first. None is admitted yet."""
    proposals = await probe.proposals(text)
    if not proposals:
        return []
    effects = (await probe.gradients(text, [edit for proposal in proposals for edit in proposal.edits])).effects
    if len(effects) > len(proposals):
        effects = np.add.reduceat(effects, np.cumsum([0, *(len(proposal.edits) for proposal in proposals[:-1])]))
    return [proposals[i] for i in np.argsort(-effects, kind="stable") if effects[i] > 0]


async def pile_up(text: Text, ranked: Sequence[Text], count: int, probe: Probe) -> list[Text]:
    """Makes the first `count` of the ranked edits that the constraints allow, one upon another, each at a new word.

    Returns the text after each. All are checked at once; only what follows a refused edit is checked again.
    """
    steps: list[Text] = []
    waiting = list(ranked)
    for _ in range(count + 2):
        tip = steps[-1] if steps else text
        open_slots, planned, sources = set(probe.editable(tip)) - {*tip.changed} | {*text.changed}, [], []
        for proposal in waiting:
            slots = {slot for slot, _ in proposal.edits}
            if len(steps) + len(planned) < count and slots <= open_slots:
                open_slots -= slots
                planned.append(tip := tip.edit(proposal.edits, proposal.kind))
                sources.append(proposal)
        admitted = await probe.admit(planned)
        steps += admitted
        if len(admitted) == len(planned):
            break
        waiting = waiting[waiting.index(sources[len(admitted)]) + 1 :]
    return steps


async def unverified_edits(probe: Probe, share: float) -> Text:
    """The original with its most harmful edits made, on up to `share` of its words. The victim is asked nothing."""
    text = probe.original
    steps = await pile_up(text, await ranked_proposals(text, probe), math.ceil(share * len(text.words)), probe)
    return steps[-1] if steps else text


@dataclass(frozen=True)
class GradientSearch(Search):
    """Each round, one gradient ranks every edit at every word, and the best few are tried alone and piled up."""

    rounds: int = 8
    width: int = 3
    needs_gradients = True

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        current = first
        for _ in range(self.rounds):
            ranked = await ranked_proposals(current.text, probe)
            texts = await pile_up(current.text, ranked, self.width, probe) + await probe.admit(ranked[1 : self.width])
            best = best_of([current, *await probe.score(texts)])
            if best.succeeded or best is current:
                return best
            current = best
        return None
