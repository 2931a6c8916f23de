"""HotFlip at the level of words: Ebrahimi, Rao, Lowd and Dou (2017)."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged, SamePartOfSpeech
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import BeamSearch
from attacktrain.attacks.transformations import BestByGradient, NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords(), MaxWordsChanged(max_count=2), *kit.word_similarity(0.8), SamePartOfSpeech()],
        BestByGradient(NeighbourSwap(kit.lexicon(), limit=50), keep=10),
        BeamSearch(width=10),
    )
