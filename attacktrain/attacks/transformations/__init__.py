"""Ways to edit a text."""

from attacktrain.attacks.transformations.any_character import AnyCharacter
from attacktrain.attacks.transformations.characters import (
    DeleteCharacter,
    InsertCharacter,
    InsertSpace,
    KeyboardTypo,
    SubstituteCharacter,
    SwapCharacters,
)
from attacktrain.attacks.transformations.checklist import ChangeName, ChangeNumber, Contractions
from attacktrain.attacks.transformations.composite import AnyOf, BestByGradient, Likeliest
from attacktrain.attacks.transformations.disguises import Disguises, MergeWords, Padding, Respelling
from attacktrain.attacks.transformations.fitting import FaithfulSwap, FittingSwap
from attacktrain.attacks.transformations.imperceptible import (
    HiddenDeletion,
    HiddenReordering,
    Homoglyph,
    InvisibleCharacter,
)
from attacktrain.attacks.transformations.inflections import InflectionSwap
from attacktrain.attacks.transformations.masked import MaskedInsertion, MaskedMerge, MaskedSwap
from attacktrain.attacks.transformations.neighbours import NeighbourInsertion, NeighbourSwap
from attacktrain.attacks.transformations.unmended import UnmendedSlips
from attacktrain.attacks.transformations.words import DeleteWord, ExchangeWords

__all__ = [
    "AnyCharacter",
    "AnyOf",
    "BestByGradient",
    "ChangeName",
    "ChangeNumber",
    "Contractions",
    "DeleteCharacter",
    "DeleteWord",
    "Disguises",
    "ExchangeWords",
    "FaithfulSwap",
    "FittingSwap",
    "HiddenDeletion",
    "HiddenReordering",
    "Homoglyph",
    "InflectionSwap",
    "InsertCharacter",
    "InsertSpace",
    "InvisibleCharacter",
    "KeyboardTypo",
    "Likeliest",
    "MaskedInsertion",
    "MaskedMerge",
    "MaskedSwap",
    "MergeWords",
    "NeighbourInsertion",
    "NeighbourSwap",
    "Padding",
    "Respelling",
    "SubstituteCharacter",
    "SwapCharacters",
    "UnmendedSlips",
]
