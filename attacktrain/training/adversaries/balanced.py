"""How a filter is hardened by default: the task's loss on the worst of a few disguises, of both classes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch

from attacktrain.attacks.transformations.disguises import also_in_numbers
from attacktrain.decisions import Classes, log_odds
from attacktrain.filters.threshold import sides
from attacktrain.seeds import derive_seed
from attacktrain.text import Content
from attacktrain.training.adversaries.base import rows_attacked
from attacktrain.training.adversaries.search import SearchAdversary
from attacktrain.training.batches import Batch
from attacktrain.training.job import Job
from attacktrain.training.methods.base import Method, Step

_DISGUISES_FOR_A_ROW = 1.0
_TRIES = 2
_LEAST_HARMFUL_SHARE = 0.4
"""Much more than the data's own share would teach that odd spelling is harmful."""


class BalancedAdversary(SearchAdversary):
    """Draws the rows to disguise from the whole training set, since a batch may hold no harmful one."""

    def __init__(self, positive: Classes) -> None:
        super().__init__("random", window=1)
        self.positive = positive
        self._labels: dict[int, int] = {}

    def setup(self, job: Job) -> None:
        super().setup(job)
        # A filter that can always count on the digits learns little of the words around them.
        for run in self.runs:
            run.attack = also_in_numbers(run.attack)
        self._harmful, self._harmless = sides(job.train, self.positive)

    def begin_step(self, step: int, upcoming: list[list[Batch]]) -> None:
        """Each disguise takes the place of one of the step's rows, so that it falls to that row's batch and process."""
        windows = self.job.network.record.windows
        if windows:  # The last scoring set it, which a resumed run has not made.
            self.job.network.record.windows = replace(windows, most=0.0)
        job, places = self.job, list(chain(*(batch.texts for batch in upcoming[0])))
        rng = np.random.default_rng(derive_seed(job.args.random_seed, "step", step))
        count = math.ceil(_DISGUISES_FOR_A_ROW * len(places) * rows_attacked(job) / len(job.train))
        share = max(_LEAST_HARMFUL_SHARE, len(self._harmful) / len(job.train))
        harmful = math.floor(share * count + rng.random())
        # A harmful row is disguised several times. Each harmless try is another row, which finds the hard ones.
        drawn = [
            self._harmful.select(np.repeat(rng.integers(len(self._harmful), size=harmful), _TRIES)),
            self._harmless.select(rng.integers(len(self._harmless), size=(count - harmful) * _TRIES)),
        ]
        results = self._attack([(i, *row) for i, row in enumerate(chain(*drawn))], ("step", step))
        for result, index in zip(results, chain(*(rows.row_ids.tolist() for rows in drawn))):
            result.index = index
        with job.profile.recording():
            odds = (
                log_odds(np.asarray(self.runs[0].victim.scores([r.perturbed for r in results])), self.positive)
                if results
                else np.zeros(0)
            )
        wrongness = np.where(np.arange(count)[:, None] < harmful, -1, 1) * odds.reshape(count, _TRIES)
        results = [results[row * _TRIES + worst] for row, worst in enumerate(wrongness.argmax(1).tolist())]
        self._now, self._labels = places, {}
        for at, text, result in zip(rng.permutation(len(places)).tolist(), self._record(results), results):
            if text is not None:
                self._now[at], self._labels[at] = text, result.label

    def rows_of(self, step: Step) -> tuple[list[Content], list[int]]:
        """The disguised texts that fall to a batch, and their labels."""
        edited = step.adversarial_batch()
        pairs = zip(step.batch.places, edited.texts) if edited else ()
        rows = [(text, self._labels[place]) for place, text in pairs if place in self._labels]
        return [text for text, _ in rows], [label for _, label in rows]


class Balanced(Method):
    """The clean loss, plus `alpha` times the loss on a `BalancedAdversary`'s rows."""

    name = "balanced"
    search = "random"

    def __init__(self, adversary: BalancedAdversary) -> None:
        self._adversary = adversary

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        texts, labels = self._adversary.rows_of(step) if step.adversarial else ([], [])
        clean, groups = step.loss(step.batch), _by_length(texts)
        yield clean if groups else step.last(clean)
        rows = Batch.of((texts, step.task.targets(labels), [True] * len(texts)))
        for group in groups:
            loss = step.loss(rows.take(group)) * len(group) / (_DISGUISES_FOR_A_ROW * len(step.batch.texts))
            yield step.last(loss) if group is groups[-1] else loss


def _by_length(texts: Sequence[Content]) -> list[list[int]]:
    """The short and the long, cut where that pads least. A disguise can make a text many times as long."""
    lengths = [len("".join(text)) for text in texts]
    order = sorted(range(len(texts)), key=lengths.__getitem__)
    savings = [(count + 1) * (lengths[order[-1]] - lengths[at]) for count, at in enumerate(order)]
    cut = 1 + savings.index(max(savings)) if order else 0
    return [group for group in (order[:cut], order[cut:]) if group]
