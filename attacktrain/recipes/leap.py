"""LEAP: Xiao et al. (2023), a particle swarm with Lévy flights."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import MaxWordsChanged
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import LeapSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [kit.stopwords(), MaxWordsChanged(max_fraction=0.16)],
        NeighbourSwap(kit.lexicon(), limit=50),
        LeapSearch(population=60, iterations=20, move_tries=20),
    )
