"""The invariance tests of CheckList: Ribeiro, Wu, Guestrin and Singh (2020)."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GreedySearch
from attacktrain.attacks.transformations import AnyOf, ChangeName, ChangeNumber, Contractions
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [EditOnce()],
        AnyOf(Contractions(), ChangeName(count=3), ChangeNumber(count=3)),
        GreedySearch(),
    )
