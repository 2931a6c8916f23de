"""`textattack.metrics`. Rates are percentages here, under TextAttack's keys."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from attacktrain.compat.attack_results import (
    AttackResult,
    ErroredAttackResult,
    FailedAttackResult,
    MaximizedAttackResult,
    SkippedAttackResult,
    SuccessfulAttackResult,
)
from attacktrain.compat.shared import AttackedText
from attacktrain.models.helpers.language_model import load_language_model
from attacktrain.models.helpers.sentences import DEFAULT_ENCODER, load_sentence_encoder
from attacktrain.models.store.loading import load_pretrained
from attacktrain.recipes.kit import BERT
from attacktrain.reporting.terminal import warn
from attacktrain.text.lexicon import load_lexicon

Pairs = Sequence[tuple[str, str]]


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return round(fmean(listed), 2) if listed else math.nan


def _successes(results: Iterable[AttackResult]) -> list[AttackResult]:
    return [result for result in results if isinstance(result, SuccessfulAttackResult | MaximizedAttackResult)]


class Metric:
    def calculate(self, results: Sequence[AttackResult]) -> dict[str, Any]:
        raise NotImplementedError


class AttackSuccessRate(Metric):
    def calculate(self, results: Sequence[AttackResult]) -> dict[str, Any]:
        kinds = (FailedAttackResult, SkippedAttackResult, ErroredAttackResult)
        failed, skipped, errored = (sum(isinstance(result, kind) for result in results) for kind in kinds)
        succeeded, rows = len(_successes(results)), max(1, len(results))
        return {
            "successful_attacks": succeeded,
            "failed_attacks": failed,
            "skipped_attacks": skipped,
            "errored_attacks": errored,
            "original_accuracy": round(100 * sum(map(_was_right, results)) / rows, 2),
            "attack_accuracy_perc": round(100 * failed / rows, 2),
            "attack_success_rate": round(100 * succeeded / max(1, succeeded + failed), 2),
        }


def _was_right(result: AttackResult) -> bool:
    return not isinstance(result, SkippedAttackResult) and result.original_result.output is not None


class WordsPerturbed(Metric):
    """TextAttack's `avg_word_perturbed` is the mean length of the texts, and so it is here."""

    def calculate(self, results: Sequence[AttackResult]) -> dict[str, Any]:
        edited = [result.perturbed_result.attacked_text.slotted for result in _successes(results)]
        counts = np.array([len(text.changed) for text in edited if text.changed], dtype=int)
        return {
            "avg_word_perturbed": _mean(result.original_result.attacked_text.num_words for result in results),
            "avg_word_perturbed_perc": _mean(100 * len(t.changed) / len(t.words) for t in edited if t.changed),
            "max_words_changed": int(counts.max(initial=0)),
            "num_words_changed_until_success": np.bincount(counts - 1),
        }


class AttackQueries(Metric):
    def calculate(self, results: Sequence[AttackResult]) -> dict[str, Any]:
        return {"avg_num_queries": _mean(r.num_queries for r in results if not isinstance(r, SkippedAttackResult))}


class _Quality(Metric):
    """Compares each success with its original."""

    def of_pairs(self, pairs: Pairs) -> dict[str, Any]:
        raise NotImplementedError

    def calculate(self, results: Sequence[AttackResult]) -> dict[str, Any]:
        sides = ((result.original_result, result.perturbed_result) for result in _successes(results))
        return self.of_pairs([(old.attacked_text.text, new.attacked_text.text) for old, new in sides])


class Perplexity(_Quality):
    """Over all the texts' tokens. Each text is read alone, and only as far as the helper model reads."""

    def __init__(self, model_name: str = "gpt2") -> None:
        self.model = load_language_model(model_name)

    def _perplexity(self, strings: list[str]) -> float:
        tokens = sum(min(len(ids), self.model.most_scored) for ids in self.model.ids(strings))
        return round(math.exp(-self.model([("", s) for s in strings]).sum() / tokens), 2) if tokens else math.nan

    def of_pairs(self, pairs: Pairs) -> dict[str, Any]:
        keys = ("avg_original_perplexity", "avg_attack_perplexity")
        return {key: self._perplexity([pair[side] for pair in pairs]) for side, key in enumerate(keys)}


class SBERTMetric(_Quality):
    key = "avg_attack_sentence_bert_similarity"

    def __init__(self, model_name: str = DEFAULT_ENCODER) -> None:
        self.encoder = load_sentence_encoder(model_name)

    def of_pairs(self, pairs: Pairs) -> dict[str, Any]:
        return {self.key: _mean(self.encoder(list(pairs)).tolist() if pairs else ())}


class USEMetric(SBERTMetric):
    key = "avg_attack_use_score"

    def __init__(self, model_name: str = DEFAULT_ENCODER) -> None:
        warn(f"The USE score is the cosine of {model_name} here, so it cannot be compared with TextAttack's.")
        super().__init__(model_name)


class BERTScoreMetric(_Quality):
    """The F1 of each token's best cosine in the other text, at one layer (Zhang et al. 2020)."""

    def __init__(self, model_name: str = BERT, num_layers: int = 9) -> None:
        self.model, self.tokenizer = load_pretrained(model_name, "AutoModel", "encoder")
        self.num_layers = num_layers

    def _vectors(self, string: str) -> torch.Tensor:
        limit = min(self.tokenizer.model_max_length, self.model.config.max_position_embeddings)
        inputs = self.tokenizer(string, truncation=True, max_length=limit, return_tensors="pt").to(self.model.device)
        hidden = self.model(**inputs, output_hidden_states=True).hidden_states[self.num_layers][0]
        return torch.nn.functional.normalize(hidden, dim=1)

    def _f1(self, old: str, new: str) -> float:
        cosines = self._vectors(old) @ self._vectors(new).T
        recall, precision = cosines[1:-1].amax(1).mean(), cosines[:, 1:-1].amax(0).mean()
        return float(2 * recall * precision / (recall + precision))

    def of_pairs(self, pairs: Pairs) -> dict[str, Any]:
        return {"avg_attack_bert_score": _mean(self._f1(*pair) for pair in pairs)}


class MeteorMetric(_Quality):
    """NLTK's METEOR, with the shipped lexicon's neighbours as its synonyms."""

    @staticmethod
    def synsets(word: str) -> list[Any]:
        lemmas = [SimpleNamespace(name=neighbour.__str__) for neighbour in load_lexicon().neighbours(word)]
        return [SimpleNamespace(lemmas=lemmas.copy)]

    def of_pairs(self, pairs: Pairs) -> dict[str, Any]:
        from nltk.translate.meteor_score import single_meteor_score

        words = ([AttackedText(string).words for string in pair] for pair in pairs)
        return {"avg_attack_meteor_score": _mean(single_meteor_score(*pair, wordnet=self) for pair in words)}
