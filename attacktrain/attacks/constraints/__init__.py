"""Rules that a candidate must obey."""

from attacktrain.attacks.constraints.positions import EditOnce, FreezeFields, MaxWordsChanged, Protect, Stopwords
from attacktrain.attacks.constraints.sentences import SentenceSimilarity
from attacktrain.attacks.constraints.words import LabelGuard, SamePartOfSpeech, WordSimilarity

__all__ = [
    "EditOnce",
    "FreezeFields",
    "LabelGuard",
    "MaxWordsChanged",
    "Protect",
    "SamePartOfSpeech",
    "SentenceSimilarity",
    "Stopwords",
    "WordSimilarity",
]
