"""DeepWordBug: Gao, Lanchantin, Soffa and Qi (2018)."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxEditDistance
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import (
    AnyOf,
    DeleteCharacter,
    InsertCharacter,
    SubstituteCharacter,
    SwapCharacters,
)
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords(), MaxEditDistance(30)],
        AnyOf(SwapCharacters(), SubstituteCharacter(), DeleteCharacter(), InsertCharacter()),
        WordImportanceSearch("unk"),
    )
