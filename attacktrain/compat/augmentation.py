"""`textattack.augmentation`."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from typing import Any

from attacktrain.attacks import transformations as ours
from attacktrain.attacks.constraints import EditOnce, Stopwords
from attacktrain.compat import metrics
from attacktrain.compat.constraints import constraint_parts
from attacktrain.compat.support import dropped, no_effect
from attacktrain.compat.transformations import transformation_part
from attacktrain.models.helpers.language_model import DEFAULT_LANGUAGE_MODEL
from attacktrain.recipes import augmenters

NO_SHORTCUTS = "Up to transformations_per_example different variants are always made."


def quality_of(text: str, variants: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The perplexities, and the similarity."""
    pairs = [(text, variant) for variant in variants]
    return metrics.Perplexity(DEFAULT_LANGUAGE_MODEL).of_pairs(pairs), metrics.USEMetric().of_pairs(pairs)


class Augmenter:
    """Each call draws from Python's global random stream. A text with nothing to change comes back as it is."""

    def __init__(
        self,
        transformation: Any,
        constraints: Iterable[Any] = (),
        pct_words_to_swap: float = 0.1,
        transformations_per_example: int = 1,
        high_yield: bool = False,
        fast_augment: bool = False,
        enable_advanced_metrics: bool = False,
    ) -> None:
        no_effect(type(self).__name__, NO_SHORTCUTS, high_yield=high_yield or None, fast_augment=fast_augment or None)
        self.pct_words_to_swap, self.transformations_per_example = pct_words_to_swap, transformations_per_example
        self.advanced_metrics = enable_advanced_metrics
        self._ours = transformation
        if isinstance(transformation, augmenters.Augmenter):
            no_effect(type(self).__name__, "It rewrites whole sentences.", constraints=list(constraints) or None)
        else:
            parts = transformation_part(transformation), constraint_parts(constraints, transformation)
            self._ours = augmenters.Augmenter(*parts, pct_words_to_swap, transformations_per_example)
            self._ours.check(["text"])

    def augment(self, text: str) -> Any:
        return self.augment_many([text])[0]

    def augment_many(self, text_list: Iterable[str], show_progress: bool = False) -> list[Any]:
        no_effect("augment_many", "`attacktrain augment` shows progress.", show_progress=show_progress or None)
        texts = text_list if isinstance(text_list, str) else list(text_list)
        settings = {name: getattr(self, name) for name in ("pct_words_to_swap", "transformations_per_example")}
        vars(self._ours).update(settings, random_seed=random.getrandbits(32))
        found = [sorted(variants) or [text] for text, variants in zip(texts, self._ours.augment_many(texts))]
        if self.advanced_metrics:
            return [(variants, *quality_of(text, variants)) for text, variants in zip(texts, found)]
        return found


def _named(class_name: str, make: Any, count: int = 1) -> Any:
    def build(self: Augmenter, pct_words_to_swap: float = 0.1, transformations_per_example: int = count, **more: Any):  # type: ignore[no-untyped-def]
        flags = {key: more.pop(key) for key in ("high_yield", "fast_augment", "enable_advanced_metrics") & more.keys()}
        made = augmenters.build_augmenter(make, **more) if isinstance(make, str) else make(**more)
        Augmenter.__init__(self, made, (), pct_words_to_swap, transformations_per_example, **flags)

    return type(class_name, (Augmenter,), {"__init__": build})


def _single(edit: Any) -> Any:
    return lambda: augmenters.Augmenter(edit(), [EditOnce(), Stopwords()])


def _clare(model: str | None = None, tokenizer: str | None = None) -> augmenters.Augmenter:
    no_effect("CLAREAugmenter", "The model brings its own.", tokenizer=None if tokenizer == model else tokenizer)
    return augmenters.build_augmenter("clare", masked_lm=model)


BackTranslationAugmenter = _named("BackTranslationAugmenter", "back-translation")
CharSwapAugmenter = _named("CharSwapAugmenter", "charswap")
CheckListAugmenter = _named("CheckListAugmenter", "checklist")
CLAREAugmenter = _named("CLAREAugmenter", _clare)
DeletionAugmenter = _named("DeletionAugmenter", _single(ours.DeleteWord))
EasyDataAugmenter = _named("EasyDataAugmenter", "eda", count=4)
EmbeddingAugmenter = _named("EmbeddingAugmenter", "embedding")
SwapAugmenter = _named("SwapAugmenter", _single(ours.ExchangeWords))
SynonymInsertionAugmenter = _named("SynonymInsertionAugmenter", _single(ours.NeighbourInsertion))
WordNetAugmenter = _named("WordNetAugmenter", "wordnet")
BackTranscriptionAugmenter = dropped("BackTranscriptionAugmenter", "The nearest is BackTranslationAugmenter.")
ChatGptWrapper, HuggingFaceLLMWrapper, PromptAugmentationPipeline = (
    dropped(name, "Call your model on each text of `augmenter.augment(prompt)`.")
    for name in ("ChatGptWrapper", "HuggingFaceLLMWrapper", "PromptAugmentationPipeline")
)
