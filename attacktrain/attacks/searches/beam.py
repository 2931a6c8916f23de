"""Beam search, of which greedy search is the narrowest."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Scored, Search, best_first, require_positive

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


@dataclass(frozen=True)
class BeamSearch(Search):
    """Each round tries every edit of every text in the beam, and keeps the `width` best even if they are worse.

    There are at most as many rounds as words, and no text is tried twice.

    Args:
        width: Texts kept in each round.
        judge_last: Ask the victim before a constraint's model. It finds the same texts sooner.
    """

    width: int = 8
    judge_last: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "width")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        beam, seen = [first.text], {first.text.content}
        for _ in first.text.words:
            expand = probe.proposals if self.judge_last else probe.candidates
            expanded = chain.from_iterable(await probe.gather(map(expand, beam)))
            fresh = {text.content: text for text in expanded if text.content not in seen}
            seen.update(fresh)
            texts = [fresh[content] for content in sorted(fresh)]
            scored = await (probe.leaders(texts, self.width) if self.judge_last else probe.score(texts))
            if not scored:
                break
            ranked = best_first(scored)
            if ranked[0].succeeded:
                return ranked[0]
            beam = [entry.text for entry in ranked[: self.width]]
        return None


@dataclass(frozen=True)
class GreedySearch(BeamSearch):
    """Each round tries every edit at every word, and keeps the best.

    Args:
        width: Texts kept in each round.
        judge_last: Ask the victim before a constraint's model. It finds the same texts sooner.
    """

    width: int = 1
