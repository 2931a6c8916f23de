"""The ways in which people write the same thing differently. See docs/everyday.md."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import everyday as kinds
from attacktrain.recipes import faithful
from attacktrain.recipes.kit import Kit
from attacktrain.text.words import WithMargins


class MaxWordsInScoring(MaxWordsChanged):
    """Training rows are limited by `--edit-share` alone, since this cap costs them much of their gain."""

    binds_training = False


def build(kit: Kit) -> Attack:
    edits = kinds.Everyday(
        (
            kinds.Swaps(faithful.swaps(kit)),
            kinds.Slips(),
            kinds.InformalSpelling(),
            kinds.Case(),
            kinds.Punctuation(),
            kinds.Contraction(),
            kinds.OtherNames(),
            kinds.OtherNumbers(),
            kinds.Asides(),
        )
    )
    if names := kit.option("perturbation"):
        edits = edits.only(name.strip().lower() for name in names.split(","))
    # People misspell function words too, so only a list of the user's own binds every kind.
    stopwords = [] if kit.options.stopwords is None else [kit.stopwords()]
    return Attack(
        Untargeted(),
        [EditOnce(), *stopwords, kit.frozen_premise(), MaxWordsInScoring(None, 0.2)],
        edits,
        WordImportanceSearch("delete"),
        splitter=WithMargins(kit.option("splitter", kinds.split_everyday)),
    )
