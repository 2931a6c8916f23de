"""A model with a sigmoid for each label: its thresholds, and it as a victim."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn import functional

from attacktrain.decisions import DEFAULT_THRESHOLD, cutoffs, unit_of
from attacktrain.errors import UsageError
from attacktrain.label_names import output_called
from attacktrain.messages import listing
from attacktrain.models.networks.network import Network
from attacktrain.models.victims.victims import NetworkVictim, Victim
from attacktrain.task_specs import MULTI_LABEL, spec_of

__all__ = ["MultiLabelVictim"]

Thresholds = float | str | Mapping[str, float]


class MultiLabelVictim(NetworkVictim):
    """A gradient's label has a 0 or a 1 for each output, or -1 for one that the goal does not care about."""

    def __init__(self, network: Network, precision: str = "fp32") -> None:
        super().__init__(network, MULTI_LABEL.name, precision)

    def describe(self) -> dict[str, Any]:
        thresholds = self.record.label_thresholds or [DEFAULT_THRESHOLD]
        return {"label_thresholds": "/".join(f"{threshold:.3g}" for threshold in thresholds)}

    def _objective_of(self, logits: torch.Tensor, labels: Sequence[Any]) -> torch.Tensor:
        """The log of how many of those labels are expected to be wrong."""
        truth = torch.tensor(labels, device=logits.device)
        thresholds = torch.from_numpy(cutoffs(self.record.label_thresholds, logits.shape[1]))
        margins = logits.float() - thresholds.to(logits.device)
        unit = unit_of(margins.detach().abs().mean(1))  # See `Goal.unit`.
        wrong = functional.logsigmoid(torch.where(truth == 1, -margins, margins) / unit[:, None])
        return unit * wrong.masked_fill(truth < 0, -1e4).logsumexp(1)


def label_index(label: int | str, model: Network | Victim) -> int:
    """The output of a label, given by its name or number."""
    if (number := output_called(label, model.label_names, model.num_outputs)) is not None:
        return number
    labels = listing(model.label_names or map(str, range(model.num_outputs)), 30)
    raise UsageError(f"{model.name} has no label {label!r}. Its labels are {labels}.")


def set_thresholds(model: Network | Victim, given: Thresholds | None, task: str) -> None:
    """`given` is one probability for every label, or some by name, as a mapping or as "toxic=0.3,insult=0.6"."""
    if given is None:
        return
    if not spec_of(task).has_label_sets:
        raise UsageError(f"--label-thresholds is for multi-label models, and {model.name} does {task}. Leave it out.")
    pairs: Any = (
        given.items() if isinstance(given, Mapping) else [p.rpartition("=")[::2] for p in str(given).split(",")]
    )
    thresholds = list(model.record.label_thresholds or [DEFAULT_THRESHOLD] * model.num_outputs)
    for label, value in pairs:
        try:
            probability = float(value)
        except ValueError:
            probability = 0.0
        if not 0 < probability < 1:
            raise UsageError(
                f"--label-thresholds takes a probability between 0 and 1, or pairs such as toxic=0.3, not {given!r}."
            )
        if label == "":
            thresholds = [probability] * len(thresholds)
        else:
            thresholds[label_index(label, model)] = probability
    model.record.label_thresholds = thresholds
