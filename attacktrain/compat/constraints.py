"""`textattack.constraints`, and the modules under it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from attacktrain import attacks
from attacktrain.attacks import constraints as ours
from attacktrain.compat.shared import AttackedText
from attacktrain.compat.support import Adapter, Theirs, dropped, lone_probe, no_effect, overrides, ready_made
from attacktrain.compat.transformations import members
from attacktrain.engine import run_all
from attacktrain.errors import UsageError
from attacktrain.models.helpers.language_model import load_language_model
from attacktrain.models.helpers.sentences import DEFAULT_ENCODER, load_sentence_encoder
from attacktrain.recipes.kit import from_use
from attacktrain.recipes.multilingual import ENCODER as MULTILINGUAL_ENCODER
from attacktrain.reporting.terminal import warn
from attacktrain.text import Text
from attacktrain.text.lexicon import load_lexicon
from attacktrain.text.tables import shipped_table
from attacktrain.text.wordlists import load_stopwords


class _Rule(Theirs):
    def check_compatibility(self, transformation: Any) -> bool:
        return True


class Constraint(_Rule):
    compare_against_original = True

    def __init__(self, compare_against_original: bool) -> None:
        self.compare_against_original = compare_against_original

    def __call__(self, transformed_text: AttackedText, reference_text: AttackedText) -> bool:
        return self._check_constraint(transformed_text, reference_text)

    def call_many(self, transformed_texts: list[AttackedText], reference_text: AttackedText) -> list[AttackedText]:
        return list(self._check_constraint_many(transformed_texts, reference_text))

    def _check_constraint_many(self, transformed_texts: list[AttackedText], reference_text: AttackedText) -> Any:
        return [text for text in transformed_texts if self._check_constraint(text, reference_text)]

    def _check_constraint(self, transformed_text: AttackedText, reference_text: AttackedText) -> bool:
        if self.part is None:
            raise NotImplementedError(f"{type(self).__name__} needs _check_constraint")
        text = transformed_text.slotted
        if text.previous is None:
            text = transformed_text.on_top_of(reference_text.slotted)
        if isinstance(self.part, attacks.ModelConstraint):
            return bool(run_all([self.part.judge([text], lone_probe(text, self.part))])[0][0])
        return bool(self.part.filter([text]))


class PreTransformationConstraint(_Rule):
    def __call__(self, current_text: AttackedText, transformation: Any) -> set[int]:
        if self.check_compatibility(transformation):
            return self._get_modifiable_indices(current_text)
        return set(range(current_text.num_words))

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        if self.part is None:
            raise NotImplementedError(f"{type(self).__name__} needs _get_modifiable_indices")
        text = current_text.slotted
        return set(current_text.convert_from_original_idxs(self.part.editable(text, range(len(text.words)))))


class _UserConstraint(Adapter, attacks.Constraint):
    _attrs: dict[str, Any]

    def filter(self, candidates: list[Text]) -> list[Text]:
        kept: set[Text] = set()
        against = "original" if self.wrapped.compare_against_original else "previous"
        for reference, group in groupby(candidates, lambda text: getattr(text, against) or text):
            passed = self.wrapped.call_many(
                [AttackedText(text, self._attrs) for text in group], AttackedText(reference)
            )
            kept.update(text.slotted for text in passed)
        return [text for text in candidates if text in kept]


class _UserPositions(Adapter, attacks.Constraint):
    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        current = AttackedText(text)
        allowed = current.slots_at(self.wrapped._get_modifiable_indices(current))
        return [slot for slot in slots if slot in allowed]


def constraint_parts(things: Iterable[Any], transformation: Any) -> list[Any]:
    """A constraint that suits any member of a composite transformation binds them all."""
    parts, sources = [], members(transformation)
    hooks = ("call_many", "_check_constraint", "_check_constraint_many", "_get_modifiable_indices")
    for thing in things:
        if not isinstance(thing, _Rule):
            parts.append(thing)
        elif not any(map(thing.check_compatibility, sources)):
            warn(f"{type(thing).__name__} says that it does not suit this transformation, so it binds nothing.")
        elif thing.part is not None and not overrides(thing, *hooks):
            parts.append(thing.part)
        elif isinstance(thing, Constraint):
            parts.append(_UserConstraint.around(thing, _attrs={"last_transformation": sources[0]}))
        else:
            parts.append(_UserPositions.around(thing))
    return parts


@ready_made(PreTransformationConstraint)
def RepeatModification() -> Any:
    return ours.EditOnce()


@ready_made(PreTransformationConstraint)
def StopwordModification(stopwords: Iterable[str] | None = None, language: str = "english") -> Any:
    if stopwords is None and language != "english":
        raise UsageError(f"Only English stopwords are shipped. Pass those of {language} as stopwords=.")
    return ours.Stopwords(load_stopwords(stopwords))


@ready_made(PreTransformationConstraint)
def MaxModificationRate(max_rate: float, min_threshold: int = 1) -> Any:
    return ours.MaxWordsChanged(max_fraction=max_rate, at_least=min_threshold)


@ready_made(PreTransformationConstraint)
def MaxNumWordsModified(max_num_words: int) -> Any:
    return ours.MaxWordsChanged(max_num_words)


@ready_made(PreTransformationConstraint)
def MinWordLength(min_length: int) -> Any:
    return ours.MinWordLength(min_length)


@ready_made(PreTransformationConstraint)
def UnmodifablePhrases(phrases: Iterable[str]) -> Any:  # TextAttack's spelling.
    return ours.Protect(phrases)


class MaxWordIndexModification(PreTransformationConstraint):
    def __init__(self, max_length: int) -> None:
        self.max_length = max_length

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        return set(range(current_text.num_words)[: self.max_length])


class UnmodifiableIndices(PreTransformationConstraint):
    def __init__(self, indices: Iterable[int]) -> None:
        self.indices = list(indices)

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        return set(range(current_text.num_words)).difference(current_text.convert_from_original_idxs(self.indices))


class InputColumnModification(PreTransformationConstraint):
    def __init__(self, matching_column_labels: Sequence[str], columns_to_ignore: Iterable[str]) -> None:
        self.matching_column_labels, self.columns_to_ignore = list(matching_column_labels), set(columns_to_ignore)

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        text, names = current_text.slotted, current_text.column_labels
        frozen = self.columns_to_ignore if names == self.matching_column_labels else ()
        slots = (slot for slot in range(len(text.words)) if names[text.field_of(slot)] not in frozen)
        return set(current_text.convert_from_original_idxs(slots))


def _only_against_original(name: str, compare_against_original: bool) -> None:
    if not compare_against_original:
        warn(f"{name} always compares with the original here, whatever compare_against_original says.")


@ready_made(Constraint)
def MaxWordsPerturbed(
    max_num_words: int | None = None, max_percent: float | None = None, compare_against_original: bool = True
) -> Any:
    if max_num_words is None and max_percent is None:
        raise UsageError("MaxWordsPerturbed needs max_num_words or max_percent.")
    _only_against_original("MaxWordsPerturbed", compare_against_original)
    return ours.MaxWordsChanged(max_num_words, max_percent, at_least=0)


@ready_made(Constraint)
def LevenshteinEditDistance(max_edit_distance: int, compare_against_original: bool = True) -> Any:
    _only_against_original("LevenshteinEditDistance", compare_against_original)
    return ours.MaxEditDistance(max_edit_distance)


@ready_made(Constraint)
def PartOfSpeech(
    tagger_type: str | None = None,
    tagset: str | None = None,
    allow_verb_noun_swap: bool | None = None,
    compare_against_original: bool = True,
) -> Any:
    unused = {"tagger_type": tagger_type, "tagset": tagset, "allow_verb_noun_swap": allow_verb_noun_swap or None}
    no_effect("PartOfSpeech", "One built-in tagger keeps both the part of speech and the inflection.", **unused)
    _only_against_original("PartOfSpeech", compare_against_original)
    return ours.SamePartOfSpeech()


@ready_made(Constraint)
def GPT2(model_name: str = "gpt2", *, max_log_prob_diff: float, compare_against_original: bool = True) -> Any:
    _only_against_original("GPT2", compare_against_original)
    return ours.Fluency(load_language_model(model_name), max_log_prob_diff, before=64, after=0)


class WordEmbeddingDistance(Constraint):
    def __init__(
        self,
        embedding: Any = None,
        include_unknown_words: bool = True,
        min_cos_sim: float | None = None,
        max_mse_dist: float | None = None,
        cased: bool = False,
        compare_against_original: bool = True,
    ) -> None:
        super().__init__(compare_against_original)
        self.lexicon, self.include_unknown_words, self.cased = load_lexicon(embedding), include_unknown_words, cased
        self.min_cos_sim, self.max_mse_dist = min_cos_sim, max_mse_dist
        if (min_cos_sim is None) == (max_mse_dist is None):
            raise UsageError("WordEmbeddingDistance takes one of min_cos_sim and max_mse_dist.")
        if not self.lexicon.has_vectors:
            warn("WordEmbeddingDistance allows a word's WordNet neighbours, since no embedding= names word vectors.")

    def _near(self, old: str, new: str) -> bool:
        old, new = (old, new) if self.cased else (old.lower(), new.lower())
        if not self.lexicon.has_vectors:
            is_unknown = not all(word.lower() in shipped_table("forms").rows for word in (old, new))
            near = map(str.lower, self.lexicon.neighbours(old.lower()))
            return new.lower() in near or (self.include_unknown_words and is_unknown)
        cosine = self.lexicon.similarity(old, new)
        if cosine is None:
            return self.include_unknown_words
        if self.min_cos_sim is not None:
            return cosine >= self.min_cos_sim
        return ((self.lexicon.vector(old) - self.lexicon.vector(new)) ** 2).sum() <= self.max_mse_dist  # type: ignore[operator]

    def _check_constraint(self, transformed_text: AttackedText, reference_text: AttackedText) -> bool:
        text, words = transformed_text.slotted, reference_text.slotted.words
        return text.kind != "swap" or all(self._near(words[slot], new) for slot, new in text.edits if new)


def _cosine(threshold: float, metric: str) -> float:
    if metric not in ("cosine", "angular"):
        raise UsageError(f"A sentence encoder's metric is cosine or angular, not {metric!r}.")
    return threshold if metric == "cosine" else math.cos(math.pi * (1 - threshold))


def _similarity(
    model: str,
    cosine: float,
    compare_against_original: bool = True,
    window_size: int | None = None,
    skip_text_shorter_than_window: bool = False,
) -> Any:
    window = None if window_size in (None, math.inf) else window_size
    encoder = load_sentence_encoder(model)
    return ours.SentenceSimilarity(encoder, cosine, window, compare_against_original, skip_text_shorter_than_window)


def _in_place_of_use(name: str, model: str) -> Any:
    def make(threshold: float = 0.8, large: bool = False, metric: str = "angular", **settings: Any) -> Any:
        cosine = from_use(_cosine(threshold, metric))
        warn(f"{name} needs TensorFlow, so {model} stands in for it, with {cosine} as the matching cosine.")
        return _similarity(model, cosine, **settings)

    make.__name__ = name
    return ready_made(Constraint)(make)


UniversalSentenceEncoder = _in_place_of_use("UniversalSentenceEncoder", DEFAULT_ENCODER)
MultilingualUniversalSentenceEncoder = _in_place_of_use("MultilingualUniversalSentenceEncoder", MULTILINGUAL_ENCODER)


@ready_made(Constraint)
def SBERT(
    threshold: float = 0.7, metric: str = "cosine", model_name: str = "bert-base-nli-stsb-mean-tokens", **settings: Any
) -> Any:
    is_whole = "/" in model_name or os.path.isdir(model_name)
    model = model_name if is_whole else f"sentence-transformers/{model_name}"
    return _similarity(model, _cosine(threshold, metric), **settings)


BERT = SBERT
_MEANING, _FLUENCY = "Use SBERT, which is `sbert` in a command.", "Use GPT2, which is `gpt2` in a command."
_OVERLAP = "Use LevenshteinEditDistance or MaxWordsPerturbed, or subclass Constraint."
BERTScore, InferSent, ThoughtVector = (dropped(name, _MEANING) for name in ("BERTScore", "InferSent", "ThoughtVector"))
COLA, LanguageTool = dropped("COLA", _FLUENCY), dropped("LanguageTool", _FLUENCY)
GoogleLanguageModel = Google1BillionWordsLanguageModel = dropped("GoogleLanguageModel", _FLUENCY)
LearningToWriteLanguageModel = dropped("LearningToWriteLanguageModel", _FLUENCY)
BLEU, METEOR, chrF = (dropped(f"{name} constraint", _OVERLAP) for name in ("BLEU", "METEOR", "chrF"))
