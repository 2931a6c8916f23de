"""`Network`: a torch module and its tokenizer, behind one interface for Hugging Face models and plain modules."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any, cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from attacktrain.errors import UsageError
from attacktrain.models.record import ModelRecord
from attacktrain.models.tokens.tokens import Tokens
from attacktrain.task_specs import CLASSIFICATION
from attacktrain.text import Content, Text

__all__ = ["Inputs", "Network"]

Inputs = dict[str, torch.Tensor]
_CACHED_WORDS = 200_000
_OUTPUT_NAMES = ("logits", "logit", "scores", "probs", "probabilities")


class Network(ABC):
    module: nn.Module
    tokenizer: Any
    name: str
    max_length: int | None
    pad_id: int
    padding_sensitive: bool
    """Whether a row's output depends on its batch's width. Such a model is asked in batches of equal length."""
    pads_left = False
    one_logit = False
    """Whether the head's one output is the log-odds of the second of two classes. `logits` then gives two columns."""
    classes_by_order = False
    """Whether `label_names` are only words for the classes, which the data may call otherwise."""
    tunes_thresholds = True
    """Whether training may set a multi-label model's thresholds."""
    undo_activation: Callable[[torch.Tensor], torch.Tensor] | None = None
    """For a head that gives probabilities: what makes logits of them."""

    def __init__(self, record: ModelRecord) -> None:
        self.record = record
        self._pieces: dict[str, list[int]] = {}
        self.notes: list[str] = []
        """What a reader of a figure should know of how the model was loaded."""

    @property
    def task(self) -> str | None:
        """The task that the model's head settles, if it does."""
        return self.record.task

    @task.setter
    def task(self, name: str | None) -> None:
        self.record.task = name

    @property
    def label_names(self) -> list[str] | None:
        return self.record.label_names

    @label_names.setter
    def label_names(self, names: list[str] | None) -> None:
        self.record.label_names = names

    @property
    def device(self) -> torch.device:
        first = next(chain(self.module.parameters(), self.module.buffers()), None)
        return torch.device("cpu") if first is None else first.device

    @property
    @abstractmethod
    def embedding(self) -> nn.Module:
        """The layer that the input's ids go through."""

    @property
    @abstractmethod
    def num_outputs(self) -> int: ...

    @abstractmethod
    def encode(self, contents: Sequence[Content]) -> list[Tokens]:
        """The ids that each text would have if it were alone."""

    @abstractmethod
    def collate(self, rows: Sequence[Tokens]) -> Inputs:
        """Rows padded to the longest, on the model's device. The ids are under "input_ids"."""

    def tokenize(self, contents: Sequence[Content]) -> Inputs:
        return self.collate(self.encode(contents))

    @abstractmethod
    def logits(self, batch: Inputs) -> torch.Tensor:
        """One row of outputs for each row of the batch; for a classifier, one column for each class."""

    def decisive_logits(self, contents: Sequence[Content]) -> np.ndarray:
        """Those that a threshold applies to."""
        return self.logits(self.tokenize(contents)).detach().float().cpu().numpy()

    def class_logits(self, outputs: torch.Tensor) -> torch.Tensor:
        """The head's outputs as `logits` gives them. Cross-entropy over (0, z) is binary cross-entropy on z."""
        outputs = self.undo_activation(outputs) if self.undo_activation else outputs
        return functional.pad(outputs, (1, 0)) if self.one_logit else outputs

    def read_output(self, output: Any) -> torch.Tensor:
        """The logits in what one call of the module returned, for a loss that compares two passes."""
        logits = logits_of(output)
        return self.class_logits(logits.reshape(len(logits), -1) if self.one_logit else logits)

    def read_as_binary(self) -> None:
        """Takes the head's one output for a class's logit from now on."""
        self.one_logit, self.task = True, CLASSIFICATION.name
        self.notes.append(
            f"{self.name} has one output, which is read as a classifier's: the second class wins above a probability "
            "of 0.5. If it predicts a score, pass --task regression."
        )

    @abstractmethod
    def count_truncated(self, contents: Sequence[Content]) -> int:
        """How many of these texts are too long for the model to read whole."""

    @abstractmethod
    def align(self, texts: Sequence[Text]) -> list[tuple[Tokens, list[int]]]:
        """Each text's tokens as it is spelt, and the word slot that each token belongs to (-1 for none)."""

    @abstractmethod
    def visible_slots(self, text: Text) -> Sequence[int]:
        """The slots that truncation leaves in."""

    @abstractmethod
    def _split_into_pieces(self, words: Sequence[str]) -> list[list[int]]: ...

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """The ids of each word on its own, without special tokens or padding."""
        if len(self._pieces) > _CACHED_WORDS:
            self._pieces.clear()
        if new := [word for word in dict.fromkeys(words) if word not in self._pieces]:
            self._pieces.update(zip(new, self._split_into_pieces(new)))
        return [self._pieces[word] for word in words]

    @contextmanager
    def unrepaired(self) -> Iterator[None]:
        """Inside, the weights get each text as it is spelt."""
        spelling, self.record.spelling = self.record.spelling, None
        try:
            yield
        finally:
            self.record.spelling = spelling

    @contextmanager
    def as_plainly_loaded(self) -> Iterator[None]:
        """Inside, it reads as transformers alone would have it: with no repair and no windows."""
        windows, self.record.windows = self.record.windows, None
        try:
            with self.unrepaired():
                yield
        finally:
            self.record.windows = windows

    def scoring(self) -> AbstractContextManager[int]:
        """Inside, the weights stay as they are and need no gradients, so batches may share work.

        It gives the number of tokens that this spares each row.
        """
        return nullcontext(0)

    def describe(self) -> dict[str, Any]:
        """The settings besides the weights that decide its answers."""
        return {}

    def check(self) -> None:  # noqa: B027
        """Raises `UsageError` if the model and its tokenizer do not belong together."""

    def attach_record(self) -> None:
        """Leaves the record on the model object, which then gives the same answers wherever it goes."""
        self.record.attach(self.module)


