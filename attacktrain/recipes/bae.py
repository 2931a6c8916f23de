"""BAE-R: Garg and Ramakrishnan (2020), "BERT-based Adversarial Examples for Text Classification"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, LabelGuard, SamePartOfSpeech
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import MaskedSwap
from attacktrain.recipes.kit import BERT, Kit, from_use


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [
            EditOnce(),
            kit.stopwords(),
            SamePartOfSpeech(),
            LabelGuard(),
            kit.sentence_similarity(from_use(0.8), window=15, skip_short=True),
        ],
        MaskedSwap(kit.masked_lm(BERT), limit=50, never=kit.stopwords().words),
        WordImportanceSearch("delete", judge_last=True),
    )
