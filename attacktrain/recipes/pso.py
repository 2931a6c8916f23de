"""Zang et al. (2020), "Word-level Textual Adversarial Attacking as Combinatorial Optimization"."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, SamePartOfSpeech
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import ParticleSwarm
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords(), kit.frozen_premise(), SamePartOfSpeech()],
        NeighbourSwap(kit.lexicon(), limit=50),
        ParticleSwarm(population=60, iterations=20),
    )
