"""BERT-Attack: Li, Ma, Guo, Xue and Qiu (2020)."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, LabelGuard, MaxWordsChanged
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import MaskedSwap
from attacktrain.recipes.kit import BERT, Kit


def build(kit: Kit) -> Attack:
    stopwords = kit.stopwords()
    return Attack(
        Untargeted(),
        [EditOnce(), stopwords, MaxWordsChanged(max_fraction=0.4), LabelGuard(), kit.sentence_similarity(0.2)],
        MaskedSwap(kit.masked_lm(BERT), limit=48, masked=False, never=stopwords.words),
        WordImportanceSearch("unk", judge_last=True),
    )