def weight_of(layer: nn.Module) -> torch.Tensor:
    """The matrix of an embedding or a linear layer, of whatever class."""
    return cast(torch.Tensor, layer.weight)


def checksum(weights: Iterable[torch.Tensor]) -> str:
    crc = 0
    for weight in weights:
        crc = zlib.crc32(weight.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"


def reruns_layers(module: nn.Module) -> bool:
    """Whether gradient checkpointing is on, under either of the names that transformers has had for it."""
    names = ("gradient_checkpointing", "activation_checkpointing")
    return any(vars(part).get(name) for part in module.modules() for name in names)


def to_device(values: object, device: torch.device) -> torch.Tensor:
    """As a tensor there. A plain copy to a GPU would wait for all the work that is queued on it."""
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")


def logits_of(output: Any) -> torch.Tensor:
    """The logits in whatever a forward pass returned."""
    if isinstance(output, torch.Tensor):
        return output
    if hasattr(output, "logits"):
        return output.logits
    if isinstance(output, Mapping):
        named = [output[name] for name in _OUTPUT_NAMES if name in output]
        parts = named[:1] or [part for part in output.values() if isinstance(part, torch.Tensor) and part.ndim]
        if len(parts) == 1:
            return parts[0]
    elif isinstance(output, tuple | list):  # A loss, where there is one, comes first and has no axes.
        parts = [part for part in output if isinstance(part, torch.Tensor) and part.ndim]
        if parts := [part for part in parts if part.is_floating_point()]:  # Not the predicted classes.
            return parts[0]
    raise UsageError(
        f"The model returns a {type(output).__name__} in which its scores cannot be told. Return them as a tensor, or "
        "in a dict under 'logits'."
    )
