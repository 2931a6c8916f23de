"""A model that comes trained: telling it from one that does not, its default settings, and its original record."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

import numpy as np

from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.measures.answers import Answerer
from attacktrain.models.networks.network import Network, checksum
from attacktrain.tasks import Task
from attacktrain.training.args import TrainingArgs
from attacktrain.training.optimizer import default_learning_rate

MAX_CHANGED = 0.03
"""The default, where no row has a label."""
_EPOCHS, _SHARE_OF_THE_RATE = 2, 0.5
_ROWS_ASKED, _SHUFFLES, _LEAST_SKILL = 200, 50, 0.25


def knows_the_task(network: Network, task: Task, rows: Examples) -> bool:
    """Whether it is a quarter of the way from chance to perfect, which a new head or one for other data is not."""
    texts, labels = map(list, zip(*rows.sample(_ROWS_ASKED)))
    answers = Answerer(task.victim(network, "fp32"), network.record).answers(texts)
    if None in answers:
        return False
    rng = np.random.default_rng(0)
    shuffled = ([labels[at] for at in rng.permutation(len(labels))] for _ in range(_SHUFFLES))
    real, *by_chance = (task.quality(task.metrics(answers, targets)) for targets in (labels, *shuffled))
    chance = float(np.mean(by_chance))
    return real > max(by_chance) and real - chance >= _LEAST_SKILL * (1 - chance)


class Incoming:
    """The model as it came. Its weights are the run's baseline, which keeps the original tokenizer and record."""

    def __init__(self, network: Network) -> None:
        self.record, self.weights = copy(network.record), checksum(network.module.parameters())
        self._reading = {name: vars(network)[name] for name in ("tokenizer", "encoder") if name in vars(network)}

    @contextmanager
    def reading(self, network: Network) -> Iterator[None]:
        """Inside it, the network has the tokenizer and the record that it came with."""
        original = self._reading | {"record": copy(self.record), "_pieces": {}}
        before = {name: vars(network)[name] for name in original}
        vars(network).update(original)
        try:
            yield
        finally:
            vars(network).update(before)


def settings_for(
    asked: TrainingArgs, network: Network, continues: bool, has_labels: bool, trains_on_labels: bool
) -> TrainingArgs:
    """What was not asked for gets the defaults of a continued model. A limit that cannot apply is refused.

    `has_labels` says whether the validation rows have labels.
    """
    if asked.max_changed is not None and not (continues and asked.baseline):
        raise UsageError(
            "--max-changed is counted against a trained model that is being hardened, and this run has none to compare "
            "with. Leave it out, or give a trained --model and a recipe."
        )
    if not has_labels and asked.max_clean_drop != TrainingArgs().max_clean_drop:
        raise UsageError("--max-clean-drop needs validation rows with labels. Use --max-changed.")
    if not continues:
        return asked
    clean = asked.num_clean_epochs or 0
    rate = _SHARE_OF_THE_RATE * default_learning_rate(network.module, asked.optimizer)
    is_capped = asked.max_changed is None and asked.baseline and not (has_labels and trains_on_labels)
    return replace(
        asked,
        num_clean_epochs=clean,
        num_epochs=asked.num_epochs or clean + _EPOCHS,
        learning_rate=rate if asked.learning_rate is None else asked.learning_rate,
        max_changed=MAX_CHANGED if is_capped else asked.max_changed,
    )
