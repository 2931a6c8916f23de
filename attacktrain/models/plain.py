"""A plain `nn.Module`, which maps a tensor of ids to logits, as a `Network`."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_model
from torch import nn

from attacktrain.errors import NoGradients, UsageError
from attacktrain.models.batching import evaluating, pad
from attacktrain.models.huggingface import slots_of_tokens
from attacktrain.models.network import Batch, Network, logits_of
from attacktrain.models.tokens import TextEncoder, Tokens
from attacktrain.profile import spending
from attacktrain.text import Content, Text

__all__ = ["PlainNetwork"]

MODEL_FILE = "attacktrain_model.json"
MODEL_FORMAT = 1
WEIGHTS_FILE = "model.safetensors"


class PlainNetwork(Network):
    """`tokenizer` maps strings to padded ids, or is a Hugging Face tokenizer. Fields are joined by a space."""

    # Most plain modules have no mask, and no test on a few texts can show that one never feels its padding.
    feels_padding = True

    def __init__(
        self,
        module: nn.Module,
        tokenizer: Any,
        *,
        pad_id: int | None = None,
        embedding: nn.Module | None = None,
        max_length: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.module = module
        self.tokenizer = tokenizer
        self.name = name or type(module).__name__
        self.label_names = getattr(module, "label_names", None)
        self.task = getattr(module, "attacktrain_task", None)
        self._embedding = embedding
        self._encoder = None
        self.max_length = getattr(tokenizer, "max_length", None)
        if hasattr(tokenizer, "backend_tokenizer"):
            self.max_length = max_length or min(tokenizer.model_max_length, 100_000)
            self._encoder = TextEncoder(tokenizer, self.max_length)
            pad_id = tokenizer.pad_token_id if pad_id is None else pad_id
        elif max_length not in (None, self.max_length):
            raise UsageError(
                "A plain module's own tokenizer decides where texts are cut. Leave out the maximum length."
            )
        self.pad_id = pad_id or 0

    @property
    def embedding(self) -> nn.Module:
        if self._embedding is None:
            found = [part for part in self.module.modules() if isinstance(part, nn.Embedding)]
            if len(found) != 1:
                raise NoGradients(
                    f"Gradients need the word embedding layer, and {self.name} has {len(found)} of type nn.Embedding. "
                    "Name it with embedding=."
                )
            self._embedding = found[0]
        return self._embedding

    @cached_property
    def num_outputs(self) -> int:
        with evaluating(self.module):
            return self.logits(self.tokenize(["a short text to learn the size of the head from"] * 2)).shape[1]

    def _join(self, content: Content) -> str:
        return content if isinstance(content, str) else getattr(self.tokenizer, "field_separator", " ").join(content)

    def _padded_ids(self, strings: list[str]) -> Any:
        ids = self.tokenizer(strings)
        return ids["input_ids"] if hasattr(ids, "keys") else ids

    def _ids_alone(self, string: str) -> list[int]:
        row = self._padded_ids([string])[0]
        return row.tolist() if hasattr(row, "tolist") else list(row)

    def encode(self, contents: Sequence[Content]) -> list[Tokens]:
        if self._encoder:
            return self._encoder(contents)
        with spending("tokenizer"):
            return [Tokens(self._ids_alone(self._join(content)) or [self.pad_id]) for content in contents]

    def collate(self, rows: Sequence[Tokens]) -> Batch:
        return {"input_ids": pad([row.ids for row in rows], self.pad_id, self.device)}

    def tokenize(self, contents: Sequence[Content]) -> Batch:
        if self._encoder:
            return super().tokenize(contents)
        ids = self._padded_ids([self._join(content) for content in contents])
        if isinstance(ids, list):
            return self.collate([Tokens(list(row)) for row in ids])
        return {"input_ids": torch.as_tensor(ids).to(self.device)}

    def logits(self, batch: Batch) -> torch.Tensor:
        ids = batch["input_ids"]
        return logits_of(self.module(ids)).reshape(len(ids), -1)

    @cached_property
    def _frame(self) -> tuple[list[int], list[int]]:
        """The ids that the tokenizer puts before and after every text, padding aside."""
        empty, full = (self._unpadded(string) for string in ("", "the"))
        before = next((n for n, (a, b) in enumerate(zip(empty, full)) if a != b), len(empty))
        return (empty[:before], empty[before:]) if len(full) > len(empty) else ([], [])

    def _unpadded(self, string: str) -> list[int]:
        return [token for token in self._ids_alone(string) if token != self.pad_id]

    def _split_into_pieces(self, words: Sequence[str]) -> list[list[int]]:
        if self._encoder:
            return self._encoder.pieces(words)
        before, after = map(len, self._frame)
        with spending("tokenizer"):
            return [self._unpadded(word)[before : -after or None] if word.strip() else [] for word in words]

    def align(self, texts: Sequence[Text]) -> list[tuple[Tokens, list[int]]]:
        if self._encoder:
            rows = self._encoder.with_offsets([text.content for text in texts])
            return [(row, slots_of_tokens(text, places)) for text, (row, places) in zip(texts, rows)]
        return [(row, self._align_by_chunks(text, row.ids)) for text, row in zip(texts, self.encode(_contents(texts)))]

    def _align_by_chunks(self, text: Text, ids: list[int]) -> list[int]:
        """Tokenizes each space-separated chunk alone, and checks that the pieces add up to the whole."""
        chunks = _chunks(text, getattr(self.tokenizer, "field_separator", " "))
        expected: list[tuple[int, int]] = [(token, -1) for token in self._frame[0]]
        for (_, slots), pieces in zip(chunks, self.pieces([chunk for chunk, _ in chunks])):
            owners = [slots[0] if slots else -1] * len(pieces)
            cursor = 0
            for slot, own in zip(slots, self.pieces([text.words[slot] for slot in slots])):
                at = next((n for n in range(cursor, len(pieces)) if own and pieces[n : n + len(own)] == own), None)
                if at is not None:  # The word stands apart from the punctuation or the words beside it.
                    owners[cursor:] = [-1] * (at - cursor) + [slot] * len(own) + [-1] * (len(pieces) - at - len(own))
                    cursor = at + len(own)
            expected += zip(pieces, owners)
        real = [position for position, token in enumerate(ids) if token != self.pad_id]
        real = real[: len(real) - len(self._frame[1])]
        if [ids[position] for position in real] != [token for token, _ in expected[: len(real)]]:
            raise NoGradients(
                "Gradients cannot be matched to words: this tokenizer gives a text other ids than it gives its words "
                "one by one. Check pad_id=, or use a recipe or method that needs no gradients."
            )
        aligned = [-1] * len(ids)
        for position, (_, slot) in zip(real, expected):
            aligned[position] = slot
        return aligned

    def visible_slots(self, text: Text) -> Sequence[int]:
        if self._encoder:
            return sorted(set(self.align([text])[0][1]) - {-1})
        count, string = len(text.words), self._join(text.content)
        whole = self._ids_alone(string)
        if len(text.fields) > 1 or self._ids_alone(f"{string} {string}") != whole or not self._unpadded(string):
            return range(count)
        # The text was cut. Its shortest prefix with the same ids ends at the last word that the model sees.
        last = bisect_left(range(count), True, key=lambda slot: self._ids_alone(string[: text.spans[slot][1]]) == whole)
        return range(min(last + 1, count))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_model(self.module, str(folder / WEIGHTS_FILE))
        record = {"format_version": MODEL_FORMAT, "class": type(self.module).__name__, "label_names": self.label_names}
        record |= {"task": self.task}
        if hasattr(self.module, "architecture") and hasattr(self.tokenizer, "to_dict"):
            record |= {"architecture": self.module.architecture, "tokenizer": self.tokenizer.to_dict()}
        elif self._encoder:
            self.tokenizer.save_pretrained(folder)
        (folder / MODEL_FILE).write_text(json.dumps(record), encoding="utf-8")


def _contents(texts: Sequence[Text]) -> list[Content]:
    return [text.content for text in texts]


def _chunks(text: Text, separator: str) -> list[tuple[str, list[int]]]:
    """Each run of characters between spaces, and the slots that start in it."""
    chunks: list[tuple[str, list[int]]] = []
    for field, string in enumerate(text.fields):
        if field:
            chunks.append((separator.strip(), []))
        waiting = [slot for slot in reversed(text.slots_of(field)) if text.words[slot]]
        end = 0
        for chunk in string.split(" "):
            end += len(chunk) + 1
            slots = []
            while waiting and text.spans[waiting[-1]][0] < end:
                slots.append(waiting.pop())
            chunks.append((chunk, slots))
    return chunks
