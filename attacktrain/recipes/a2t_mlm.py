"""A2T-MLM: Yoo and Qi's (2021) second form, with a masked language model in place of the lexicon."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, LabelGuard, MaxWordsChanged, SamePartOfSpeech
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import MaskedSwap
from attacktrain.recipes.kit import BERT, Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [
            EditOnce(),
            kit.stopwords(),
            kit.frozen_premise(),
            MaxWordsChanged(max_fraction=0.1, at_least=4),
            SamePartOfSpeech(),
            LabelGuard(),
            kit.sentence_similarity(0.9),
        ],
        MaskedSwap(kit.masked_lm(BERT), limit=20, never=kit.stopwords().words),
        WordImportanceSearch("gradient"),
    )
