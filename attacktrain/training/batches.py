"""Batches of (texts, targets, is_adversarial): making the default ones, and cutting and joining any."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch.utils.data import DataLoader, Dataset

from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.models.networks.network import Network
from attacktrain.tasks import Task
from attacktrain.text import Content

_STEPS_SORTED_TOGETHER = 32


class EncodedTexts(Sequence[Content]):
    """Texts that bring their own token ids."""

    inputs: dict[str, torch.Tensor]
    edited: torch.Tensor
    """Which of them differ from their clean rows."""

    def inputs_for(self, network: Network) -> dict[str, torch.Tensor]:
        return self.inputs


class Texts(list[Content]):
    """A list of texts that remembers its token ids, since a step may run one batch several times.

    It also carries its rows' numbers, since hooks unpack a `Batch` into three.
    """

    rows: np.ndarray | None = None
    """Each text's position among the training rows; None where a user's loader made or changed the texts."""
    places: np.ndarray | None = None
    """Each text's position among all those of its optimizer step."""
    _of_rows: list[Content] | None = None
    _encoded: tuple[Network, list[Content], dict[str, torch.Tensor]] | None = None

    @classmethod
    def of_rows(cls, texts: Sequence[Content], rows: np.ndarray | None) -> Texts:
        made = cls(texts)
        made.rows, made._of_rows = rows, list(texts)
        return made

    def take(self, positions: list[int]) -> Texts:
        taken = Texts(self[at] for at in positions)
        taken.rows, taken.places = (None if ids is None else ids[positions] for ids in (self.rows, self.places))
        return taken

    def inputs_for(self, network: Network) -> dict[str, torch.Tensor]:
        if self._encoded is None or self._encoded[0] is not network or self._encoded[1] != self:
            self._encoded = network, list(self), network.tokenize(self)
        return self._encoded[2]


class AdversarialTexts(Texts):
    edited: torch.Tensor


class Batch(NamedTuple):
    """What `training_step` gets. Each text is a string, or a tuple of strings."""

    texts: Sequence[Content]
    targets: Any
    is_adversarial: torch.Tensor

    @classmethod
    def of(cls, loaded: Sequence[Any]) -> Batch:
        """From what a data loader gave. A loader of clean rows may leave the flags out."""
        texts, targets, *flags = loaded
        if not isinstance(texts, Texts | EncodedTexts):
            texts = Texts(text if isinstance(text, str) else tuple(text) for text in texts)
        marks = torch.as_tensor(flags[0]).bool().cpu() if flags else torch.zeros(len(texts), dtype=torch.bool)
        return cls(texts, targets, marks)

    @property
    def labels(self) -> list[Any]:
        return as_list(self.targets)

    @property
    def rows(self) -> np.ndarray | None:
        """Each row's position among the training rows, where that is known."""
        return getattr(self.texts, "rows", None)

    @property
    def places(self) -> list[int]:
        """Each row's position in its optimizer step, whichever batch and process it fell to."""
        assert isinstance(self.texts, Texts) and self.texts.places is not None
        return self.texts.places.tolist()

    @property
    def counted(self) -> torch.Tensor | None:
        """For a batch from `as_adversarial`: the rows that were really edited."""
        return getattr(self.texts, "edited", None)

    def take(self, positions: Sequence[int]) -> Batch:
        """The rows at these positions."""
        at = list(positions)
        targets = self.targets[at] if hasattr(self.targets, "shape") else [self.targets[i] for i in at]
        texts = self.texts if isinstance(self.texts, Texts) else Texts(self.texts)
        return Batch(texts.take(at), targets, self.is_adversarial[at])

    def as_adversarial(self, texts: Sequence[Content]) -> Batch:
        """These rows' targets with an adversarial text for each."""
        if not isinstance(texts, EncodedTexts):
            if isinstance(texts, str) or len(texts) != len(self.texts):
                raise UsageError(f"An adversary must return one text for each of the batch's {len(self.texts)} rows.")
            texts = AdversarialTexts(text if isinstance(text, str) else tuple(text) for text in texts)
            texts.edited = torch.tensor([old != new for old, new in zip(self.texts, texts)])
        return Batch(texts, self.targets, torch.ones_like(self.is_adversarial))

    def with_adversarial(self, texts: Sequence[Content]) -> Batch:
        """These rows, followed by each adversarial text that differs from its row."""
        edited = [i for i, (text, new) in enumerate(zip(self.texts, texts, strict=True)) if text != new]
        both = self.take([*range(len(self.texts)), *edited])
        both.is_adversarial[len(self.texts) :] = True
        return both._replace(texts=Texts([*self.texts, *(texts[i] for i in edited)]))

    def rendered(self) -> Batch:
        """With a real list of strings, for a user's hook."""
        if not isinstance(self.texts, EncodedTexts):
            return self
        texts = AdversarialTexts(self.texts)
        texts.edited = self.texts.edited
        return self._replace(texts=texts)


