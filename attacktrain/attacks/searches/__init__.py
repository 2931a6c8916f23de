"""Ways to choose which edits to try."""

from attacktrain.attacks.searches.genetic import GeneticSearch
from attacktrain.attacks.searches.gradient import GradientSearch
from attacktrain.attacks.searches.importance import WordImportanceSearch

__all__ = ["GeneticSearch", "GradientSearch", "WordImportanceSearch"]
