"""What an attack knows of how its victim reads: any spelling repair, and the tokenizer's normalizer."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from attacktrain.models.folding import normalizer_of

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


def normalizer_of_victim(probe: Probe) -> Callable[[str], str]:
    """Two strings that this maps to the same are the same to the victim."""
    if not probe.has_victim:
        return str
    network = getattr(probe.victim, "network", None)
    normalize = normalizer_of(getattr(network, "tokenizer", None))
    if network is None or network.record.spelling is None:
        return normalize
    return lambda text: normalize(network.record.repaired([text])[0])
