"""Word swaps that fit their sentence, with names, fixed phrases and articles kept right."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, KeepPhrases
from attacktrain.attacks.fit import MIN_FIT, load_fit_scorer
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import FittingSwap
from attacktrain.recipes.kit import Kit
from attacktrain.text.phrases import split_with_articles


def build(kit: Kit) -> Attack:
    scorer, stopwords = load_fit_scorer(kit.options.device), kit.stopwords()
    return Attack(
        Untargeted(),
        [EditOnce(), stopwords, kit.frozen_premise(), KeepPhrases()],
        FittingSwap(scorer, kit.option("min_fit", MIN_FIT), kit.lexicon(), stopwords.words),
        WordImportanceSearch("delete"),
        splitter=split_with_articles,
    )
