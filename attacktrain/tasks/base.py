"""`Task`: what differs between classification, regression, tagging and generation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from attacktrain.data import Examples, class_names
from attacktrain.models.networks.network import Network
from attacktrain.models.victims.loading import refuse_other_head, victim_of
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult
from attacktrain.task_specs import TaskSpec
from attacktrain.text import Content

if TYPE_CHECKING:
    from attacktrain.attacks import Goal


class Forward(NamedTuple):
    """What `Task.forward` returns.

    Args:
        losses: Each row's loss, summed over its targets. Dividing by `Task.size` gives the mean.
        predictions: Each row's prediction, detached. They stay on the device, since training throws them away.
        logits: The model's output. Without them, a method that needs them catches the model's call.
    """

    losses: torch.Tensor
    predictions: Any
    logits: torch.Tensor | None = None


class Pass(NamedTuple):
    """One forward pass, as seen from outside the `training_step` hook.

    Args:
        texts: The batch's texts.
        logits: The model's output for them.
    """

    texts: Sequence[Content]
    logits: torch.Tensor


class Task(ABC):
    """Owns a kind of label: how it is read, its loss, its metrics and what an attack on it aims at.

    Subclass a built-in task, override what differs, and pass it as `Trainer(..., task_type=MyTask())`.
    """

    spec: TaskSpec
    """The kind of labels and head. Saved models and results name this, so they open without the subclass."""
    name: str
    metric: str
    """The key of `metrics` that stands for the model's quality."""
    default_method = "consistency"
    """What trains against a recipe, unless `--method` says otherwise."""
    takes_ids = True
    """Whether `forward` reads its texts only through `inputs`, so that the edit table can hand it spliced ids."""
    metric_is_a_fraction = True
    """Whether `metric` is at most 1, so that `--max-clean-drop` can count in hundredths of it."""

    @abstractmethod
    def encode(self, examples: Examples, model: Network | Victim) -> Examples:
        """The examples with their labels in the model's terms. Refuses labels that do not fit."""

    def output_names(self, *splits: Examples | None) -> list[str] | None:
        """What the outputs of a new head for these rows are called; None for a head that has no names."""
        return class_names(*splits) if self.spec.has_classes else None

    def calibrate(self, network: Network, validation: Examples) -> None:  # noqa: B027
        """Called in training before the present weights are scored or saved, to fit what gradients do not."""

    def refuse_other_head(self, model: Network | Victim) -> None:
        """For a task that reads one row of logits for each text."""
        refuse_other_head(model, self.spec.name)

    def targets(self, labels: Sequence[Any]) -> Any:
        """The `targets` of a batch."""
        return torch.tensor(labels)

    def inputs(self, network: Network, texts: Sequence[Content]) -> dict[str, torch.Tensor]:
        """The model's inputs. A training batch's texts are tokenized once, or come as ids already."""
        return texts.inputs_for(network) if hasattr(texts, "inputs_for") else network.tokenize(texts)

    def sizes(self, network: Network, texts: Sequence[Content], targets: Any) -> list[int]:
        """What each row counts for in the mean loss: 1, or its target tokens."""
        return [1] * len(texts)

    def size(self, network: Network, texts: Sequence[Content], targets: Any) -> int:
        """The sum of `sizes`."""
        return sum(self.sizes(network, texts, targets))

    def goal(self, goal: Goal) -> Goal:
        """What attacks aim at during training, given the recipe's own goal."""
        return goal

    @abstractmethod
    def forward(self, network: Network, texts: Sequence[Content], targets: Any) -> Forward:
        """Calls `network.module` exactly once."""

    def predict(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        """What `evaluate_step` returns: one prediction and one target for each row."""
        predictions = self.forward(network, texts, targets).predictions
        return predictions.cpu() if isinstance(predictions, torch.Tensor) else predictions, targets

    def metric_inputs(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        """The (predictions, label ids) tensors that transformers would collect for `compute_metrics`."""
        return network.logits(network.tokenize(texts)), targets

    @abstractmethod
    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        """From the rows that `predict` gave."""

    def resampled(self, predictions: list[Any], targets: list[Any], samples: np.ndarray) -> list[float]:
        """`metric` on each row of `samples`, which holds positions in the two lists."""
        pairs = (([predictions[at] for at in sample], [targets[at] for at in sample]) for sample in samples.tolist())
        return [self.metrics(*pair)[self.metric] for pair in pairs]

    @abstractmethod
    def attacked_metrics(self, network: Network, results: Sequence[AttackResult]) -> dict[str, float]:
        """The same keys as `metrics`, on the texts that an attack left."""

    def quality(self, metrics: dict[str, float]) -> float:
        """Larger is better. The best epoch has the largest mean of clean and attacked quality."""
        return metrics[self.metric]

    @abstractmethod
    def divergence(self, network: Network, clean: Pass, adversarial: Pass, targets: Any) -> torch.Tensor:
        """How far the adversarial rows' outputs are from their clean rows', as a mean over `size`."""

    def victim(self, network: Network, precision: str) -> Victim:
        return victim_of(network, self.spec.name, precision)
