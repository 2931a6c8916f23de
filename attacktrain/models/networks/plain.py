"""A plain `nn.Module`, which maps a tensor of ids to logits, as a `Network`."""

from __future__ import annotations

import inspect
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import nn

from attacktrain.errors import NoGradients, UsageError
from attacktrain.models.batching import evaluating, pad
from attacktrain.models.networks.activations import TRIAL, inverse_of_activation
from attacktrain.models.networks.huggingface import count_longer, length_limit, names_in_maps, slots_of_tokens
from attacktrain.models.networks.network import Inputs, Network, logits_of
from attacktrain.models.record import ModelRecord
from attacktrain.models.tokens.tokens import TextEncoder, Tokens
from attacktrain.profile import spending
from attacktrain.task_specs import CLASSIFICATION
from attacktrain.text import Content, Text

__all__ = ["PlainNetwork"]


class PlainNetwork(Network):
    """`tokenizer` maps strings to padded ids, or is a Hugging Face tokenizer. Fields are joined by a space.

    The module gets the ids, and an `attention_mask`, `token_type_ids` or `lengths` if its `forward` names them.
    """

    # Most plain modules have no mask, and no test on a few texts can show that one never feels its padding.
    padding_sensitive = True

    def __init__(
        self,
        module: nn.Module,
        tokenizer: Any,
        *,
        pad_id: int | None = None,
        embedding: nn.Module | None = None,
        max_length: int | None = None,
        name: str | None = None,
        record: ModelRecord | None = None,
    ) -> None:
        super().__init__(record or ModelRecord.carried_by(module))
        self.module = module
        self.tokenizer = tokenizer
        self.name = name or type(module).__name__
        self.label_names = getattr(module, "label_names", None) or self.label_names or _names_on(module)
        self._embedding = embedding
        self._encoder: TextEncoder | None = None
        self.max_length = getattr(tokenizer, "max_length", None)
        if hasattr(tokenizer, "pad_token_id") and hasattr(tokenizer, "save_pretrained"):
            max_length = max_length or self.record.max_length
            if (inner := self._inner_model()) is not None:
                self.max_length = length_limit(inner, tokenizer, max_length)
            else:
                self.max_length = max_length or min(tokenizer.model_max_length, 100_000)
            self.record.max_length = self.max_length
            self._encoder = TextEncoder(tokenizer, self.max_length)
            pad_id = tokenizer.pad_token_id if pad_id is None else pad_id
        elif max_length not in (None, self.max_length):
            raise UsageError(
                "A plain module's own tokenizer decides where texts are cut. Leave out the maximum length."
            )
        self.pad_id = pad_id or 0
        self._has_offsets = self._encoder is not None and self._encoder.backend is not None
        self._inputs, self._ids_by_name = _inputs_of(module)
        if self.task == CLASSIFICATION.name and not hasattr(module, "architecture") and self.num_outputs == 1:
            self.read_as_binary()

    def _inner_model(self) -> Any:
        """The Hugging Face model that a module with a head of its own is built on."""
        parts = (part for part in self.module.modules() if hasattr(part, "config") and hasattr(part, "base_model"))
        return next((part for part in parts if hasattr(part, "get_input_embeddings")), None)

    @property
    def embedding(self) -> nn.Module:
        if self._embedding is None:
            found = [part for part in self.module.modules() if isinstance(part, nn.Embedding)]
            if len(found) > 1 and (inner := self._inner_model()) is not None:
                found = [inner.get_input_embeddings()]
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
            return self.logits(self.tokenize(TRIAL[:1] * 2)).shape[1]

    def check(self) -> None:
        if not hasattr(self.module, "architecture") and self.num_outputs > 1:  # One output may be a score.
            self._find_activation()

    def _find_activation(self) -> None:
        self.undo_activation = inverse_of_activation(self.module, lambda: self._outputs(self.tokenize(TRIAL)))

    def read_as_binary(self) -> None:
        self._find_activation()
        vars(self).pop("num_outputs", None)
        super().read_as_binary()

    def _join(self, content: Content) -> str:
        return content if isinstance(content, str) else getattr(self.tokenizer, "field_separator", " ").join(content)

    def _padded_ids(self, strings: list[str]) -> Any:
        ids = self.tokenizer(strings)
        return ids["input_ids"] if hasattr(ids, "keys") else ids

    def _ids_alone(self, string: str) -> list[int]:
        if self._encoder:
            return self._encoder([string])[0].ids
        row = self._padded_ids([string])[0]
        return row.tolist() if hasattr(row, "tolist") else list(row)

    def encode(self, contents: Sequence[Content]) -> list[Tokens]:
        contents = self.record.repaired(contents)
        if self._encoder:
            return self._encoder(contents)
        with spending("tokenizer"):
            return [Tokens(self._ids_alone(self._join(content)) or [self.pad_id]) for content in contents]

    def collate(self, rows: Sequence[Tokens]) -> Inputs:
        batch = {"input_ids": pad([row.ids for row in rows], self.pad_id, self.device)}
        if self._encoder and self._inputs:
            batch["attention_mask"] = pad([[1] * len(row.ids) for row in rows], 0, self.device)
            batch["token_type_ids"] = pad([row.type_ids or [0] * len(row.ids) for row in rows], 0, self.device)
        return batch

    def tokenize(self, contents: Sequence[Content]) -> Inputs:
        if self._encoder:
            return super().tokenize(contents)
        ids = self._padded_ids([self._join(content) for content in self.record.repaired(contents)])
        if isinstance(ids, list):
            return self.collate([Tokens(list(row)) for row in ids])
        return {"input_ids": torch.as_tensor(ids).to(self.device)}

    def _outputs(self, batch: Inputs) -> torch.Tensor:
        ids = batch["input_ids"]
        more = {}
        if self._inputs:
            mask = batch["attention_mask"] if "attention_mask" in batch else (ids != self.pad_id).long()
            types = batch["token_type_ids"] if "token_type_ids" in batch else torch.zeros_like(ids)
            more = {"attention_mask": mask, "token_type_ids": types}
            if "lengths" in self._inputs:
                more["lengths"] = mask.sum(1).clamp(min=1).cpu()  # Where pack_padded_sequence wants them.
            more = {name: more[name] for name in self._inputs}
        with batch_norm_for(self.module, len(ids)):
            outputs = logits_of(self.module(input_ids=ids, **more) if self._ids_by_name else self.module(ids, **more))
        if sum(size > 1 for size in outputs.shape[1:]) > 1:
            raise UsageError(
                f"{self.name} returns the shape {tuple(outputs.shape)}, as for a label at each token. "
                "Return one row of logits for each text."
            )
        return outputs.reshape(len(ids), -1)

    def logits(self, batch: Inputs) -> torch.Tensor:
        return self.class_logits(self._outputs(batch))

    def count_truncated(self, contents: Sequence[Content]) -> int:
        if self._encoder:
            return count_longer(self._encoder, contents)

        def is_cut(string: str) -> bool:
            """Neither more words nor one fewer change its ids."""
            shorter, ids = string.rstrip().rpartition(" ")[0], self._unpadded(string)
            return bool(shorter and ids) and self._unpadded(shorter) == ids == self._unpadded(f"{string} {string}")

        return sum(is_cut(self._join(content)) for content in contents)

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
        if self._encoder and self._has_offsets:
            rows = self._encoder.with_offsets([text.content for text in texts])
            return [(row, slots_of_tokens(text, places)) for text, (row, places) in zip(texts, rows)]
        encoded = self.encode([text.content for text in texts])
        return [(row, self._align_by_chunks(text, row.ids)) for text, row in zip(texts, encoded)]

    def _align_by_chunks(self, text: Text, ids: list[int]) -> list[int]:
        """Tokenizes each space-separated chunk alone, and checks that the pieces add up to the whole."""
        chunks = _chunks(text, getattr(self.tokenizer, "field_separator", " "))
        expected: list[tuple[int, int]] = [(token, -1) for token in self._frame[0]]
        for (_, slots), pieces in zip(chunks, self.pieces([chunk for chunk, _ in chunks])):
            owners = [slots[0] if slots else -1] * len(pieces)
            cursor = 0
            for slot, alone in zip(slots, self.pieces([text.words[slot] for slot in slots])):
                at = next(
                    (n for n in range(cursor, len(pieces)) if alone and pieces[n : n + len(alone)] == alone), None
                )
                if at is not None:  # The word stands apart from the punctuation or the words beside it.
                    owners[cursor:] = (
                        [-1] * (at - cursor) + [slot] * len(alone) + [-1] * (len(pieces) - at - len(alone))
                    )
                    cursor = at + len(alone)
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
        if self._has_offsets:
            return sorted(set(self.align([text])[0][1]) - {-1})
        count, string = len(text.words), self._join(text.content)
        whole = self._ids_alone(string)
        if len(text.fields) > 1 or self._ids_alone(f"{string} {string}") != whole or not self._unpadded(string):
            return range(count)
        # The text was cut. Its shortest prefix with the same ids ends at the last word that the model sees.
        last = bisect_left(range(count), True, key=lambda slot: self._ids_alone(string[: text.spans[slot][1]]) == whole)
        return range(min(last + 1, count))


