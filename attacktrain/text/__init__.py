"""Texts and word lists. Nothing here imports torch."""

from attacktrain.text.candidates import Candidates
from attacktrain.text.text import Content, Text
from attacktrain.text.words import Splitter, match_case, split_all_words, split_words

__all__ = ["Candidates", "Content", "Splitter", "Text", "match_case", "split_all_words", "split_words"]
