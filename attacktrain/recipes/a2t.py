"""A2T: Yoo and Qi (2021), "Towards Improving Adversarial Training of NLP Models"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged, SamePartOfSpeech
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [
            EditOnce(),
            kit.stopwords(),
            kit.frozen_premise(),
            MaxWordsChanged(max_fraction=0.1, at_least=4),
            SamePartOfSpeech(),
            *kit.word_similarity(0.8),
            kit.sentence_similarity(0.9),
        ],
        NeighbourSwap(kit.lexicon(), limit=20),
        WordImportanceSearch("gradient"),
    )
