"""Greedy search over words in the order of their importance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, Search
from attacktrain.errors import UsageError
from attacktrain.text import Candidates, Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

RANKINGS = ("delete", "unk", "weighted-saliency", "gradient", "random")
_SUCCESS_THEN_SCORE = attrgetter("succeeded", "score")


def best_of(scored: Sequence[Scored]) -> Scored:
    """A success if there is one, else the highest score. Ties go to the earlier text."""
    return max(scored, key=_SUCCESS_THEN_SCORE)


@dataclass(frozen=True)
class WordImportanceSearch(Search):
    """Ranks the words once, then visits each in turn and keeps its best edit if that raises the score.

    Args:
        ranking: delete, unk, weighted-saliency, gradient or random.
        judge_last: Ask the victim before a constraint's model. It finds the same texts sooner.
    """

    ranking: str = "delete"
    judge_last: bool = False

    def __post_init__(self) -> None:
        if self.ranking not in RANKINGS:
            raise UsageError(f"Unknown ranking {self.ranking!r}. Choose from {', '.join(RANKINGS)}.")

    @property
    def needs_gradients(self) -> bool:  # type: ignore[override]
        return self.ranking == "gradient"

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        def similarity_then_score(entry: Scored) -> tuple[float, float]:
            return probe.similarity.get(entry.text.content, 0), entry.score

        slots = probe.editable(first.text)
        importance = await self._importance(first.text, slots, probe)
        current, judge_last = first, self.judge_last or not probe.attack.model_constraints
        for rank in np.argsort(-importance, kind="stable").tolist():
            if judge_last:
                scored = await probe.improvements(current, await probe.lazy_proposals(current.text, [slots[rank]]))
            else:
                scored = await probe.score(await probe.candidates(current.text, slots[rank]))
            if not scored:
                continue
            if successes := [entry for entry in scored if entry.succeeded]:
                return successes[0] if len(successes) == 1 else max(successes, key=similarity_then_score)
            current = best_of([current, *scored])
        return None

    async def _importance(self, text: Text, slots: list[int], probe: Probe) -> np.ndarray:
        if self.ranking == "random":
            return probe.rng.random(len(slots))
        if self.ranking == "gradient":
            return (await probe.gradients(text)).saliency[slots]
        blank = "" if self.ranking == "delete" else probe.victim.unknown_token
        scores = await probe.scores(Candidates(text, slots, [blank] * len(slots)))
        if self.ranking != "weighted-saliency":
            return scores

        async def best_edit(slot: int) -> float:
            return max(
                (entry.score for entry in await probe.score(await probe.candidates(text, slot))), default=-np.inf
            )

        # The softmax's denominator is the same for every word, so it does not change their order.
        saliency = probe.fitness(scores)
        return np.exp(saliency - saliency.max()) * probe.fitness(np.array(await probe.gather(map(best_edit, slots))))
