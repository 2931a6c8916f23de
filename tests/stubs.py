"""Small victims and data whose right answers can be worked out by hand."""

import re
import zlib
from unittest.mock import patch

import numpy as np

from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.data import load_examples
from attacktrain.data.copies import KnownRows
from attacktrain.models import FunctionVictim

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"


def demo_rows(split="validation", count=None):
    """(text, label) with negative as 0 and positive as 1."""
    return [(text, int(label == "positive")) for text, label in load_examples("demo", split=split)][:count]


def every_row_is_new():
    """Inside, no row is left out for having been seen. For toy data, where a test asks how well a model fits it."""
    return patch.object(KnownRows, "seen_in", lambda _, rows: {"": np.zeros(len(rows), bool)})


def words_of(content):
    return re.findall(r"[\w']+", (content if isinstance(content, str) else " ".join(content)).lower())


class WeightedWords:
    """Logits (0, the sum of the words' weights). An answer never depends on its batch. Remembers what it was asked."""

    def __init__(self, weights=None, bias=0.0):
        self.weights, self.bias, self.batches = weights, bias, []

    def weight(self, word):
        return zlib.crc32(word.encode()) / 2**31 - 1 if self.weights is None else self.weights.get(word, 0.0)

    def __call__(self, texts):
        self.batches.append(list(texts))
        return np.array([[-1e-3, self.bias + sum(map(self.weight, words_of(text)))] for text in texts])

    @property
    def asked(self):
        return [text for batch in self.batches for text in batch]


def attack_rows(attack, victim, rows, field_names=("text",), seed=0, **limits):
    """Results for (text, label) rows. `victim` is a Victim or a function."""
    victim = FunctionVictim(victim) if callable(victim) else victim
    run = AttackRun(attack, victim, field_names, seed, Limits(**limits))
    return list(run.chunk([(index, *row) for index, row in enumerate(rows)]))
