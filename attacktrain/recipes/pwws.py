"""Probability-weighted word saliency: Ren, Deng, He and Che (2019)."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords()],
        NeighbourSwap(kit.lexicon(), limit=50),
        WordImportanceSearch("weighted-saliency"),
    )
