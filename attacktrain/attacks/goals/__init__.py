"""What an attack tries to make the victim do."""

from attacktrain.attacks.goals.classification import InputReduction, Targeted, Untargeted
from attacktrain.attacks.goals.generation import MinimizeBleu, NonOverlappingOutput, RaiseLoss
from attacktrain.attacks.goals.regression import RegressionError

__all__ = [
    "InputReduction",
    "MinimizeBleu",
    "NonOverlappingOutput",
    "RaiseLoss",
    "RegressionError",
    "Targeted",
    "Untargeted",
]
