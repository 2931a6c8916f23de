"""What a user may change about a recipe. This file imports nothing heavy, so that `--help` is instant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from attacktrain.errors import UsageError
from attacktrain.options import option


@dataclass(frozen=True)
class RecipeOptions:
    """None leaves a setting as the recipe has it."""

    lexicon: Any = option(
        None, "a neighbour table (TSV) or word vectors (text) in place of the WordNet lexicon", str, "FILE"
    )
    stopwords: Any = option(None, "words to leave alone, in place of the built-in English list", str, "FILE")
    max_words_changed: int | float | None = option(
        None, "a count, or a fraction of the words (rounded down, at least 1)"
    )
    min_similarity: float | None = option(None, "the least cosine that the sentence encoder accepts", metavar="COSINE")
    encoder: str | None = option(None, "the sentence encoder: a hub name or a folder", metavar="MODEL")
    masked_lm: str | None = option(None, "the masked language model: a hub name or a folder", metavar="MODEL")
    language_model: str | None = option(None, "the model that judges fluency: a hub name or a folder", metavar="MODEL")
    target_class: Any = option(None, "succeed only by reaching this class: a name or a number", str, "CLASS")
    perturbation: str | None = option(
        None,
        "for bad-characters: homoglyphs (the default), invisible, deletions or reorderings; for disguise and everyday: "
        "some of their kinds, as in leet,padding or slip,case",
        metavar="KIND",
    )
    margin: float | None = option(
        None,
        "what counts as a success: a regressor's error (default: a fifth of the labels' range), or a writer's rise in "
        "loss (0.69 nats)",
    )
    protect: Sequence[str] = option((), "never edit this: a word or phrase, re:PATTERN, or field:NAME; may repeat")
    splitter: Any = None
    """A function from a string to the (start, end) of each word."""
    device: str | None = None
    min_fit: float | None = option(
        None, "the least fit of a word swap to its sentence, from 0 to 1 (faithful's is 0.34; others have none)"
    )
    max_edits: int | None = option(None, "the most characters that charmer edits (default: 5)")
    hide: str | None = option(
        None,
        "succeed only by hiding this label of a multi-label model, or an entity of this type; or any",
        metavar="NAME",
    )
    edit_scope: str | None = option(None, "the words of a tagged text to edit: all (the default), context or entities")
    entities: Any = option(None, "for entity-swap: tagged data to draw entities from", str, "FILE")

    def __post_init__(self) -> None:
        if self.hide is not None and self.target_class is not None:
            raise UsageError("--hide and --target-class are different goals. Give one.")
        if self.max_edits is not None and self.max_edits < 1:
            raise UsageError(f"--max-edits takes a count from 1, not {self.max_edits}.")
        cap = self.max_words_changed
        if cap is not None and not (cap >= 1 if isinstance(cap, int) else 0 < cap <= 1):
            raise UsageError(f"--max-words-changed takes a count from 1, or a fraction up to 1.0, not {cap}.")
        if self.min_similarity is not None and not -1 <= self.min_similarity <= 1:
            raise UsageError(f"--min-similarity is a cosine, from -1 to 1, not {self.min_similarity}.")
        if self.min_fit is not None and not 0 <= self.min_fit <= 1:
            raise UsageError(f"--min-fit is a score from 0 to 1, not {self.min_fit}.")
        if self.margin is not None and not self.margin > 0:
            raise UsageError(f"--margin must be above 0, not {self.margin}.")
        if isinstance(self.protect, str):
            object.__setattr__(self, "protect", (self.protect,))
