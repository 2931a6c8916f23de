"""Boucher, Shumailov, Anderson and Papernot (2021), "Bad Characters: Imperceptible NLP Attacks"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import MaxWordsChanged
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import DifferentialEvolution
from attacktrain.attacks.transformations import HiddenDeletion, HiddenReordering, Homoglyph, InvisibleCharacter
from attacktrain.errors import unknown_name
from attacktrain.recipes.kit import Kit

PERTURBATIONS = {
    "homoglyphs": Homoglyph,
    "invisible": InvisibleCharacter,
    "deletions": HiddenDeletion,
    "reorderings": HiddenReordering,
}


def build(kit: Kit) -> Attack:
    kind = kit.option("perturbation", "homoglyphs")
    if kind not in PERTURBATIONS:
        raise unknown_name("perturbation", kind, PERTURBATIONS)
    return Attack(
        Untargeted(),
        [MaxWordsChanged(max_count=1)],
        PERTURBATIONS[kind](every=True),
        DifferentialEvolution(members_per_number=32, generations=10),
    )
