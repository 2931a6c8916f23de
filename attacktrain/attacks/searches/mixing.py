"""What population searches share: making a text from the edits of others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.constraints.positions import MaxWordsChanged
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


async def proposals_by_word(probe: Probe) -> list[list[Text]]:
    """The proposals for the original, one list for each word that has any."""
    by_slot: dict[int, list[Text]] = {}
    for proposal in await probe.proposals(probe.original):
        by_slot.setdefault(proposal.edits[0][0], []).append(proposal)
    return list(by_slot.values())


def most_edits(probe: Probe) -> int | None:
    """The attack's cap on edited words, if it has one."""
    caps = (c.cap(len(probe.original.words)) for c in probe.attack.constraints if isinstance(c, MaxWordsChanged))
    return min(caps, default=None)


def combined(original: Text, proposals: Sequence[Text]) -> Text:
    """The original with the edits of all these proposals for it. It is not admitted yet."""
    if len(proposals) == 1:
        return proposals[0]
    kinds = [text.kind for text in proposals if text.edits]
    kind = "swap" if "swap" in kinds or not kinds else kinds[0]  # Swaps are the kind that most constraints bind.
    return original.edit((edit for text in proposals for edit in text.edits), kind)


async def mix(
    base: Text, donor: Text, draw: Callable[[], np.ndarray], tries: int, probe: Probe
) -> tuple[Text, np.ndarray]:
    """`base` with the donor's words at the slots that `draw` marks, and those marks.

    A mixture that breaks a constraint is drawn again. After `tries` of them, `base` stays as it is.
    """
    slots = sorted({*base.changed, *donor.changed})
    for _ in range(tries):
        taken = draw()
        child = probe.original.edit((slot, (donor if taken[slot] else base).words[slot]) for slot in slots)
        if child.words in (base.words, donor.words):
            return base if child.words == base.words else donor, taken
        if await probe.admit([child]):
            return child, taken
    return base, np.zeros(len(base.words), dtype=bool)
