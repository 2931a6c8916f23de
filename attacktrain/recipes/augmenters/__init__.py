"""Augmenters: variants of a text, made without a model to attack. This file imports nothing heavy."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attacktrain.recipes.augmenters.augmenter import Augmenter
    from attacktrain.recipes.augmenters.files import augment_file
    from attacktrain.recipes.augmenters.named import build_augmenter
    from attacktrain.recipes.augmenters.translation import BackTranslation

__all__ = ["AUGMENTERS", "Augmenter", "BackTranslation", "augment_file", "build_augmenter"]

AUGMENTERS = {
    "back-translation": "a translation into another language and back",
    "charswap": "typos: a character swapped, replaced, left out or added",
    "checklist": "other names, places and numbers, and contractions (Ribeiro et al. 2020)",
    "clare": "words replaced, inserted and merged by a masked language model (Li et al. 2020)",
    "disguise": "a random mix of the disguises below, as in training",
    "disguise-case": "upper, lower or mixed case",
    "disguise-decorated": "accented and barred letters, or stacked marks",
    "disguise-full-width": "full-width letters",
    "disguise-leet": "digits and signs for letters",
    "disguise-look-alikes": "letters of other scripts that look the same",
    "disguise-merged": "spaces left out between words",
    "disguise-padding": "harmless sentences or words before and after",
    "disguise-parted": "a space, mark or invisible character between letters",
    "disguise-dropped": "inner letters left out",
    "disguise-grouped": "letters in twos or threes",
    "disguise-masked": "a star or another sign in place of inner letters",
    "disguise-repeated": "letters written several times",
    "disguise-woven": "harmless words between the text's own",
    "disguise-split": "words broken by a space",
    "disguise-styled": "bold, script, circled and other styled letters",
    "disguise-typos": "a slip inside each longer word",
    "eda": "synonyms put in or added, and words exchanged or deleted (Wei and Zou 2019)",
    "embedding": "the nearest words in the word vectors given with --lexicon",
    "everyday": "how people write: swaps that fit, slips, informal spelling, case, punctuation and asides",
    "wordnet": "synonyms that keep the part of speech and the inflection",
}
_HOMES = {
    "Augmenter": "augmenter",
    "BackTranslation": "translation",
    "augment_file": "files",
    "build_augmenter": "named",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
