"""The genetic attack of Jia et al. (2019), "Certified Robustness to Adversarial Word Substitutions"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, Fluency, MaxWordsChanged
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GeneticSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [
            EditOnce(),
            kit.stopwords(),
            MaxWordsChanged(max_fraction=0.2),
            *kit.word_similarity(0.75),  # A squared distance of 0.5, between unit vectors.
            Fluency(kit.language_model(), max_drop=5.0, before=6, after=6),
        ],
        NeighbourSwap(kit.lexicon(), limit=8),
        GeneticSearch(population=60, generations=40),
    )
