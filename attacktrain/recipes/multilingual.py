"""Masked-LM swaps in any language that the model knows. It has no stopwords unless you give some."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import MaskedSwap
from attacktrain.recipes.kit import SAME_MEANING, Kit

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [
            EditOnce(),
            kit.frozen_premise(),
            MaxWordsChanged(max_fraction=0.4),
            kit.sentence_similarity(SAME_MEANING, ENCODER, window=15),
        ],
        MaskedSwap(kit.masked_lm("FacebookAI/xlm-roberta-base"), limit=20, min_probability=5e-4),
        WordImportanceSearch("unk", judge_last=True),
    )
