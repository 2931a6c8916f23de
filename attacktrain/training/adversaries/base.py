"""`Adversary`, and the `Supervisor` through which it reports to its run."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import LabelGuard
from attacktrain.attacks.transformations.everyday import Everyday
from attacktrain.reporting.results import AttackResult
from attacktrain.text import Content
from attacktrain.training.args import count_of
from attacktrain.training.batches import Batch
from attacktrain.training.job import Job
from attacktrain.training.metrics import StepMetrics


class Supervisor(NamedTuple):
    """Lets slow work between steps be timed, logged, checkpointed and interrupted."""

    attacking: Callable[[], AbstractContextManager[Any]] = nullcontext
    """Times the work inside, and lets a signal abandon it. It must change nothing that a checkpoint holds."""
    record: Callable[[list[AttackResult], int], None] = lambda results, trained_on: None
    pause: Callable[[], None] = lambda: None
    """A point at which the run may save a checkpoint, or stop."""


def text_hashes(texts: Sequence[Content] | Iterator[Content]) -> np.ndarray:
    digests = (hashlib.blake2b(ascii(text).encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


class Adversary:
    """A source of adversarial rows. Subclass it, override `perturb`, and pass it as `Trainer(..., adversary=...)`.

    Python's, NumPy's and torch's random streams are seeded anew at each step, so drawing from them resumes exactly.
    """

    name = "custom"
    each_step = True
    """Whether `perturb` is called. If not, the rows come from `begin_epoch`."""
    needs_gradients = False
    """Whether `perturb` calls `gradient`, which the training pass then provides at no cost."""
    gradient_layer: nn.Module | None = None
    """Where that gradient is taken, if not at the word embeddings."""
    rows_to_learn_from = 0
    """A run whose epochs are not given gets more of them, until its adversarial ones hold this many rows."""
    lookahead = 0
    job: Job

    def setup(self, job: Job) -> None:
        """Called once, before training. Raise `UsageError` here for a model or rows that will not do.

        Args:
            job: The run's `network`, `task`, `args` and `train` rows.
        """
        self.job = job

    def prepare(self, supervisor: Supervisor) -> None:
        """Called before the first step, and when a run is resumed, for long work that needs no trained weights.

        Args:
            supervisor: For work that is long enough to be logged and interrupted.
        """

    def begin_epoch(self, epoch: int, supervisor: Supervisor) -> Sequence[tuple[Content, Any]] | None:
        """Called at the start of each adversarial epoch, and again when one is resumed.

        Args:
            epoch: Its number, from 1.
            supervisor: For work that is long enough to be logged and interrupted.

        Returns:
            Rows of (text, label) to add to the epoch, as many as `added_rows` has; or None.
        """
        return None

    def added_rows(self) -> Sequence[tuple[Content, Any]] | None:
        """Clean stand-ins for the rows that `begin_epoch` adds, from which the steps are counted beforehand."""
        return None

    def begin_step(self, step: int, upcoming: list[list[Batch]]) -> None:
        """Called before each step, with its whole batches and those of the next `lookahead` steps."""

    def perturb(self, batch: Batch, gradient: Callable[[], torch.Tensor]) -> Sequence[Content]:
        """Makes an adversarial text for each row. A row that is left alone is returned as it is.

        Args:
            batch: This process's `texts` and `targets`.
            gradient: Gives the gradient of the batch's loss at the embedding layer's output.
        """
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint must hold: tensors, arrays and plain values, nested in any way."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes back what `state_dict` gave."""

    def provenance(self) -> list[dict[str, Any]]:
        """What the model's record says that it was trained against."""
        return [{"recipe": self.name}]

    def describe(self) -> dict[str, Any]:
        """Entries for the run's summary."""
        return {"train_search": self.name, "attack_every": 1}

    def note(self, batch: Batch, edited: Batch, metrics: StepMetrics) -> None:
        """Counts and logs what `perturb` gave."""
        assert edited.counted is not None
        metrics.values.append(("filled_share", edited.counted.sum(), len(batch.texts)))
        rows = zip(self.source_rows(batch), batch.texts, edited.texts, batch.labels)
        results = [AttackResult(index, "unverified", self.name, old, new, label) for index, old, new, label in rows]
        metrics.rows.append(lambda: results)

    @cached_property
    def _hashes(self) -> np.ndarray:
        return text_hashes(text for text, _ in self.job.train)

    @cached_property
    def _first_copies(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self._hashes, return_index=True)

    @cached_property
    def _keys(self) -> np.ndarray:
        """A row's hash; for a later copy of a text, mixed with its position."""
        keys = self._hashes ^ (np.arange(len(self._hashes), dtype=np.uint64) << np.uint64(32))
        hashes, first = self._first_copies
        keys[first] = hashes
        return keys

    def positions(self, batch: Batch) -> np.ndarray:
        """Each row's position in the training set. A user's loader gives none, so look the text up; -1 if absent."""
        if batch.rows is not None:
            return batch.rows
        hashes, (known, first) = text_hashes(batch.texts), self._first_copies
        at = np.searchsorted(known, hashes).clip(max=len(known) - 1)
        return np.where(known[at] == hashes, first[at], -1)

    def keys(self, batch: Batch) -> np.ndarray:
        """A number for each row to draw its random choices from, which its batch does not change."""
        return text_hashes(batch.texts) if batch.rows is None else self._keys[batch.rows]

    def source_rows(self, batch: Batch) -> list[int]:
        positions = self.positions(batch)
        return np.where(positions < 0, -1, self.job.train.row_ids[positions]).tolist()


def training_attacks(job: Job) -> list[Attack]:
    def for_training(attack: Attack) -> Attack:
        attack = replace(attack, constraints=[part for part in attack.constraints if part.binds_training])
        # Everyday edits keep every negation, and the guard would refuse "dont" for "don't".
        guarded = job.args.label_guard and not isinstance(attack.transformation, Everyday)
        return attack.with_constraints(LabelGuard()) if guarded else attack

    return list(map(for_training, job.attacks))


def rows_attacked(job: Job) -> int:
    """How many training rows are attacked in each epoch."""
    return min(len(job.train), count_of(job.args.num_train_adv_examples, len(job.train)))
