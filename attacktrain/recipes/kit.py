"""`Kit`: hands a recipe its word lists and helper models, with the user's options applied."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

from attacktrain.attacks import Attack, Constraint
from attacktrain.attacks.by_task import Hide
from attacktrain.attacks.constraints import (
    FitsSentence,
    FreezeFields,
    MaxWordsChanged,
    Protect,
    SentenceSimilarity,
    Stopwords,
    WordSimilarity,
)
from attacktrain.attacks.entities import EntityEdits
from attacktrain.attacks.fit import load_fit_scorer
from attacktrain.attacks.goals import RegressionError, Targeted, Untargeted
from attacktrain.errors import UsageError
from attacktrain.models.helpers.language_model import DEFAULT_LANGUAGE_MODEL, LanguageModel, load_language_model
from attacktrain.models.helpers.masked_lm import MaskedLM, load_masked_lm
from attacktrain.models.helpers.sentences import DEFAULT_ENCODER, load_sentence_encoder
from attacktrain.recipes.options import RecipeOptions
from attacktrain.text.lexicon import Lexicon, load_lexicon
from attacktrain.text.wordlists import load_stopwords

SAME_MEANING = 0.77
"""The cosine at which the default encoder best separates STS-B's "mostly equivalent" pairs; see docs/lexicon.md."""
BERT = "google-bert/bert-base-uncased"
_TEXTFOOLER_USE_COSINE = 0.878
_WORD = re.compile(r"[^\W_]+(['’][^\W_]+)*|\W+")


def from_use(cosine: float) -> float:
    """A paper's cosine for the Universal Sentence Encoder, as one for ours: its angle grows as TextFooler's does."""
    return round(math.cos(math.acos(cosine) * math.acos(SAME_MEANING) / math.acos(_TEXTFOOLER_USE_COSINE)), 2)


class Kit:
    """Notes which options a recipe used, so that none is accepted and then ignored."""

    def __init__(self, options: RecipeOptions) -> None:
        self.options = options
        self._used = {"device"}
        self._lexicon: Lexicon | None = None

    def option(self, name: str, default: object = None) -> Any:
        self._used.add(name)
        value = getattr(self.options, name)
        return default if value is None else value

    def lexicon(self) -> Lexicon:
        self._lexicon = self._lexicon or load_lexicon(self.option("lexicon"))
        return self._lexicon

    def stopwords(self) -> Stopwords:
        return Stopwords(load_stopwords(self.option("stopwords")))

    def frozen_premise(self) -> FreezeFields:
        return FreezeFields(("premise",), required=False)

    def word_similarity(self, min_cosine: float, against_original: bool = True) -> list[Constraint]:
        """Binds word vectors only. A neighbour table has no cosines: its rows are already the words near enough."""
        return [WordSimilarity(self.lexicon(), min_cosine, against_original)] if self.lexicon().has_vectors else []

    def sentence_similarity(
        self, min_similarity: float = SAME_MEANING, model: str = DEFAULT_ENCODER, **settings: Any
    ) -> SentenceSimilarity:
        encoder = load_sentence_encoder(self.option("encoder", model), self.options.device)
        return SentenceSimilarity(encoder, self.option("min_similarity", min_similarity), **settings)

    def masked_lm(self, model: str) -> MaskedLM:
        return load_masked_lm(self.option("masked_lm", model), self.options.device)

    def language_model(self) -> LanguageModel:
        return load_language_model(self.option("language_model", DEFAULT_LANGUAGE_MODEL), self.options.device)

    def finish(self, attack: Attack) -> Attack:
        """Adds what the user asked for and the recipe did not provide."""
        options, constraints = self.options, list(attack.constraints)
        if options.stopwords is not None:
            if "stopwords" not in self._used:
                constraints.append(self.stopwords())
            # An entry such as [order] or c++ is no word that a text is split into.
            entries = sorted(entry for entry in load_stopwords(options.stopwords) if not _WORD.fullmatch(entry))
            if entries:
                constraints.append(Protect(entries))
        if options.min_similarity is not None and "min_similarity" not in self._used:
            constraints.append(self.sentence_similarity())
        if options.min_fit is not None and "min_fit" not in self._used:
            constraints.append(FitsSentence(load_fit_scorer(options.device), self.option("min_fit")))
        if (cap := self.option("max_words_changed")) is not None:
            constraints = [constraint for constraint in constraints if not isinstance(constraint, MaxWordsChanged)]
            if isinstance(cap, int):
                constraints.append(MaxWordsChanged(max_count=cap))
            else:
                constraints.append(MaxWordsChanged(max_fraction=cap, round_up=False))
        constraints += _protections(self.option("protect"))
        if (margin := self.option("margin")) is not None:
            attack = replace(attack, goal=RegressionError(margin))
        if isinstance(attack.goal, Untargeted) and (target := self.option("target_class")) is not None:
            attack = replace(attack, goal=Targeted(target))
        if isinstance(attack.goal, Untargeted) and (hidden := self.option("hide")) is not None:
            attack = replace(attack, goal=Hide(hidden))
        if EntityEdits not in map(type, constraints) and (scope := self.option("edit_scope")) is not None:
            constraints.append(EntityEdits(scope))
        if "splitter" not in self._used:
            attack = replace(attack, splitter=self.option("splitter", attack.splitter))
        return replace(attack, constraints=constraints)

    def unused(self) -> set[str]:
        return {key for key, value in vars(self.options).items() if value not in (None, ()) and key not in self._used}


def refuse_unused(recipe: str, unused: set[str]) -> None:
    if unused:
        raise UsageError(f"The recipe `{recipe}` has no use for --{min(unused).replace('_', '-')}. Leave it out.")


def _protections(entries: list[str]) -> list[Constraint]:
    fields = tuple(entry.removeprefix("field:") for entry in entries if entry.startswith("field:"))
    patterns = [entry.removeprefix("re:") for entry in entries if entry.startswith("re:")]
    lists = [entry for entry in entries if not entry.startswith(("field:", "re:"))]
    words = [word.strip() for entry in lists for word in entry.split(",")]
    found: list[Constraint] = [FreezeFields(fields)] if fields else []
    return [*found, Protect(words, patterns)] if words or patterns else found
