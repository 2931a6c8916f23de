"""Typos that a reader passes over: one inside a longer word, in few words, and never spelling another word."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged, MinWordLength, NotAWord
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import AnyOf, DeleteCharacter, KeyboardTypo, SwapCharacters
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [
            EditOnce(),
            kit.stopwords(),
            kit.frozen_premise(),
            MinWordLength(5),
            NotAWord(),
            MaxWordsChanged(max_fraction=0.1),
        ],
        AnyOf(SwapCharacters(inner=True), DeleteCharacter(inner=True), KeyboardTypo(inner=True)),
        WordImportanceSearch("delete"),
    )
