"""What two frozen models say of a word's substitutes: one masked-LM pass for a whole passage, and word vectors."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from attacktrain.models.batching import evaluating
from attacktrain.models.helpers.helper import VocabularyModel
from attacktrain.models.helpers.sentences import SentenceEncoder

__all__ = ["MOST_RANKED", "Passage", "Ranking", "SubstituteModel", "WordVectors", "load_substitute_model"]

MOST_RANKED = 256
_MOST_TOKENS = 256


class Passage(NamedTuple):
    text: str
    spans: tuple[tuple[int, int], ...]
    """The words to rank substitutes for."""


class Ranking(NamedTuple):
    """The likeliest tokens at a word's place, best first."""

    ids: np.ndarray
    log_probabilities: np.ndarray


class SubstituteModel(VocabularyModel):
    """A runner from `Passage` to a `Ranking` for each word; None for a word of several tokens.

    No word is masked. That keeps the substitutes near the word's meaning, and one pass serves every word.
    """

    category = "transformation"

    def __init__(self, name: str, device: str | None = None) -> None:
        super().__init__(name, "AutoModelForMaskedLM", "masked language model", device)
        self.tokenizer.enable_truncation(min(_MOST_TOKENS, self.network.max_length))

    def __call__(self, passages: list[Passage]) -> list[list[Ranking | None]]:
        rows = self.tokenizer.encode_batch([passage.text for passage in passages])
        found: list[list[Ranking | None]] = [[None] * len(passage.spans) for passage in passages]

        def run(batch: list[int]) -> None:
            asked = []
            for place, index in enumerate(batch):
                tokens = {span: token for token, span in enumerate(rows[index].offsets)}
                spans = enumerate(passages[index].spans)
                asked += [(index, word, place, tokens[span]) for word, span in spans if span in tokens]
            if asked:
                scores = self.log_probabilities([rows[index].ids for index in batch], [entry[2:] for entry in asked])
                values, ids = (part.cpu().numpy() for part in scores.topk(min(MOST_RANKED, scores.shape[1])))
                for (index, word, _, _), own_ids, own_values in zip(asked, ids, values):
                    found[index][word] = Ranking(own_ids.astype(np.int32), own_values.copy())

        with evaluating(self.network.module):
            self.batcher.batches([len(row.ids) for row in rows], run)
        return found

    def token_of(self, word: str) -> int | None:
        """The id of a word that is one token."""
        return self.tokenizer.token_to_id(word)

    def word_of(self, token: int) -> str:
        return self.tokenizer.id_to_token(token) or ""


class WordVectors:
    """A runner from words to the unit vector that a sentence encoder gives each alone."""

    category = "transformation"

    def __init__(self, encoder: SentenceEncoder) -> None:
        self.encoder = encoder

    def __call__(self, words: list[str]) -> list[np.ndarray]:
        distinct = list(dict.fromkeys(words))
        vectors = dict(zip(distinct, self.encoder.vectors(distinct)))
        return [vectors[word].copy() for word in words]


@lru_cache(maxsize=2)
def load_substitute_model(name: str, device: str | None = None) -> SubstituteModel:
    return SubstituteModel(name, device)
