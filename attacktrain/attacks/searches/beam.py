"""Beam search, of which greedy search is the narrowest."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Scored, Search
from attacktrain.attacks.searches.importance import best_of

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


@dataclass(frozen=True)
class BeamSearch(Search):
    """Each round tries every edit of every text in the beam, and keeps the `width` best even if they are worse.

    There are at most as many rounds as words, and no text is tried twice.
    """

    width: int = 8

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        beam, seen = [first.text], {first.text.content}
        for _ in first.text.words:
            expanded = chain.from_iterable(await probe.gather(map(probe.candidates, beam)))
            fresh = {text.content: text for text in expanded if text.content not in seen}
            if not fresh:
                break
            seen.update(fresh)
            scored = await probe.score(fresh.values())
            if (best := best_of(scored)).succeeded:
                return best
            beam = [entry.text for entry in sorted(scored, key=lambda entry: -entry.score)[: self.width]]
        return None


@dataclass(frozen=True)
class GreedySearch(BeamSearch):
    """Each round tries every edit at every word, and keeps the best."""

    width: int = 1
