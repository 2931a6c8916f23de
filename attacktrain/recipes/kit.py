"""`Kit`: hands a recipe its word lists and helper models, with the user's options applied."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from attacktrain.attacks import Attack, Constraint
from attacktrain.attacks.constraints import (
    FreezeFields,
    MaxWordsChanged,
    Protect,
    SentenceSimilarity,
    Stopwords,
    WordSimilarity,
)
from attacktrain.attacks.goals import RegressionError
from attacktrain.errors import UsageError
from attacktrain.models.sentences import DEFAULT_ENCODER, load_sentence_encoder
from attacktrain.recipes.options import RecipeOptions
from attacktrain.text.lexicon import Lexicon, load_lexicon
from attacktrain.text.wordlists import load_stopwords

SAME_MEANING = 0.77
"""The cosine at which the default encoder best separates STS-B's "mostly equivalent" pairs; see docs/lexicon.md."""


class Kit:
    """Notes which options a recipe used, so that none is accepted and then ignored."""

    def __init__(self, options: RecipeOptions) -> None:
        self.options = options
        self._used = {"device"}
        self._lexicon: Lexicon | None = None

    def option(self, name: str, default: Any = None) -> Any:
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

    def sentence_similarity(self, min_similarity: float = SAME_MEANING, **settings: Any) -> SentenceSimilarity:
        encoder = load_sentence_encoder(self.option("encoder", DEFAULT_ENCODER), self.options.device)
        return SentenceSimilarity(encoder, self.option("min_similarity", min_similarity), **settings)

    def finish(self, attack: Attack, name: str) -> Attack:
        """Adds what the user asked for and the recipe did not provide."""
        options, constraints = self.options, list(attack.constraints)
        if options.stopwords is not None and "stopwords" not in self._used:
            constraints.append(self.stopwords())
        if options.min_similarity is not None and "min_similarity" not in self._used:
            constraints.append(self.sentence_similarity())
        if (cap := self.option("max_words_changed")) is not None:
            constraints = [constraint for constraint in constraints if not isinstance(constraint, MaxWordsChanged)]
            constraints.append(
                MaxWordsChanged(cap) if isinstance(cap, int) else MaxWordsChanged(None, cap, round_up=False)
            )
        constraints += _protections(self.option("protect"))
        if (margin := self.option("margin")) is not None:
            attack = replace(attack, goal=RegressionError(margin))
        for unused in (key for key, value in vars(options).items() if value is not None and key not in self._used):
            raise UsageError(f"The recipe `{name}` has no use for --{unused.replace('_', '-')}. Leave it out.")
        return replace(attack, constraints=constraints)


def _protections(entries: list[str]) -> list[Constraint]:
    fields = tuple(entry.removeprefix("field:") for entry in entries if entry.startswith("field:"))
    patterns = [entry.removeprefix("re:") for entry in entries if entry.startswith("re:")]
    lists = [entry for entry in entries if not entry.startswith(("field:", "re:"))]
    words = [word.strip() for entry in lists for word in entry.split(",")]
    found: list[Constraint] = [FreezeFields(fields)] if fields else []
    return [*found, Protect(words, patterns)] if words or patterns else found
