"""Where adversarial rows come from."""

from attacktrain.training.adversaries.base import Adversary
from attacktrain.training.adversaries.search import SearchAdversary
from attacktrain.training.adversaries.table import TableAdversary

__all__ = ["Adversary", "SearchAdversary", "TableAdversary"]
