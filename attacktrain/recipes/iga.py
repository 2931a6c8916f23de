"""The improved genetic algorithm of Wang, Jin and He (2019)."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import MaxWordsChanged
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import ImprovedGeneticSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [
            kit.stopwords(),
            MaxWordsChanged(max_fraction=0.2),
            *kit.word_similarity(0.75),  # A squared distance of 0.5, between unit vectors.
        ],
        NeighbourSwap(kit.lexicon(), limit=50),
        ImprovedGeneticSearch(population=60, generations=20, edits_per_word=5),
    )
