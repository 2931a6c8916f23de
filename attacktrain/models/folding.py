"""Character folding inside a Hugging Face tokenizer, so that whatever loads `tokenizer.json` applies it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from attacktrain.errors import UsageError
from attacktrain.text import folding

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

__all__ = ["fold_characters"]

_KEPT_SETTINGS = (
    "model_max_length model_input_names padding_side truncation_side clean_up_tokenization_spaces "
    "split_special_tokens chat_template"
)


def fold_characters(tokenizer: PreTrainedTokenizerBase) -> Any:
    """A tokenizer that undoes disguised spelling, and then does what this one does.

    Styled letters, look-alikes, invisible characters, stacked marks and parted letters are folded to plain ones.

    Args:
        tokenizer: A Hugging Face fast tokenizer. It is left as it is.

    Returns:
        A tokenizer with the same vocabulary, whose `save_pretrained` keeps the folding.

    Example:
        >>> from transformers import AutoTokenizer
        >>> tokenizer = fold_characters(AutoTokenizer.from_pretrained("google/bert_uncased_L-2_H-128_A-2"))
        >>> tokenizer.tokenize("Ｆｒｅｅ p.r.i.z.e")
        ['free', 'prize']
    """
    from tokenizers import normalizers
    from transformers import PreTrainedTokenizerFast

    if not can_fold(tokenizer):
        raise UsageError("Folding is saved in a Hugging Face fast tokenizer, and this model has none.")
    if folds(tokenizer):
        return tokenizer
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    original = backend.normalizer
    keep_accents = original is None or original.normalize_str("é").strip("▁ ") != "e"
    backend.normalizer = normalizers.Sequence([*_steps(keep_accents), *([] if original is None else [original])])
    # A model's own tokenizer class builds its normalizer anew on loading, and drops ours in silence.
    settings = {name: getattr(tokenizer, name) for name in _KEPT_SETTINGS.split()}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **tokenizer.special_tokens_map, **settings)


def _steps(keep_accents: bool) -> list[Any]:
    from tokenizers import Regex, normalizers

    return [normalizers.NFKC(), *(normalizers.Replace(Regex(old), new) for old, new in folding.rules(keep_accents))]


@cache
def folding_function() -> Callable[[str], str]:
    """Folding alone, for what reads a text before the tokenizer does. It keeps capitals and accents."""
    from tokenizers import normalizers

    return normalizers.Sequence(_steps(keep_accents=True)).normalize_str


def can_fold(tokenizer: PreTrainedTokenizerBase) -> bool:
    return getattr(tokenizer, "backend_tokenizer", None) is not None


def folds(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Whether the tokenizer has the folding in it."""
    normalizer = tokenizer.backend_tokenizer.normalizer if can_fold(tokenizer) else None
    return normalizer is not None and folding.MAYBE.encode() in normalizer.__getstate__()


def normalizer_of(tokenizer: PreTrainedTokenizerBase) -> Callable[[str], str]:
    """Two strings that this maps to the same are the same to the model."""
    normalizer = tokenizer.backend_tokenizer.normalizer if can_fold(tokenizer) else None
    return str if normalizer is None else normalizer.normalize_str
