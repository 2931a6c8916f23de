"""A Hugging Face model as a `Network`."""

from __future__ import annotations

import copy
import inspect
import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from attacktrain.errors import NoGradients, UsageError
from attacktrain.models.batching import Batcher, evaluating, pad
from attacktrain.models.folding import folds
from attacktrain.models.networks import reformer
from attacktrain.models.networks.activations import TRIAL, inverse_of_activation
from attacktrain.models.networks.network import Inputs, Network, logits_of
from attacktrain.models.prompt import BETWEEN_FIELDS
from attacktrain.models.record import ModelRecord
from attacktrain.models.tokens.tokens import TextEncoder, Tokens
from attacktrain.models.tokens.windows import WindowCutter, Windows, picked
from attacktrain.task_specs import CLASSIFICATION, MULTI_LABEL, TASKS, generative_task, spec_of
from attacktrain.text import Content, Text

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

__all__ = ["HuggingFaceNetwork"]

UNCUT = 10**9
"""The length limit of an encoder whose network cuts texts itself."""
_LENGTH_IF_UNSTATED = 512
_SIGMOID_HEAD = MULTI_LABEL.problem_type  # With one output, it is how transformers spells a binary classifier.


class HuggingFaceNetwork(Network):
    """`module` is a `PreTrainedModel`, or a peft model around one."""

    module: PreTrainedModel

    def __init__(
        self,
        module: object,
        tokenizer: PreTrainedTokenizerBase,
        max_length: int | None = None,
        name: str | None = None,
        record: ModelRecord | None = None,
    ) -> None:
        super().__init__(record or ModelRecord())
        self.module = module
        self.tokenizer = tokenizer = self.record.tokenizer(tokenizer)
        self.config = self.base.config
        self.name = name or self.config.name_or_path or type(self.base).__name__
        self.max_length: int = length_limit(
            self.base, tokenizer, self.record.max_length if max_length is None else max_length
        )
        self.record.folds, self.record.max_length = folds(tokenizer), self.max_length
        self.encoder = TextEncoder(tokenizer, self.max_length)
        pad_ids = (getattr(self.text_config, "pad_token_id", None), tokenizer.pad_token_id, tokenizer.eos_token_id, 0)
        self.pad_id = next(token for token in pad_ids if token is not None and token >= 0)
        # XLNet reads its last position. Every other head finds its token under right padding, decoders' too.
        self.pads_left = self.config.model_type == "xlnet"
        generates = self.base.can_generate()
        self.task = generative_task(self.config.is_encoder_decoder) if generates else task_of_head(self.config)
        self.one_logit = self.task == CLASSIFICATION.name and self.config.num_labels == 1
        takes = inspect.signature(self.base.forward).parameters
        self.takes_type_ids = "token_type_ids" in takes and "token_type_ids" in tokenizer.model_input_names
        self._options = {"use_cache": False} if "use_cache" in takes else {}
        self._configure()

    def _configure(self) -> None:
        """Where a subclass sets what differs for its kind of head."""

    @property
    def base(self) -> Any:
        """The transformers model, under any adapter wrapper."""
        return without_adapter(self.module)

    @property
    def text_config(self) -> Any:
        """A multimodal checkpoint keeps its language model's settings apart."""
        return getattr(self.config, "text_config", None) or self.config

    @property
    def label_names(self) -> list[str] | None:
        if self.one_logit:
            name = str(self.config.id2label[0])
            return self.record.label_names or (None if name in ("LABEL_0", "score") else [f"not {name}", name])
        names = names_in_maps(self.config.id2label, self.config.label2id or {})
        return names if names and len(names) == self.num_outputs else None

    @label_names.setter
    def label_names(self, names: list[str] | None) -> None:
        if self.one_logit:
            self.record.label_names = names
            return
        names = names or [f"LABEL_{index}" for index in range(self.num_outputs)]
        self.config.id2label = dict(enumerate(names))
        self.config.label2id = {name: index for index, name in enumerate(names)}

    @property
    def num_outputs(self) -> int:
        return 2 if self.one_logit else self.config.num_labels

    @property
    def embedding(self) -> nn.Module:
        # T5 and BART never call the module that `get_input_embeddings` returns; their encoders have their own.
        owner = self.base.get_encoder() if getattr(self.config, "is_encoder_decoder", False) else self.base
        return owner.get_input_embeddings()

    @cached_property
    def padding_sensitive(self) -> bool:  # type: ignore[override]
        rows = self.encode(["a short text", "a text that is a good deal longer than the one before it, on purpose"])
        with evaluating(self.module):
            alone, padded = self.logits(self.collate(rows[:1]))[0], self.logits(self.collate(rows))[0]
        tolerance = 1e-3 if alone.dtype == torch.float32 else 0.1
        padded = padded[: len(alone)]  # A tagger also has logits for the padding.
        return not torch.allclose(alone, padded, atol=tolerance, rtol=tolerance)

    def encode(self, contents: Sequence[Content]) -> list[Tokens]:
        return [row if row.ids else Tokens([self.pad_id]) for row in self.encoder(self.record.repaired(contents))]

    @cached_property
    def cutter(self) -> WindowCutter:
        return WindowCutter(self.encoder)

    def window_logits(self, rows: Sequence[Tokens]) -> np.ndarray:
        batcher = Batcher(self.device, equal_lengths=self.padding_sensitive, counted=False)
        with evaluating(self.module):
            return batcher.array(
                [len(row.ids) for row in rows], lambda at: self.logits(self.collate([rows[i] for i in at]))
            )

    def tokenize(self, contents: Sequence[Content]) -> Inputs:
        """With windows, each text's most harmful one."""
        if (windows := self.record.windows) is None:
            return super().tokenize(contents)
        rows, places = self.cutter.cut(windows, self.record.repaired(contents))
        if max(map(len, places)) == 1:
            return self.collate([rows[at] for (at,) in places])
        return self.collate([rows[at] for at in windows.highest(self.window_logits(rows), places)])

    def decisive_logits(self, contents: Sequence[Content]) -> np.ndarray:
        if (windows := self.record.windows) is None:
            return super().decisive_logits(contents)
        rows, places = self.cutter.cut(windows, self.record.repaired(contents))
        logits = self.window_logits(rows)
        return windows.lowered(logits[windows.highest(logits, places)], list(map(len, places)))

    def collate(self, rows: Sequence[Tokens]) -> Inputs:
        device, left = self.device, self.pads_left
        batch = {
            "input_ids": pad([row.ids for row in rows], self.pad_id, device, left),
            "attention_mask": pad([[1] * len(row.ids) for row in rows], 0, device, left),
        }
        if self.takes_type_ids:
            batch["token_type_ids"] = pad([row.type_ids or [0] * len(row.ids) for row in rows], 0, device, left)
        return batch

    def forward(self, batch: Inputs) -> Any:
        with self._knowing_pad_id():
            if self.config.model_type != "reformer":
                return self.module(**batch, **self._options)
            with reformer.ordinary_autograd(self.base.base_model):
                return self.module(**reformer.padded_to_chunks(batch, self.config, self.pad_id), **self._options)

    def logits(self, batch: Inputs) -> torch.Tensor:
        return self.class_logits(logits_of(self.forward(batch)))

    def count_truncated(self, contents: Sequence[Content]) -> int:
        return 0 if self.record.windows else count_longer(self.encoder, contents)

    @contextmanager
    def _knowing_pad_id(self) -> Iterator[None]:
        """A decoder's classification head refuses batches unless its config names the pad id."""
        settings = vars(self.text_config)
        stated = {name: settings[name] for name in ("pad_token_id",) if name in settings}
        settings["pad_token_id"] = self.pad_id
        try:
            yield
        finally:  # The config is the caller's.
            del settings["pad_token_id"]
            settings.update(stated)

    def align(self, texts: Sequence[Text]) -> list[tuple[Tokens, list[int]]]:
        if self.encoder.backend is None:
            raise NoGradients("Gradients need a tokenizer that reports offsets. Load the model's fast tokenizer.")
        return [(row, slots) if row.ids else (Tokens([self.pad_id]), [-1]) for row, slots in self._with_offsets(texts)]

    def _with_offsets(self, texts: Sequence[Text]) -> list[tuple[Tokens, list[int]]]:
        if self.record.windows:
            return [self._highest_window(text, self.record.windows) for text in texts]
        rows = self.encoder.with_offsets([text.content for text in texts])
        return [(row, slots_of_tokens(text, places)) for text, (row, places) in zip(texts, rows)]

    def _highest_window(self, text: Text, windows: Windows) -> tuple[Tokens, list[int]]:
        ((row, places),) = self.cutter.encoder.with_offsets([text.content])
        every, slots = self.cutter.places(windows, text.content, row), slots_of_tokens(text, places)
        rows = [Tokens(list(picked(row.ids, parts)), list(picked(row.type_ids or (), parts))) for parts in every]
        (best,) = windows.highest(self.window_logits(rows), [list(range(len(rows)))]) if len(rows) > 1 else [0]
        return rows[best], list(picked(slots, every[best]))

    def visible_slots(self, text: Text) -> Sequence[int]:
        everything = range(len(text.words))
        # No token is shorter than a byte.
        surely_fits = sum(len(field.encode(errors="surrogatepass")) for field in text.fields) + 8 < self.max_length
        if (
            surely_fits
            or self.record.windows
            or self.encoder.backend is None
            or len(self.encode([text.content])[0].ids) < self.max_length
        ):
            return everything
        return sorted(set(self.align([text])[0][1]) - {-1})

    def _split_into_pieces(self, words: Sequence[str]) -> list[list[int]]:
        return [ids if word else [] for word, ids in zip(words, self.encoder.pieces(words))]

    def check(self) -> None:
        from attacktrain.models.vocabulary import check_vocabulary

        check_vocabulary(self.module, self.tokenizer)
        has_own_forward = not type(self.base).forward.__module__.startswith("transformers.")
        if has_own_forward and not self.base.can_generate() and self.num_outputs > 1:
            batch = self.tokenize(TRIAL)
            self.undo_activation = inverse_of_activation(self.module, lambda: logits_of(self.forward(batch)))

    def read_as(self, record: ModelRecord) -> None:
        """Takes a record that reads texts otherwise, as one with folding does."""
        self.record, self.tokenizer = record, record.tokenizer(self.tokenizer)
        self.encoder = TextEncoder(self.tokenizer, self.encoder.max_length)
        self._pieces.clear()
        vars(self).pop("cutter", None)

    def attach_record(self) -> None:
        self.record.attach(self.config)
        self.text_config.pad_token_id = self.pad_id
        if self.one_logit or spec_of(self.task).has_label_sets:
            self.config.problem_type = _SIGMOID_HEAD

    def tokenizer_as_used(self) -> Any:
        """A copy that cuts and pads as `collate` does, so that a batched pipeline gives the scored answers."""
        tokenizer = copy.deepcopy(self.tokenizer)
        tokenizer.model_max_length = self.max_length
        generates = self.base.can_generate()
        if tokenizer.pad_token is None or (not generates and tokenizer.pad_token_id != self.pad_id):
            tokenizer.pad_token = tokenizer.convert_ids_to_tokens(self.pad_id)
        if not generates:
            tokenizer.padding_side = tokenizer.init_kwargs["padding_side"] = "left" if self.pads_left else "right"
        return tokenizer


