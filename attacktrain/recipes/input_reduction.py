"""Input reduction: Feng et al. (2018), "Pathologies of Neural Models Make Interpretations Difficult"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.goals import InputReduction
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import DeleteWord
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        InputReduction(),
        [],
        DeleteWord(),
        WordImportanceSearch("delete"),
    )
