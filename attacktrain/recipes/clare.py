"""CLARE: D. Li et al. (2020), "Contextualized Perturbation for Textual Adversarial Attack"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, LabelGuard
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GreedySearch
from attacktrain.attacks.transformations import AnyOf, MaskedInsertion, MaskedMerge, MaskedSwap
from attacktrain.recipes.kit import Kit, from_use


def build(kit: Kit) -> Attack:
    masked_lm = kit.masked_lm("distilbert/distilroberta-base")
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords(), LabelGuard(), kit.sentence_similarity(from_use(0.7), window=15, skip_short=True)],
        AnyOf(
            MaskedSwap(masked_lm, limit=50, min_probability=5e-4),
            MaskedInsertion(masked_lm, limit=50),
            MaskedMerge(masked_lm, limit=50, min_probability=5e-3),
        ),
        GreedySearch(judge_last=True),
    )
