"""Ways to edit a text."""

from attacktrain.attacks.transformations.neighbours import NeighbourSwap

__all__ = ["NeighbourSwap"]