def without_adapter(model: Any) -> Any:
    """The transformers model under peft's wrapper, if it has one."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def names_in_maps(id2label: Mapping[Any, Any], label2id: Mapping[Any, Any]) -> list[str] | None:
    """The outputs' names in order. Training scripts often fill one of the two maps, and leave LABEL_0 in the other."""
    for pairs in (id2label.items(), [(at, name) for name, at in label2id.items()]):
        named = {str(at): str(name) for at, name in pairs}
        names = [named[str(at)] for at in range(len(pairs)) if str(at) in named]
        if len(names) == len(pairs) and names != [f"LABEL_{at}" for at in range(len(names))]:
            return names
    return None


def count_longer(encoder: TextEncoder, contents: Sequence[Content]) -> int:
    """How many texts `encoder` cuts. One that just fills its limit is not among them."""
    limit = encoder.max_length
    full = [content for content, row in zip(contents, encoder(contents)) if len(row.ids) >= limit]
    return sum(len(row.ids) > limit for row in TextEncoder(encoder.tokenizer, limit + 1)(full)) if full else 0


def place_in_joined(text: Text, position: int) -> tuple[int, int] | None:
    """The (field, character position) of a position in the text's joined fields."""
    for field, string in enumerate(text.fields):
        if 0 <= position < len(string):
            return field, position
        position -= len(string) + len(BETWEEN_FIELDS)
    return None


