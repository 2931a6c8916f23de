"""Seq2Sick: Cheng, Yi, Chen, Zhang and Hsieh (2018), with a greedy search in place of the paper's gradients."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxEditDistance
from attacktrain.attacks.goals import NonOverlappingOutput
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        NonOverlappingOutput(),
        [EditOnce(), kit.stopwords(), MaxEditDistance(30)],
        NeighbourSwap(kit.lexicon(), limit=50),
        WordImportanceSearch("unk"),
    )
