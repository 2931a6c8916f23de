"""The rules of `typos`, with the slips that spelling repair does not undo. See docs/spelling.md."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged, MinWordLength
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import UnmendedSlips
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords(), kit.frozen_premise(), MinWordLength(5), MaxWordsChanged(max_fraction=0.1)],
        UnmendedSlips(),
        WordImportanceSearch("delete"),
    )
