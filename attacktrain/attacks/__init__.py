"""Attacks, and the base classes of their parts. The ready-made parts are in the four subpackages."""

from attacktrain.attacks.attack import Attack
from attacktrain.attacks.parts import (
    Constraint,
    Goal,
    ModelConstraint,
    Scored,
    Search,
    Transformation,
    WordConstraint,
    WordSwap,
)
from attacktrain.attacks.probe import Probe

__all__ = [
    "Attack",
    "Constraint",
    "Goal",
    "ModelConstraint",
    "Probe",
    "Scored",
    "Search",
    "Transformation",
    "WordConstraint",
    "WordSwap",
]
