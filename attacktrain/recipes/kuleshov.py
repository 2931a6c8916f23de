"""Kuleshov, Thakoor, Lau and Ermon (2017), "Adversarial Examples for Natural Language Classification Problems"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, Fluency, MaxWordsChanged, MeanVectorDistance
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GreedySearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    lexicon = kit.lexicon()
    return Attack(
        Untargeted(),
        [
            EditOnce(),
            kit.stopwords(),
            MaxWordsChanged(max_fraction=0.5),
            *([MeanVectorDistance(lexicon, 0.2)] if lexicon.has_vectors else []),
            Fluency(kit.language_model(), max_drop=2.0, before=8, after=0),
        ],
        NeighbourSwap(lexicon, limit=15),
        GreedySearch(),
    )
