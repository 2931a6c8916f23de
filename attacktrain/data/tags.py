"""The path by which `recipes/entity_swap.py` imports this."""

from attacktrain.tags import word_spans

__all__ = ["word_spans"]
