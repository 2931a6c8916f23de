"""`Task`: what differs between classification, regression and generation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.models.network import Network
from attacktrain.models.victims import NetworkVictim, Victim
from attacktrain.reporting.results import AttackResult
from attacktrain.task_specs import TaskSpec, spec_of
from attacktrain.text import Content


class Forward(NamedTuple):
    losses: torch.Tensor
    """Each row's loss, summed over its targets. Dividing by `Task.size` gives the mean."""
    predictions: Any
    """Detached, and on the CPU."""


class Pass(NamedTuple):
    """One forward pass, as seen from outside the `training_step` hook."""

    texts: Sequence[Content]
    logits: torch.Tensor


class Task(ABC):
    spec: TaskSpec
    name: str
    metric: str
    """The key of `metrics` that stands for the model's quality."""

    @abstractmethod
    def encode(self, examples: Examples, model: Network | Victim) -> Examples:
        """The examples with their labels in the model's terms. Refuses labels that do not fit."""

    def refuse_writer(self, model: Network | Victim) -> None:
        if spec_of(model.task).generative:
            raise UsageError(
                f"{model.name} has a {model.task} head, which cannot do {self.name}. Give the model's name, so that it "
                f"gets a new head, or pass --task {model.task}."
            )

    def targets(self, labels: Sequence[Any]) -> Any:
        """The `targets` of a batch."""
        return torch.tensor(labels)

    def size(self, network: Network, texts: Sequence[Content], targets: Any) -> int:
        """What a batch's loss is a mean over: its rows, or its target tokens."""
        return len(texts)

    @abstractmethod
    def forward(self, network: Network, texts: Sequence[Content], targets: Any) -> Forward:
        """Calls `network.module` exactly once."""

    def predict(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        """What `evaluate_step` returns: one prediction and one target for each row."""
        return self.forward(network, texts, targets).predictions, targets

    def metric_inputs(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        """The (predictions, label ids) tensors that transformers would collect for `compute_metrics`."""
        return network.logits(network.tokenize(texts)), targets

    @abstractmethod
    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        """From the rows that `predict` gave."""

    @abstractmethod
    def attacked_metrics(self, network: Network, results: Sequence[AttackResult]) -> dict[str, float]:
        """The same keys as `metrics`, on the texts that an attack left."""

    def quality(self, metrics: dict[str, float]) -> float:
        """Larger is better. The best epoch has the largest mean of clean and attacked quality."""
        return metrics[self.metric]

    @abstractmethod
    def divergence(self, network: Network, clean: Pass, twin: Pass, targets: Any) -> torch.Tensor:
        """How far the twins' outputs are from their clean rows': a mean over `size`, for the Trainer to lower."""

    def victim(self, network: Network, precision: str) -> Victim:
        self.refuse_writer(network)
        return NetworkVictim(network, self.name, precision)
