"""Any number of labels for each row, each with a sigmoid and a threshold of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from attacktrain.data import Examples
from attacktrain.data.label_sets import encode_label_sets, label_set_names
from attacktrain.decisions import DEFAULT_THRESHOLD, cutoffs
from attacktrain.errors import UsageError
from attacktrain.models.networks.network import Network, to_device
from attacktrain.models.victims.multi_label import MultiLabelVictim
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult
from attacktrain.task_specs import MULTI_LABEL
from attacktrain.tasks.base import Forward, Pass, Task
from attacktrain.tasks.f1 import Tally
from attacktrain.text import Content

ROWS_TO_TUNE = 10
"""A label with fewer validation rows than this, or fewer without it, keeps the threshold of 0.5."""
_LARGEST_LOGIT = 15.0  # Its sigmoid is still below 1.


class MultiLabel(Task):
    """A 0 or 1 for each label in each row, scored by micro F1."""

    spec = MULTI_LABEL
    name = spec.name
    metric = "f1"

    def output_names(self, *splits: Examples | None) -> list[str]:
        return label_set_names(*splits)

    def encode(self, examples: Examples, model: Network | Victim) -> Examples:
        self.refuse_other_head(model)
        if model.num_outputs < 2:
            raise UsageError(f"{model.name} has one output, and a multi-label model needs one for each label.")
        model.task = self.spec.name  # So that it is saved as what it was trained to be.
        return encode_label_sets(examples, model.label_names, model.num_outputs)

    def forward(self, network: Network, texts: Sequence[Content], targets: Any) -> Forward:
        logits = network.logits(self.inputs(network, texts)).float()
        given = logits.detach() > to_device(cutoffs(network.record.label_thresholds, logits.shape[1]), logits.device)
        return Forward(self.losses(logits, to_device(targets, logits.device)), given.long(), logits)

    def losses(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Each row's loss: the mean binary cross-entropy of its labels."""
        each = functional.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none")
        return each.masked_fill(targets < 0, 0).mean(1)  # -1 marks a label that the data does not rate.

    def calibrate(self, network: Network, validation: Examples) -> None:
        """Gives each label the threshold with its best F1, unless the user has set them."""
        if network.tunes_thresholds:
            texts, labels = zip(*validation)
            logits = np.asarray(MultiLabelVictim(network).exact_scores(list(texts)))
            before = network.record.label_thresholds or [DEFAULT_THRESHOLD] * logits.shape[1]
            network.record.label_thresholds = [
                old if true.min() < 0 else best_threshold(label_logits, true)
                for label_logits, true, old in zip(logits.T, np.array(labels).T, before)
            ]

    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        (given, true), tally = _rated(predictions, targets), Tally()
        tally.add(*(marks.nonzero()[1].tolist() for marks in (given & true, given, true)))
        return tally.metrics()

    def resampled(self, predictions: list[Any], targets: list[Any], samples: np.ndarray) -> list[float]:
        """Micro F1 needs only two counts of each row, however many labels there are."""
        if self.metric != "f1" or type(self).metrics is not MultiLabel.metrics:
            return super().resampled(predictions, targets, samples)
        given, true = _rated(predictions, targets)
        right, marked = (given & true).sum(1), given.sum(1) + true.sum(1)
        return (2 * right[samples].sum(1) / marked[samples].sum(1).clip(min=1)).tolist()

    def attacked_metrics(self, network: Network, results: Sequence[AttackResult]) -> dict[str, float]:
        """A failed attack leaves its row as it was, and a row whose attack crashed is given no label."""
        outputs = [r.perturbed_output if r.status == "succeeded" else r.original_output for r in results]
        outputs = [[0] * len(r.label) if r.status == "errored" else output for r, output in zip(results, outputs)]
        return self.metrics(outputs, [result.label for result in results])

    def divergence(self, network: Network, clean: Pass, adversarial: Pass, targets: Any) -> torch.Tensor:
        """KL(clean ‖ adversarial) of each label's yes or no."""
        logits = (side.logits.float() for side in (clean, adversarial))
        log_clean, log_adversarial = (functional.logsigmoid(torch.stack([margins, -margins])) for margins in logits)
        return functional.kl_div(log_adversarial, log_clean, log_target=True, reduction="none").sum(0).mean()


def _rated(predictions: list[Any], targets: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The labels that were given and those that are true, of the ones that the data rates."""
    return np.asarray(predictions, bool) & np.greater_equal(targets, 0), np.greater(targets, 0)


def best_threshold(logits: np.ndarray, true: np.ndarray) -> float:
    """The probability that gives one label its best F1. It lies midway between two rows' logits."""
    order = np.argsort(-logits, kind="stable")
    logits, found = logits[order].astype(np.float64), true[order].cumsum()
    f1 = (2 * found / (np.arange(1, len(found) + 1) + found[-1]))[:-1] * (logits[:-1] > logits[1:])
    if min(found[-1], len(found) - found[-1]) < ROWS_TO_TUNE or not f1.any():
        return DEFAULT_THRESHOLD
    best = int(f1.argmax())
    return float(1 / (1 + np.exp(-logits[best : best + 2].mean().clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))))
