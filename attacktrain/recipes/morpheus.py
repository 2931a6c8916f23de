"""Morpheus: Tan, Joty, Kan and Socher (2020), "It's Morphin' Time!"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce
from attacktrain.attacks.goals import MinimizeBleu
from attacktrain.attacks.searches import GreedySearch
from attacktrain.attacks.transformations import InflectionSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(MinimizeBleu(0.0), [EditOnce(), kit.stopwords()], InflectionSwap(), GreedySearch())