def batches_of_a_step(loaded: Iterable[Sequence[Any]]) -> list[Batch]:
    batches, start = [], 0
    for batch in map(Batch.of, loaded):
        # A loader that wraps ours may have changed the texts in place, and may yield one batch twice.
        is_unchanged = isinstance(batch.texts, Texts) and batch.texts._of_rows == batch.texts
        texts = Texts.of_rows(batch.texts, batch.rows if is_unchanged else None)
        texts.places = np.arange(start, start := start + len(texts))
        batches.append(batch._replace(texts=texts))
    return batches


def as_list(values: Any) -> list[Any]:
    return values.tolist() if hasattr(values, "tolist") else list(values)


class AdversarialRows(Sequence[tuple[Content, Any]]):
    """A round's rows, as (text, label). One that the attack has not broken is its clean row."""

    def __init__(self, clean: Examples, texts: pa.ChunkedArray | None = None) -> None:
        self.clean = clean
        self.texts = pa.chunked_array([], pa.list_(pa.large_string())) if texts is None else texts
        """Each attacked row's fields, or null where the attack failed. It grows as the round goes on."""

    def extend(self, found: Sequence[Content | None]) -> None:
        fields = [[text] if isinstance(text, str) else text for text in found]
        self.texts = pa.chunked_array([*self.texts.chunks, pa.array(fields, self.texts.type)])

    @property
    def found(self) -> np.ndarray:
        return np.pad(self.texts.is_valid().to_numpy(), (0, len(self) - len(self.texts))).astype(bool)

    def lengths(self) -> np.ndarray:
        return text_lengths(self.clean)

    def __len__(self) -> int:
        return len(self.clean)

    def __getitem__(self, position: int) -> tuple[Content, Any]:  # type: ignore[override]
        text, label = self.clean[position]
        position %= len(self)
        fields = self.texts[position].as_py() if position < len(self.texts) else None
        return (text if fields is None else fields[0] if isinstance(text, str) else tuple(fields)), label


def text_lengths(rows: Sequence[Any]) -> np.ndarray:
    if isinstance(rows, Examples):
        return np.sum([pc.binary_length(array).fill_null(0).to_numpy()[rows.row_ids] for array in rows.text_arrays], 0)
    if hasattr(rows, "lengths"):
        return rows.lengths()
    return np.array([len(text if isinstance(text, str) else "".join(text)) for text, _ in rows], dtype=np.int64)


def token_counts(network: Network, rows: Examples) -> np.ndarray:
    chunks = ([text for text, _ in rows[start : start + 1024]] for start in range(0, len(rows), 1024))
    return np.fromiter((len(row.ids) for chunk in chunks for row in network.encode(chunk)), np.int32, len(rows))


class _Rows:
    """The clean rows and then the adversarial ones, as (text, label, is_adversarial, position)."""

    def __init__(self, clean: Sequence[Any], adversarial: Sequence[Any]) -> None:
        self.clean, self.adversarial = clean, adversarial
        self.found = getattr(adversarial, "found", None)

    def __len__(self) -> int:
        return len(self.clean) + len(self.adversarial)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        position = int(index) - len(self.clean)
        if position < 0:
            return (*self.clean[int(index)], False, index)
        return (*self.adversarial[position], self.found is None or bool(self.found[position]), index)


def training_loader(
    task: Task,
    clean: Sequence[Any],
    adversarial: Sequence[Any],
    batch_size: int,
    step_size: int,
    tokens: np.ndarray | None = None,
    is_train: bool = False,
) -> DataLoader:
    """Shuffled by torch's global stream, with rows of like length in one optimizer step.

    Given each row's `tokens`, that leaves next to no padding. Otherwise lengths are counted in characters.
    `is_train` says that `clean` is the run's training set, so that batches may carry their rows' positions.
    """
    lengths = np.concatenate([text_lengths(clean), text_lengths(adversarial)]) if tokens is None else tokens
    order = torch.randperm(len(lengths)).numpy()
    whole = len(order) - len(order) % step_size
    pools = np.arange(whole) // (step_size * _STEPS_SORTED_TOGETHER)
    steps = order[np.lexsort((lengths[order[:whole]], pools))].reshape(-1, step_size)
    order[:whole] = steps[torch.randperm(len(steps)).numpy()].ravel()

    def collate(rows: list[tuple[Content, Any, bool, int]]) -> Batch:
        texts, labels, flags, positions = zip(*rows)
        known = np.array(positions) if is_train and max(positions) < len(clean) else None
        return Batch(Texts.of_rows(texts, known), task.targets(labels), torch.tensor(flags))

    return DataLoader(cast(Dataset, _Rows(clean, adversarial)), batch_size, sampler=order, collate_fn=collate)


def evaluation_loader(task: Task, rows: Sequence[Any], batch_size: int) -> DataLoader:
    def collate(batch: list[tuple[Content, Any]]) -> tuple[list[Content], Any]:
        texts, labels = zip(*batch)
        return list(texts), task.targets(labels)

    return DataLoader(cast(Dataset, rows), batch_size, collate_fn=collate)
