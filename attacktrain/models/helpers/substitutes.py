"""What two frozen models say of a word's substitutes: one masked-LM pass for a whole passage, and word vectors.

Their answers depend on the text alone, so they are kept in the cache, and a model is loaded only for what it lacks.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from attacktrain.cache import Answers
from attacktrain.models.batching import evaluating
from attacktrain.models.helpers.helper import VocabularyModel
from attacktrain.models.helpers.sentences import load_sentence_encoder
from attacktrain.models.precision import choose_device, half_precision
from attacktrain.models.store.pretrained import load_tokenizer
from attacktrain.models.store.sources import Source

__all__ = ["MOST_RANKED", "Passage", "Ranking", "SubstituteModel", "WordVectors"]

MOST_RANKED = 256
_MOST_TOKENS = 256
_RANKED = np.dtype([("id", "<u2"), ("log_probability", "<f2")])
Question = TypeVar("Question", bound=Hashable)


class Passage(NamedTuple):
    text: str
    spans: tuple[tuple[int, int], ...]
    """The words to rank substitutes for."""


class Ranking(NamedTuple):
    """The likeliest tokens at a word's place, best first."""

    ids: np.ndarray
    log_probabilities: np.ndarray


class _Cached(ABC, Generic[Question]):
    """A runner whose every answer goes through its stored form, so that none depends on what the cache held."""

    category = "transformation"

    def __init__(self, name: str, device: str | None) -> None:
        self.model_name, self.device = name, device
        self.precision = half_precision(choose_device(device))
        self.name = name if self.precision == "fp32" else f"{name} ({self.precision})"

    @cached_property
    def _answers(self) -> Answers:
        from transformers.utils import cached_file

        source = Source.of(self.model_name)
        with source.fetching("helper model"):
            folder = Path(cached_file(source.place, "config.json")).parent  # From the hub, it is named by the commit.
        changed = max(file.stat().st_mtime for file in folder.iterdir()) if source.is_folder else None
        return Answers(f"{type(self).__name__} {self.name} {folder.resolve().name} {changed}")

    def __call__(self, questions: list[Question]) -> list[Any]:
        distinct = list(dict.fromkeys(questions))
        stored = zip(distinct, self._answers.get(distinct))
        found = {question: answer for question, answer in stored if answer is not None}
        if missing := [question for question in distinct if question not in found]:
            new = dict(zip(missing, self._compute(missing)))
            self._answers.put(new)
            found |= new
        return [self._read(found[question]) for question in questions]

    @abstractmethod
    def _compute(self, questions: list[Question]) -> list[bytes]: ...

    @abstractmethod
    def _read(self, answer: bytes) -> Any: ...


class SubstituteModel(_Cached[Passage]):
    """A runner from `Passage` to a `Ranking` for each word; None for a word of several tokens.

    No word is masked. That keeps the substitutes near the word's meaning, and one pass serves every word.
    """

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = copy.deepcopy(load_tokenizer(self.model_name).backend_tokenizer)
        assert tokenizer.get_vocab_size() <= np.iinfo(_RANKED["id"]).max
        tokenizer.enable_truncation(_MOST_TOKENS)
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # A "[MASK]" in the user's text is only text.
        return tokenizer

    @cached_property
    def _model(self) -> VocabularyModel:
        return VocabularyModel(self.model_name, "AutoModelForMaskedLM", "masked language model", self.device)

    def release(self) -> None:
        """Frees the model's memory until it is needed again."""
        vars(self).pop("_model", None)

    def _compute(self, passages: list[Passage]) -> list[bytes]:
        rows, model = self._tokenizer.encode_batch([passage.text for passage in passages]), self._model
        found = [np.zeros((len(passage.spans), MOST_RANKED), _RANKED) for passage in passages]

        def run(batch: list[int]) -> None:
            asked = []
            for place, index in enumerate(batch):
                tokens = {span: token for token, span in enumerate(rows[index].offsets)}
                spans = enumerate(passages[index].spans)
                asked += [(index, word, place, tokens[span]) for word, span in spans if span in tokens]
            if asked:
                scores = model.log_probabilities([rows[index].ids for index in batch], [entry[2:] for entry in asked])
                values, ids = (part.cpu().numpy() for part in scores.topk(MOST_RANKED))
                for (index, word, _, _), word_ids, word_values in zip(asked, ids, values):
                    found[index][word]["id"], found[index][word]["log_probability"] = word_ids, word_values

        with evaluating(model.network.module):
            model.batcher.batches([len(row.ids) for row in rows], run)
        return [ranked.tobytes() for ranked in found]

    def _read(self, answer: bytes) -> list[Ranking | None]:
        words = np.frombuffer(answer, _RANKED).reshape(-1, MOST_RANKED)
        return [Ranking(word["id"], word["log_probability"]) if word["id"].any() else None for word in words]

    def token_of(self, word: str) -> int | None:
        """The id of a word that is one token."""
        return self._tokenizer.token_to_id(word)

    def word_of(self, token: int) -> str:
        return self._tokenizer.id_to_token(token) or ""


class WordVectors(_Cached[str]):
    """A runner from words to the unit vector that a sentence encoder gives each alone."""

    def _compute(self, words: list[str]) -> list[bytes]:
        encoder = load_sentence_encoder(self.model_name, self.device)
        return [vector.astype("<f2").tobytes() for vector in (encoder.rough or encoder).vectors(words)]

    def _read(self, answer: bytes) -> np.ndarray:
        return np.frombuffer(answer, "<f2").astype(np.float32)
