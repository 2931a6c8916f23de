"""Victims, the runners that batch their work, and loading and saving."""

from attacktrain.models.networks.builtin import WordCNN, WordLSTM, WordTokenizer
from attacktrain.models.networks.network import Network
from attacktrain.models.store.loading import load_network, load_weights
from attacktrain.models.victims.victims import FunctionVictim, Victim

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
