"""Spelling repair: undoes slips in English text before a model reads it. See docs/spelling.md."""

from attacktrain.text.spelling.repair import Correction, SpellingRepair, corrected, original_span

__all__ = ["Correction", "SpellingRepair", "corrected", "original_span"]
