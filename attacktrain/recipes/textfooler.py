"""TextFooler: Jin, Jin, Zhou and Szolovits (2019), "Is BERT Really Robust?"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, SamePartOfSpeech
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import SAME_MEANING, Kit


def build(kit: Kit) -> Attack:
    is_default = kit.options.min_similarity is None and kit.options.encoder is None
    return Attack(
        Untargeted(),
        [
            EditOnce(),
            kit.stopwords(),
            kit.frozen_premise(),
            *kit.word_similarity(0.5),
            SamePartOfSpeech(),
            kit.sentence_similarity(
                SAME_MEANING, window=15, against_original=False, skip_short=True, replaceable_by_fit=is_default
            ),
        ],
        NeighbourSwap(kit.lexicon(), limit=50),
        WordImportanceSearch("delete", judge_last=True),
    )
