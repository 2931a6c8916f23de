"""The words that a masked language model would put in a gap."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import regex
import torch

from attacktrain.errors import UsageError
from attacktrain.models.batching import evaluating
from attacktrain.models.helpers.helper import VocabularyModel

__all__ = ["Gap", "MaskedLM", "load_masked_lm"]

_MOST_TOKENS = 128
# One group for each script without spaces. Nothing else would keep a Thai word out of a Chinese sentence.
_UNSPACED = regex.compile(r"([\p{Han}\p{Hiragana}\p{Katakana}ー]+)|(\p{Thai}+)|(\p{Lao}+)|(\p{Khmer}+)|(\p{Myanmar}+)")
_SPACED = regex.compile(r" (?:[aiAI]|\p{L}[\p{L}\p{M}]+)")


def _script(match: regex.Match[str] | None) -> int:
    """The number of a script without spaces, or 0 for any other."""
    return (match and match.lastindex) or 0


class Gap(NamedTuple):
    left: str
    word: str
    """What stands in the gap, or beside it. Its script decides which tokens count as whole words."""
    right: str
    limit: int
    min_probability: float = 0.0
    masked: bool = True
    """If False the model sees the word, provided that it is one token."""


class MaskedLM(VocabularyModel):
    """A runner from `Gap` to the likeliest whole words, best first."""

    category = "transformation"

    def __init__(self, name: str, device: str | None = None) -> None:
        super().__init__(name, "AutoModelForMaskedLM", "masked language model", device)
        self._mask = self.network.tokenizer.mask_token_id
        if self._mask is None:
            raise UsageError(f"{name} has no mask token. Give --masked-lm a model such as bert-base-uncased.")
        framed = self.tokenizer.encode("a")
        inner = [i for i, special in enumerate(framed.special_tokens_mask) if not special]
        self._opening, self._closing = framed.ids[: inner[0]], framed.ids[inner[-1] + 1 :]
        # Tokenizers mark the start of a word in different ways, but each decodes it with a space before it.
        anchor, size = framed.ids[inner[-1]], self.network.config.vocab_size
        skipped = len(self.tokenizer.decode([anchor]))
        spelt = [string[skipped:] for string in self.tokenizer.decode_batch([[anchor, i] for i in range(size)])]
        self._words = [string.strip() for string in spelt]
        scripts = torch.tensor([_script(_UNSPACED.fullmatch(word)) for word in self._words])
        barred = scripts != torch.arange(1 + _UNSPACED.groups)[:, None]
        barred[0] |= torch.tensor([not _SPACED.fullmatch(string) for string in spelt])
        self._barred = barred.to(self.network.device)

    def _row(self, gap: Gap, left: list[int], word: list[int], right: list[int]) -> tuple[tuple[int, ...], int]:
        room = min(_MOST_TOKENS, self.network.max_length) - len(self._opening) - len(self._closing) - 1
        left = left[max(0, len(left) - max(room // 2, room - len(right))) :]
        middle = word[0] if len(word) == 1 and not gap.masked else self._mask
        row = (*self._opening, *left, middle, *right[: room - len(left)], *self._closing)
        return row, len(self._opening) + len(left)

    def __call__(self, gaps: list[Gap]) -> list[tuple[str, ...]]:
        lefts = self.ids([gap.left.rstrip(" ") for gap in gaps])
        words = self.ids([f" {gap.word}" if gap.left.endswith(" ") else gap.word for gap in gaps])
        rights = self.ids([gap.right for gap in gaps])
        # Gaps that give the same row, as a text's unmasked words do, share one pass.
        readers: dict[tuple[int, ...], list[tuple[int, int]]] = {}
        for index, (row, position) in enumerate(map(self._row, gaps, lefts, words, rights)):
            readers.setdefault(row, []).append((index, position))
        rows = list(readers)
        limit = min(max(gap.limit for gap in gaps), len(self._words))
        fills: list[tuple[str, ...]] = [()] * len(gaps)

        def run(batch: list[int]) -> None:
            asked = [(row, index, position) for row, i in enumerate(batch) for index, position in readers[rows[i]]]
            found = self.log_probabilities([rows[i] for i in batch], [(row, position) for row, _, position in asked])
            scripts = [_script(_UNSPACED.match(gaps[index].word)) for _, index, _ in asked]
            scores, ids = found.masked_fill_(self._barred[scripts], -math.inf).topk(limit)
            for (_, index, _), chances, tokens in zip(asked, scores.exp().tolist(), ids.tolist()):
                gap = gaps[index]
                likely = (self._words[token] for token, chance in zip(tokens, chances) if chance > gap.min_probability)
                fills[index] = tuple(likely)[: gap.limit]

        with evaluating(self.network.module):
            self.batcher.batches(list(map(len, rows)), run)
        return fills


@lru_cache(maxsize=3)
def load_masked_lm(name: str, device: str | None = None) -> MaskedLM:
    """One shared copy of each model, so that attacks which use the same one fill the same batches."""
    return MaskedLM(name, device)
