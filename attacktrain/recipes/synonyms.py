"""TextFooler's search with neighbours and stopwords only. It needs no model but the victim."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords()],
        NeighbourSwap(kit.lexicon(), limit=50),
        WordImportanceSearch("delete"),
    )
