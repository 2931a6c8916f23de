"""Changing a model's vocabulary together with its tokenizer, and checking that the two belong together."""

from attacktrain.models.vocabulary.checking import check_vocabulary
from attacktrain.models.vocabulary.replacing import replace_vocabulary
from attacktrain.models.vocabulary.trimming import trim_vocabulary

__all__ = ["check_vocabulary", "replace_vocabulary", "trim_vocabulary"]
