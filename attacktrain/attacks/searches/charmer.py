"""Charmer's search over single characters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, require_positive
from attacktrain.attacks.searches.importance import best_of
from attacktrain.attacks.searches.sampling import SamplingSearch
from attacktrain.attacks.transformations.any_character import AnyCharacter, positions_in
from attacktrain.errors import UsageError
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


@dataclass(frozen=True)
class CharmerSearch(SamplingSearch):
    """Probes each position with a space, tries every character at the best few, keeps the best edit, and repeats.

    Args:
        max_edits: The steps that it takes.
        positions: How many get every character, at each step.
    """

    max_edits: int = 5
    positions: int = 20

    def __post_init__(self) -> None:
        require_positive(self, "max_edits", "positions")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        best, characters = first, _transformation(probe).characters(probe)
        for _ in range(self.max_edits):
            text = best.text
            positions = list(positions_in(text, probe.editable(text)))
            effects = await probe.scores([position.blanked(text) for position in positions])
            # A space leaves some words as they were, so ties are broken at random and not by position.
            order = np.lexsort((probe.rng.random(len(positions)), -effects))[: self.positions]
            made = {new.key: new for at in order for new in (positions[at].filled(text, c) for c in characters)}
            made.pop(text.key, None)
            probe.proposed += len(made)
            if not (found := await probe.leaders(probe.allowed(made.values()), 1)):
                return None
            if (best := best_of(found)).succeeded:
                return best
        return None

    async def sample(self, probe: Probe) -> Text:
        text, rng, characters = probe.original, probe.rng, ["", *_transformation(probe).alphabet]
        for _ in range(self.max_edits):
            if positions := list(positions_in(text, probe.editable(text))):
                edited = positions[rng.integers(len(positions))].filled(text, characters[rng.integers(len(characters))])
                text = edited if await probe.admit([edited]) else text
        return text


def _transformation(probe: Probe) -> AnyCharacter:
    if not isinstance(transformation := probe.attack.transformation, AnyCharacter):
        raise UsageError(
            f"CharmerSearch takes its alphabet from AnyCharacter, not from {type(transformation).__name__}."
        )
    return transformation
