"""What the masked and the left-to-right language model share: a vocabulary head that runs only where it is read."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import torch

from attacktrain.errors import UsageError
from attacktrain.models.batching import Batcher, pad
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.precision import HALF_TYPES, autocast
from attacktrain.models.store.loading import load_pretrained
from attacktrain.models.victims.victims import automatic_precision

__all__ = ["VocabularyModel"]


class VocabularyModel:
    """A frozen model whose body runs in 16 bits where that pays. `name` says so, since results cite it."""

    def __init__(self, name: str, auto_class: str, role: str, device: str | None) -> None:
        self.network = network = HuggingFaceNetwork(*load_pretrained(name, auto_class, role, device))
        self.batcher = Batcher(network.device, counted=False)
        if network.encoder.backend is None:
            raise UsageError(f"The {role} {name!r} has no fast tokenizer. Name a model that has a tokenizer.json.")
        self.tokenizer = copy.deepcopy(network.encoder.backend)
        self.tokenizer.no_truncation()
        self.tokenizer.encode_special_tokens = True  # A "[MASK]" in the user's text is only text.
        self._places: Any = None
        head = network.module.get_output_embeddings()
        self._project, head.forward = head.forward, self._project_places
        self.precision = automatic_precision(network)
        self.name = name if self.precision == "fp32" else f"{name} ({self.precision})"
        if self.precision != "fp32":  # Converted once: autocast would convert frozen weights anew for each batch.
            for part in network.module.modules():
                if type(part).__name__ in ("Linear", "Conv1D") and part is not head:
                    part.to(HALF_TYPES[self.precision])

    def _project_places(self, hidden: torch.Tensor) -> torch.Tensor:
        # GPT-2's logits lie near -100, where bf16 has steps of 0.5.
        with torch.autocast(hidden.device.type, enabled=False):
            return self._project(hidden[self._places].float())

    def ids(self, strings: Sequence[str]) -> list[list[int]]:
        return [row.ids for row in self.tokenizer.encode_batch_fast(list(strings), add_special_tokens=False)]

    def log_probabilities(self, rows: Sequence[Sequence[int]], places: Sequence[tuple[int, int]]) -> torch.Tensor:
        """The distribution over the vocabulary at each (row, position), on the device."""
        network, device = self.network, self.network.device
        self._places = tuple(torch.tensor(places, device=device).T)
        batch = {
            "input_ids": pad(rows, network.pad_id, device),
            "attention_mask": pad([[1] * len(row) for row in rows], 0, device),
        }
        with torch.no_grad(), autocast(device, self.precision):
            logits = network.logits(batch)
        if logits.ndim == 3:  # A few models multiply by the head's weights without calling it.
            logits = logits[self._places]
        return logits.float().log_softmax(1)
