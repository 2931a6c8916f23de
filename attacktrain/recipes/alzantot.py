"""Alzantot et al. (2018), "Generating Natural Language Adversarial Examples"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GeneticSearch
from attacktrain.attacks.transformations import Likeliest, NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [
            EditOnce(),
            kit.stopwords(),
            kit.frozen_premise(),
            MaxWordsChanged(max_fraction=0.2),
            *kit.word_similarity(0.75),  # A squared distance of 0.5, between unit vectors.
        ],
        Likeliest(NeighbourSwap(kit.lexicon(), limit=8), kit.language_model(), keep=4),
        GeneticSearch(population=60, generations=20),
    )
