"""One number for each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from attacktrain.data import Examples, encode_scores
from attacktrain.errors import UsageError
from attacktrain.models.networks.network import Network, to_device
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult
from attacktrain.task_specs import REGRESSION
from attacktrain.tasks.base import Forward, Pass, Task
from attacktrain.text import Content


class Regression(Task):
    """One number for each row, scored by Pearson's correlation."""

    spec = REGRESSION
    name = spec.name
    metric = "pearson"

    def encode(self, examples: Examples, model: Network | Victim) -> Examples:
        self.refuse_other_head(model)
        if model.num_outputs != 1:
            raise UsageError(f"Regression needs a model with one output, and {model.name} has {model.num_outputs}.")
        return encode_scores(examples)

    def targets(self, labels: Sequence[Any]) -> Any:
        return torch.tensor(labels, dtype=torch.float32)

    def forward(self, network: Network, texts: Sequence[Content], targets: Any) -> Forward:
        outputs = network.logits(self.inputs(network, texts)).float()
        return Forward(self.losses(outputs, to_device(targets, outputs.device)), outputs.detach(), outputs)

    def losses(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Each row's loss: the squared error."""
        return (logits[:, 0] - targets) ** 2

    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        from scipy import stats

        predicted, true = (np.asarray(values, dtype=np.float64).reshape(-1) for values in (predictions, targets))
        varies = len(true) > 1 and np.ptp(predicted) > 0 and np.ptp(true) > 0
        return {
            "pearson": float(stats.pearsonr(predicted, true)[0]) if varies else 0.0,
            "spearman": float(stats.spearmanr(predicted, true)[0]) if varies else 0.0,
            "mean_absolute_error": float(np.abs(predicted - true).mean()) if len(true) else 0.0,
        }

    def attacked_metrics(self, network: Network, results: Sequence[AttackResult]) -> dict[str, float]:
        """A row whose attack crashed is given the farther end of the labels' range."""
        labels = [result.label for result in results]
        low, high = min(labels, default=0), max(labels, default=0)
        farthest = (low if label - low > high - label else high for label in labels)
        outputs = [end if r.status == "errored" else r.perturbed_output for r, end in zip(results, farthest)]
        return self.metrics(outputs, labels)

    def divergence(self, network: Network, clean: Pass, adversarial: Pass, targets: Any) -> torch.Tensor:
        """Half the squared difference: the KL divergence of two normals of unit variance."""
        return ((clean.logits.float() - adversarial.logits.float()) ** 2).mean() / 2
