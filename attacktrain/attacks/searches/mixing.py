"""What population searches share: making a text from the words of two others."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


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
