"""A token classifier as a network. A word's tag is that of its first token."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from attacktrain.errors import UsageError
from attacktrain.models.batching import Batcher, evaluating
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.networks.network import Inputs
from attacktrain.models.precision import autocast
from attacktrain.models.tokens.tokens import Tokens
from attacktrain.profile import spending
from attacktrain.tags import OUTSIDE, Entity, entities_of, split_tag, tag_words, word_spans
from attacktrain.task_specs import TAGGING
from attacktrain.text import Content

__all__ = ["TaggerNetwork", "WordTags"]

IGNORED = -100
_SPACES = ("▁", "Ġ")
# By whether a word is its entity's first, and its last: the prefixes to use, best first.
_PREFIXES = {(True, True): "SBEI", (True, False): "BIES", (False, True): "EIBS", (False, False): "IBES"}
WORD_NUMBERS = "word_numbers"
"""In a batch's inputs: each token's word, from 1. Splicing carries it along, and the model never gets it."""


class WordTags(NamedTuple):
    """A tagger's answer. A word that has no token, or is cut off, is surely O."""

    words: list[str]
    log_probabilities: np.ndarray
    """Words × tags."""
    entities: list[Entity]

    def tagged(self) -> list[list[str]]:
        return tag_words(self.words, self.entities)


class TaggerNetwork(HuggingFaceNetwork):
    """`logits` has a row for each token."""

    def _configure(self) -> None:
        super()._configure()
        self.task, self.one_logit, self.pads_left = TAGGING.name, False, False
        if self.encoder.backend is None:
            raise UsageError(f"Tagging needs a tokenizer that reports offsets. Load the fast one of {self.name}.")

    def forward(self, batch: Inputs) -> Any:
        return super().forward({name: values for name, values in batch.items() if name != WORD_NUMBERS})

    def with_words(self, texts: Sequence[Content]) -> list[tuple[Tokens, list[int]]]:
        """Each text's tokens, and the number of each token's word: from 1, and 0 for a special token."""
        return [(tokens, numbers) for tokens, numbers, _ in self._read(texts)]

    def _read(self, texts: Sequence[Content]) -> list[tuple[Tokens, list[int], dict[int, int]]]:
        """`with_words`, and for each word that folding joins to others, as in "O s l o", the last of them. From 0."""
        if not all(isinstance(text, str) for text in texts):
            raise UsageError("A tagger reads one text at a time, not a pair.")
        rows = []
        with spending("tokenizer"):
            texts = self.record.repaired(texts)
            for text, row in zip(texts, self.encoder.backend.encode_batch(list(texts))):
                spans = word_spans(str(text))
                starts, ends = [start for start, _ in spans], [end for _, end in spans]
                numbers, joined_to, before, pieces = list[int](), dict[int, int](), None, row.tokens
                for field, word, (start, end) in zip(row.sequence_ids, row.word_ids, row.offsets):
                    # A token that is only a space goes with the word after it.
                    first = bisect_right(ends, start if self.record.folds else max(start, end - 1))
                    # A later piece of a joined word starts at a word of the text, but after no space of its own.
                    continues = self.record.folds and word is not None and word == before
                    if continues and numbers[-1] and not pieces[len(numbers)].startswith(_SPACES):
                        first = numbers[-1] - 1
                    is_in_word = field is not None and first < len(ends)
                    numbers.append(first + 1 if is_in_word else 0)
                    if numbers[-1] and (last := bisect_right(starts, end - 1) - 1) > first:
                        joined_to[first] = last
                    before = word
                rows.append((Tokens(row.ids or [self.pad_id], row.type_ids), numbers or [0], joined_to))
        return rows

    def tag_ids(self, entities: Sequence[Entity], num_words: int) -> list[int]:
        """Each word's output, in the scheme of the model's own tags: IO, IOB2, IOBES or BILOU."""
        known = {split_tag(name): index for index, name in enumerate(self.label_names or ())}
        ids = [known[OUTSIDE, ""]] * num_words
        for start, end, kind in entities:
            for at in range(start, end):
                wanted = _PREFIXES[at == start, at == end - 1]
                ids[at] = next(known[prefix, kind] for prefix in wanted if (prefix, kind) in known)
        return ids

    def word_tags(self, texts: Sequence[Content], batcher: Batcher, precision: str = "fp32") -> list[WordTags]:
        rows, names = self._read(texts), self.label_names or []
        certain = np.where(np.array(names) == OUTSIDE, 0.0, -np.inf).astype(np.float32)

        def run(positions: list[int]) -> list[WordTags]:
            with autocast(self.device, precision):
                logits = self.logits(self.collate([rows[at][0] for at in positions]))
            answers = []
            for at, values in zip(positions, logits.float().log_softmax(-1).cpu().numpy()):
                words = str(texts[at]).split()
                numbers, firsts = np.unique(rows[at][1], return_index=True)
                by_word = np.tile(certain, (len(words), 1))
                by_word[numbers[numbers > 0] - 1] = values[firsts[numbers > 0]]
                answers.append(_decoded(words, by_word, names, rows[at][2]))
            return answers

        with evaluating(self.module):
            return batcher.objects([len(row.ids) for row, *_ in rows], run)


def _decoded(words: list[str], by_word: np.ndarray, names: Sequence[str], joined_to: dict[int, int]) -> WordTags:
    """Words that the model read as one have one tag, and lie in an entity together."""
    for first, last in joined_to.items():
        by_word[first + 1 : last + 1] = by_word[first]
    joined = {at for first, last in joined_to.items() for at in range(first + 1, last + 1)}
    read = [*(at for at in range(len(words)) if at not in joined), len(words)]
    found = entities_of([names[tag] for tag in by_word[read[:-1]].argmax(1).tolist()])
    return WordTags(words, by_word, [Entity(read[start], read[end], kind) for start, end, kind in found])


def first_tokens(numbers: torch.Tensor) -> torch.Tensor:
    """Where a word begins, in a batch's word numbers."""
    return (numbers > 0) & (numbers != numbers.roll(1, 1).index_fill(1, numbers.new_zeros(1), 0))
