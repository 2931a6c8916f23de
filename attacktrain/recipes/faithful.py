"""Word swaps that fit their sentence, with names, fixed phrases and articles kept right."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, FitTogether, KeepPhrases
from attacktrain.attacks.fit import MIN_FIT, load_fit_scorer
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import FaithfulSwap
from attacktrain.recipes.kit import Kit
from attacktrain.text.phrases import split_with_articles


def swaps(kit: Kit) -> FaithfulSwap:
    scorer = load_fit_scorer(kit.options.device)
    return FaithfulSwap(scorer, kit.option("min_fit", MIN_FIT), kit.lexicon(), kit.stopwords().words)


def build(kit: Kit) -> Attack:
    swap = swaps(kit)
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords(), kit.frozen_premise(), KeepPhrases(), FitTogether(swap.scorer)],
        swap,
        WordImportanceSearch("delete"),
        splitter=split_with_articles,
    )