def slots_of_tokens(text: Text, places: Sequence[tuple[int, int] | None]) -> list[int]:
    """The slot under each (field, character position), or -1."""
    spans = text.spans
    starts = [start for start, _ in spans]
    slots = []
    for place in places:
        slot = -1
        if place is not None:
            within = text.slots_of(place[0])
            slot = bisect_right(starts, place[1], within.start, within.stop) - 1
            if slot < within.start or place[1] >= spans[slot][1]:
                slot = -1
        slots.append(slot)
    return slots


def length_limit(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, asked: int | None) -> int:
    positions = getattr(getattr(model.config, "text_config", None) or model.config, "max_position_embeddings", None)
    table: Any = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if positions and getattr(table, "padding_idx", None) is not None:
        positions -= table.padding_idx + 1  # RoBERTa's positions start after its pad id.
    if positions and getattr(model.config, "axial_pos_embds", False):
        positions = min(positions, math.prod(model.config.axial_pos_shape))
    positions = positions if positions and positions > 0 else None
    if asked is None:
        limits = [limit for limit in (positions, tokenizer.model_max_length) if limit and limit < 10**7]
        return min(limits, default=_LENGTH_IF_UNSTATED)
    if asked < 4 or (positions and asked > positions):
        raise UsageError(f"--model-max-length must be from 4 to the model's limit ({positions}), not {asked}.")
    return asked


def task_of_head(config: PreTrainedConfig) -> str | None:
    """What a sequence classification head is for. None for one output that may be a score or a class's logit."""
    problem = getattr(config, "problem_type", None)
    if problem == _SIGMOID_HEAD and config.num_labels == 1:
        return CLASSIFICATION.name
    stated = (spec.name for spec in TASKS.values() if problem and spec.problem_type == problem)
    return next(stated, CLASSIFICATION.name if config.num_labels > 1 else None)
