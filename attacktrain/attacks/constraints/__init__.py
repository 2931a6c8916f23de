"""Rules that a candidate must obey."""

from attacktrain.attacks.constraints.fluency import Fluency
from attacktrain.attacks.constraints.meaning import FitsSentence, FitTogether, KeepPhrases, NotAWord
from attacktrain.attacks.constraints.overlap import MaxEditDistance, MinWordLength
from attacktrain.attacks.constraints.positions import EditOnce, FreezeFields, MaxWordsChanged, Protect, Stopwords
from attacktrain.attacks.constraints.sentences import SentenceSimilarity
from attacktrain.attacks.constraints.words import LabelGuard, MeanVectorDistance, SamePartOfSpeech, WordSimilarity

__all__ = [
    "EditOnce",
    "FitTogether",
    "FitsSentence",
    "Fluency",
    "FreezeFields",
    "KeepPhrases",
    "LabelGuard",
    "MaxEditDistance",
    "MaxWordsChanged",
    "MeanVectorDistance",
    "MinWordLength",
    "NotAWord",
    "Protect",
    "SamePartOfSpeech",
    "SentenceSimilarity",
    "Stopwords",
    "WordSimilarity",
]
