"""Sentence vectors from a frozen encoder, for similarity constraints and validity figures."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from attacktrain.engine import Runner
from attacktrain.models.batching import Batcher
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.packed import PackedEncoder
from attacktrain.models.precision import half_precision
from attacktrain.models.store.loading import load_pretrained
from attacktrain.models.tokens.tokens import Tokens
from attacktrain.models.victims.runners import PackedRunner, ScoreRunner

__all__ = ["DEFAULT_ENCODER", "SentenceEncoder", "load_sentence_encoder"]

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class Cosines:
    """A runner from pairs of strings to the cosine of their vectors."""

    category = "constraints"
    patient = True

    def __init__(self, pooled: Runner) -> None:
        self._pooled = pooled

    def __call__(self, pairs: list[tuple[str, str]]) -> Any:
        # Nothing is kept between calls: a remembered vector would carry the rounding of the batch that it came from,
        # and a resumed run would then differ from an unbroken one.
        positions = {string: i for i, string in enumerate(dict.fromkeys(string for pair in pairs for string in pair))}
        vectors = self.vectors(list(positions))
        left, right = np.array([(positions[a], positions[b]) for a, b in pairs]).T
        return np.einsum("ij,ij->i", vectors[left], vectors[right])

    def vectors(self, strings: list[str]) -> np.ndarray:
        """One unit vector for each string."""
        pooled = np.asarray(self._pooled(strings))
        return pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)


class SentenceEncoder(Cosines):
    """Mean-pooled vectors and their cosines, at the encoder's own precision."""

    rough_error = 0.01

    def __init__(self, name: str = DEFAULT_ENCODER, device: str | None = None) -> None:
        self.name = name
        self.network = HuggingFaceNetwork(*load_pretrained(name, "AutoModel", "sentence encoder", device))
        plain = ScoreRunner(self.network, self._summed, Batcher(self.network.device, counted=False))
        packed = PackedEncoder.of(self.network)
        super().__init__(PackedRunner(packed, "fp32", plain) if packed else plain)
        self.rough: Cosines | None = None
        """Cheaper cosines, where there are any. Ask again for one that is within `rough_error` of what matters."""
        # Not int8: its cosines stray so far that measuring the close ones again costs what it saved.
        half = half_precision(self.network.device)
        if packed and packed.reduced_precision_pays and half != "fp32" and packed.supports(half):
            self.rough = Cosines(PackedRunner(packed, half, plain))

    def _summed(self, rows: Sequence[Tokens]) -> torch.Tensor:
        batch = self.network.collate(rows)
        return (self.network.forward(batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)


@lru_cache(maxsize=4)
def load_sentence_encoder(name: str = DEFAULT_ENCODER, device: str | None = None) -> SentenceEncoder:
    """One shared copy of each encoder, so that attacks which use the same one fill the same batches."""
    return SentenceEncoder(name, device)
