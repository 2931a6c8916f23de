"""What an attack tries to make the victim do."""

from attacktrain.attacks.goals.classification import Evade, InputReduction, Targeted, Untargeted
from attacktrain.attacks.goals.generation import MinimizeBleu, NonOverlappingOutput, RaiseLoss
from attacktrain.attacks.goals.multi_label import AddLabel, ChangeLabels, HideLabel
from attacktrain.attacks.goals.regression import RegressionError
from attacktrain.attacks.goals.tagging import ChangeSpans, HideEntity

__all__ = [
    "AddLabel",
    "ChangeLabels",
    "ChangeSpans",
    "Evade",
    "HideEntity",
    "HideLabel",
    "InputReduction",
    "MinimizeBleu",
    "NonOverlappingOutput",
    "RaiseLoss",
    "RegressionError",
    "Targeted",
    "Untargeted",
]
