"""The ways in which people write the same thing differently, each as a transformation. See docs/everyday.md."""

from attacktrain.attacks.transformations.everyday.base import Everyday, EverydayEdit
from attacktrain.attacks.transformations.everyday.content import Asides, OtherNames, OtherNumbers, Swaps
from attacktrain.attacks.transformations.everyday.slots import split_everyday
from attacktrain.attacks.transformations.everyday.spelling import InformalSpelling, Slips
from attacktrain.attacks.transformations.everyday.style import Case, Contraction, Punctuation

__all__ = [
    "Asides",
    "Case",
    "Contraction",
    "Everyday",
    "EverydayEdit",
    "InformalSpelling",
    "OtherNames",
    "OtherNumbers",
    "Punctuation",
    "Slips",
    "Swaps",
    "split_everyday",
]
