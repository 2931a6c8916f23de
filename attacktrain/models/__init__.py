"""Victims, the runners that batch their work, and loading and saving."""

from attacktrain.models.builtin import WordCNN, WordLSTM, WordTokenizer
from attacktrain.models.loading import load_network, load_weights
from attacktrain.models.network import Network
from attacktrain.models.victims import FunctionVictim, Victim

__all__ = [
    "FunctionVictim",
    "Network",
    "Victim",
    "WordCNN",
    "WordLSTM",
    "WordTokenizer",
    "load_network",
    "load_weights",
]
