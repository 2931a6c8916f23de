"""Pruthi, Dhingra and Lipton (2019), "Combating Adversarial Misspellings with Robust Word Recognition"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged, MinWordLength
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GreedySearch
from attacktrain.attacks.transformations import AnyOf, DeleteCharacter, InsertCharacter, KeyboardTypo, SwapCharacters
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    typos = (SwapCharacters, DeleteCharacter, InsertCharacter, KeyboardTypo)
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords(), MinWordLength(4), MaxWordsChanged(max_count=1)],
        AnyOf(*(typo(every=True, inner=True) for typo in typos)),
        GreedySearch(),
    )
