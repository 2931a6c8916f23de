"""Ways to choose which edits to try."""

from attacktrain.attacks.searches.beam import BeamSearch, GreedySearch
from attacktrain.attacks.searches.charmer import CharmerSearch
from attacktrain.attacks.searches.disguising import DisguiseSearch
from attacktrain.attacks.searches.evolution import DifferentialEvolution
from attacktrain.attacks.searches.exhaustive import ExhaustiveSearch
from attacktrain.attacks.searches.genetic import GeneticSearch, ImprovedGeneticSearch
from attacktrain.attacks.searches.gradient import GradientSearch
from attacktrain.attacks.searches.hard_label import HardLabelSearch
from attacktrain.attacks.searches.importance import WordImportanceSearch
from attacktrain.attacks.searches.swarm import LeapSearch, ParticleSwarm

__all__ = [
    "BeamSearch",
    "CharmerSearch",
    "DifferentialEvolution",
    "DisguiseSearch",
    "ExhaustiveSearch",
    "GeneticSearch",
    "GradientSearch",
    "GreedySearch",
    "HardLabelSearch",
    "ImprovedGeneticSearch",
    "LeapSearch",
    "ParticleSwarm",
    "WordImportanceSearch",
]
