"""`textattack.shared`: `AttackedText` over `Text`, word vectors, and the device."""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch

from attacktrain.attacks.constraints.words import tags_of
from attacktrain.errors import UsageError
from attacktrain.text import Content, Text, split_words
from attacktrain.text.lexicon import _VectorLexicon
from attacktrain.text.text import Kind
from attacktrain.training.randomness import seed_globals as set_seed

__all__ = ["AttackedText", "WordEmbedding", "device", "logger", "set_seed"]

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
logger = logging.getLogger("attacktrain")


class AttackedText:
    """A view of the `Text` in `slotted`. Its indices count the words as they stand, where slots never move."""

    SPLIT_TOKEN = "<SPLIT>"

    def __init__(self, text_input: str | Mapping[str, str] | Text, attack_attrs: dict[str, Any] | None = None) -> None:
        if isinstance(text_input, Mapping):
            fields = tuple(text_input.values())
            text_input = Text(fields[0] if len(fields) == 1 else fields, list(text_input))
        self.slotted = text_input if isinstance(text_input, Text) else Text(text_input)
        self._given_attrs = attack_attrs or {}

    @cached_property
    def _places(self) -> list[tuple[int, int, int]]:
        """Each word's slot, and its span within what that slot holds."""
        changed = set(self.slotted.changed)
        return [
            (slot, *span)
            for slot, held in enumerate(self.slotted.words)
            for span in (split_words(held) if slot in changed else [(0, len(held))])
        ]

    def slots_at(self, indices: Iterable[int]) -> set[int]:
        return {self._places[index][0] for index in indices if index < self.num_words}

    def convert_from_original_idxs(self, idxs: Iterable[int]) -> list[int]:
        slots = set(idxs)
        return [index for index, (slot, _, _) in enumerate(self._places) if slot in slots]

    def on_top_of(self, parent: Text) -> Text:
        """This text as one step from `parent`, however it was made."""
        text = self.slotted
        if text.previous is parent:
            return text
        rebuilt = parent.edit(enumerate(text.words), text.kind) if len(text.words) == len(parent.words) else None
        if rebuilt is None or rebuilt.content != text.content:
            raise UsageError(
                "A new AttackedText cannot stand for an edit of the old one. Make it with the old one's "
                "replace_word_at_index, delete_word_at_index or insert_text_after_word_index."
            )
        return rebuilt

    @cached_property
    def attack_attrs(self) -> dict[str, Any]:
        text = self.slotted
        first_word = {slot: index for index, (slot, _, _) in reversed(list(enumerate(self._places)))}
        attrs: dict[str, Any] = {
            "modified_indices": set(self.convert_from_original_idxs(text.changed)),
            "original_index_map": np.array([first_word.get(slot, -1) for slot in range(len(text.words))]),
        }
        if text.previous is not None:
            attrs["newly_modified_indices"] = set(self.convert_from_original_idxs(slot for slot, _ in text.edits))
            attrs["previous_attacked_text"] = AttackedText(text.previous)
        return attrs | self._given_attrs

    @cached_property
    def words(self) -> list[str]:
        return [self.slotted.words[slot][start:end] for slot, start, end in self._places]

    @property
    def num_words(self) -> int:
        return len(self._places)

    @property
    def text(self) -> str:
        return "\n".join(self.slotted.fields)

    @property
    def tokenizer_input(self) -> Content:
        return self.slotted.content

    @property
    def column_labels(self) -> list[str]:
        return list(self.slotted.names)

    @property
    def _text_input(self) -> OrderedDict[str, str]:
        return OrderedDict(zip(self.slotted.names, self.slotted.fields))

    @property
    def words_per_input(self) -> list[list[str]]:
        fields = [self.slotted.field_of(slot) for slot, _, _ in self._places]
        return [[w for w, field in zip(self.words, fields) if field == i] for i in range(len(self.slotted.names))]

    @property
    def newly_swapped_words(self) -> list[str]:
        return [self.words[index] for index in sorted(self.attack_attrs["newly_modified_indices"])]

    def _edited(self, new_words: Mapping[int, str], kind: Kind) -> AttackedText:
        held: dict[int, str] = {}
        for (slot, start, end), new in sorted(((self._places[i], new) for i, new in new_words.items()), reverse=True):
            old = held.get(slot, self.slotted.words[slot])
            held[slot] = old[:start] + new + old[end:] if new else " ".join((old[:start] + old[end:]).split())
        return AttackedText(self.slotted.edit(sorted(held.items()), kind))

    def replace_words_at_indices(self, indices: Iterable[int], new_words: Iterable[str]) -> AttackedText:
        changes = dict(zip(indices, new_words, strict=True))
        return self._edited(changes, "swap" if any(changes.values()) else "delete")

    def replace_word_at_index(self, index: int, new_word: str) -> AttackedText:
        return self.replace_words_at_indices([index], [new_word])

    def generate_new_attacked_text(self, new_words: Iterable[str]) -> AttackedText:
        return self.replace_words_at_indices(range(self.num_words), new_words)

    def delete_word_at_index(self, index: int) -> AttackedText:
        return self.replace_word_at_index(index, "")

    def insert_text_after_word_index(self, index: int, text: str) -> AttackedText:
        return self._edited({index: f"{self.words[index]} {text}"}, "insert")

    def insert_text_before_word_index(self, index: int, text: str) -> AttackedText:
        return self._edited({index: f"{text} {self.words[index]}"}, "insert")

    def all_words_diff(self, other: AttackedText) -> set[int]:
        return {index for index, (ours, theirs) in enumerate(zip(self.words, other.words)) if ours != theirs}

    def first_word_diff_index(self, other: AttackedText) -> int | None:
        return min(self.all_words_diff(other), default=None)

    def words_diff_ratio(self, other: AttackedText) -> float:
        return len(self.all_words_diff(other)) / self.num_words

    def text_window_around_index(self, index: int, window_size: int) -> str:
        return self.slotted.window(self._places[index][0], window_size)

    def pos_of_word_index(self, index: int) -> str:
        return tags_of(Text(self.tokenizer_input))[index]

    def printable_text(self) -> str:
        named = [f"{name.capitalize()}: {field}" for name, field in self._text_input.items()]
        return self.text if len(named) == 1 else "\n".join(named)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AttackedText) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f'<AttackedText "{self.text}">'


class WordEmbedding(_VectorLexicon):
    """A lexicon from a matrix. Neighbours come from `nn_matrix`, else by Euclidean distance."""

    def __init__(self, embedding_matrix: Any, word2index: Any, index2word: Any, nn_matrix: Any = None) -> None:
        self._matrix = np.asarray(embedding_matrix, dtype=np.float32)
        super().__init__("custom vectors", {word: self._matrix[index] for word, index in word2index.items()})
        self._row_of, self._word_at, self._nn_matrix = word2index, index2word, nn_matrix

    def _find_nearest(self, index: int, limit: int) -> tuple[str, ...]:
        row = self._row_of[self._words[index]]
        if self._nn_matrix is None:
            nearest = np.argsort(np.linalg.norm(self._matrix - self._matrix[row], axis=1), kind="stable")
        else:
            nearest = self._nn_matrix[row]
        return tuple(self._word_at[int(other)] for other in nearest[: limit + 1] if other != row)[:limit]

    @staticmethod
    def counterfitted_GLOVE_embedding() -> None:
        raise UsageError("The counter-fitted vectors are not shipped. Give the path of their text file as embedding=.")
