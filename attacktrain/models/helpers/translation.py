"""Translations from a frozen sequence-to-sequence model."""

from __future__ import annotations

from functools import lru_cache

from attacktrain.errors import UsageError
from attacktrain.models.batching import Batcher, evaluating
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.store.loading import load_pretrained

__all__ = ["Translator", "load_translator"]


class Translator:
    """A runner from (text, count) to that many translations, best first. Beam search, so nothing is left to chance."""

    category = "transformation"

    def __init__(self, name: str, device: str | None = None) -> None:
        self.name = name
        self.network = HuggingFaceNetwork(*load_pretrained(name, "AutoModelForSeq2SeqLM", "translation model", device))
        if getattr(self.network.tokenizer, "src_lang", None):
            raise UsageError(f"{name} must be told its languages by code. Use a pair of one-way models, or a T5.")
        self.batcher = Batcher(self.network.device, counted=False)

    def prompt(self, source: str, target: str) -> str:
        """What goes before a text: an instruction for a T5, or the `>>fr<<` that a many-language opus-mt wants."""
        if self.network.config.model_type.endswith("t5"):
            return f"translate {source} to {target}: "
        return f"{target} " if target.startswith(">>") else ""

    def __call__(self, items: list[tuple[str, int]]) -> list[list[str]]:
        network, beams = self.network, max(count for _, count in items)
        rows = network.encode([text for text, _ in items])

        def run(batch: list[int]) -> list[list[str]]:
            inputs = network.collate([rows[i] for i in batch])
            settings = {"do_sample": False, "num_beams": beams, "num_return_sequences": beams}
            longest = min(2 * inputs["input_ids"].shape[1] + 16, network.max_length)
            ids = network.module.generate(**inputs, **settings, max_length=longest, no_repeat_ngram_size=6)
            texts = network.tokenizer.batch_decode(ids, skip_special_tokens=True)
            return [texts[row * beams :][: items[i][1]] for row, i in enumerate(batch)]

        with evaluating(network.module):
            return self.batcher.objects([len(row.ids) * beams for row in rows], run)


@lru_cache(maxsize=2)
def load_translator(name: str, device: str | None = None) -> Translator:
    return Translator(name, device)
