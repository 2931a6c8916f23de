"""How likely a left-to-right language model finds a continuation."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from attacktrain.errors import UsageError
from attacktrain.models.batching import Batcher, evaluating
from attacktrain.models.helpers.helper import VocabularyModel

__all__ = ["DEFAULT_LANGUAGE_MODEL", "LanguageModel", "load_language_model"]

DEFAULT_LANGUAGE_MODEL = "distilbert/distilgpt2"
_MOST_TOKENS = 128
# Most tokens here go through the head, and each then takes a float for every word of the vocabulary.
_MOST_TOKENS_PER_BATCH = 8192


class LanguageModel(VocabularyModel):
    """A runner from (context, continuation) to the log-probability of all the continuation's tokens."""

    category = "constraints"

    def __init__(self, name: str = DEFAULT_LANGUAGE_MODEL, device: str | None = None) -> None:
        super().__init__(name, "AutoModelForCausalLM", "language model", device)
        tokenizer = self.network.tokenizer
        self._start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        if self._start is None or tokenizer.mask_token_id is not None:
            raise UsageError(f"{name} does not read left to right. Give --language-model one such as distilgpt2.")
        self.most_scored = min(_MOST_TOKENS, self.network.max_length) // 2
        """Of a continuation's tokens; as many of its context's are read."""
        tokens = min(self.batcher.tokens, _MOST_TOKENS_PER_BATCH)
        self.batcher = Batcher(self.network.device, tokens=tokens, counted=False)

    def __call__(self, pairs: list[tuple[str, str]]) -> Any:
        distinct = {pair: i for i, pair in enumerate(dict.fromkeys(pairs))}
        half = self.most_scored
        contexts = [[self._start, *ids][-half:] for ids in self.ids([context for context, _ in distinct])]
        scored = [ids[:half] for ids in self.ids([rest for _, rest in distinct])]
        # The last token is predicted and never read, so the one-token words for one context share a row.
        readers: dict[tuple[int, ...], list[int]] = {}
        for i, (context, ids) in enumerate(zip(contexts, scored)):
            if ids:
                readers.setdefault((*context, *ids[:-1]), []).append(i)
        rows = list(readers)
        totals = np.zeros(len(distinct))

        def run(batch: list[int]) -> None:
            places: dict[tuple[int, int], int] = {}
            cells = [
                (i, places.setdefault((row, position), len(places)), token)
                for row, tokens in enumerate(rows[at] for at in batch)
                for i in readers[tokens]
                for position, token in enumerate(scored[i], len(contexts[i]) - 1)
            ]
            owners, at_places, wanted = map(list, zip(*cells))
            found = self.log_probabilities([rows[at] for at in batch], list(places))
            np.add.at(totals, owners, found[at_places, wanted].cpu().numpy())

        with evaluating(self.network.module):
            self.batcher.batches(list(map(len, rows)), run)
        return totals[[distinct[pair] for pair in pairs]]


@lru_cache(maxsize=2)
def load_language_model(name: str = DEFAULT_LANGUAGE_MODEL, device: str | None = None) -> LanguageModel:
    """One shared copy of each model, so that attacks which use the same one fill the same batches."""
    return LanguageModel(name, device)