@contextmanager
def batch_norm_for(module: nn.Module, rows: int) -> Iterator[None]:
    """Batch norm can take no statistics from one row, which a last batch, or a process's share of it, may be."""
    parts = module.modules() if rows == 1 else ()
    norms = [part for part in parts if isinstance(part, nn.modules.batchnorm._BatchNorm) and part.training]
    for norm in norms:
        norm.eval()
    try:
        yield
    finally:
        for norm in norms:
            norm.train()


def _names_on(module: nn.Module) -> list[str] | None:
    """Class names that a module keeps as transformers does."""
    by_id, by_name = (getattr(module, name, None) for name in ("id2label", "label2id"))
    return names_in_maps(by_id if isinstance(by_id, dict) else {}, by_name if isinstance(by_name, dict) else {})


def _inputs_of(module: nn.Module) -> tuple[list[str], bool]:
    """What `forward` takes beside the ids, and whether the ids too must be passed by name."""
    try:
        parameters = list(inspect.signature(module.forward).parameters.values())
    except (TypeError, ValueError):  # A scripted module.
        return [], False
    if [p.kind for p in parameters] == [inspect.Parameter.VAR_KEYWORD]:
        return ["attention_mask"], True
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    by_name = any(p.name == "input_ids" and (p is not parameters[0] or p.kind is p.KEYWORD_ONLY) for p in named)
    rest = [p for p in named if (p.name != "input_ids" if by_name else p is not parameters[0])]
    required = {p.name for p in rest if p.default is p.empty}
    given = [p.name for p in rest if p.name in ("attention_mask", "token_type_ids") or p.name in required & {"lengths"}]
    if unknown := sorted(required.difference(given)):
        raise UsageError(
            f"The forward pass of {type(module).__name__} needs {', '.join(unknown)}, and beside the ids it gets "
            "only attention_mask (1 at real tokens), token_type_ids and lengths. Use those names, or give a default."
        )
    return given, by_name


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
