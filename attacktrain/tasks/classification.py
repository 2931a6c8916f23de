"""One class for each row."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from attacktrain.data import Examples, class_names, encode_classes
from attacktrain.data.labels import LabelsDoNotFit
from attacktrain.data.names import is_number
from attacktrain.errors import UsageError
from attacktrain.label_names import label_key
from attacktrain.messages import listing
from attacktrain.models.networks.network import Network, to_device
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult
from attacktrain.task_specs import CLASSIFICATION
from attacktrain.tasks.base import Forward, Pass, Task
from attacktrain.text import Content


class Classification(Task):
    """One class for each row, scored by accuracy."""

    spec = CLASSIFICATION
    name = spec.name
    metric = "accuracy"

    def encode(self, examples: Examples, model: Network | Victim) -> Examples:
        self.refuse_other_head(model)
        if model.num_outputs < 2:
            raise UsageError(
                f"{model.name} has one output, and a classifier needs one for each class. "
                "Give it a larger head, or pass --task regression."
            )
        try:
            return encode_classes(examples, model.label_names, model.num_outputs)
        except LabelsDoNotFit:
            if not model.classes_by_order:
                raise
        return _encode_by_order(examples, model)

    def forward(self, network: Network, texts: Sequence[Content], targets: Any) -> Forward:
        logits = network.logits(self.inputs(network, texts)).float()
        best, classes = logits.detach().max(1)
        # An output that is no number predicts no class, where argmax would say the first.
        classes = classes.masked_fill(best.isnan(), -1)
        return Forward(self.losses(logits, to_device(targets, logits.device)), classes, logits)

    def predict(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        """At the threshold in the model's record, if it has one."""
        if network.record.operating_point is None:
            return super().predict(network, texts, targets)
        return torch.from_numpy(network.record.classes(network.decisive_logits(texts))), targets

    def losses(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Each row's loss: the cross-entropy."""
        return functional.cross_entropy(logits, targets, reduction="none")

    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        return {"accuracy": sum(p == t for p, t in zip(predictions, targets, strict=True)) / len(targets)}

    def attacked_metrics(self, network: Network, results: Sequence[AttackResult]) -> dict[str, float]:
        return {"accuracy": sum(map(is_robust, results)) / len(results)}

    def divergence(self, network: Network, clean: Pass, adversarial: Pass, targets: Any) -> torch.Tensor:
        """KL(clean ‖ adversarial)."""
        log_clean, log_adversarial = (side.logits.float().log_softmax(-1) for side in (clean, adversarial))
        return functional.kl_div(log_adversarial, log_clean, log_target=True, reduction="batchmean")


def _encode_by_order(examples: Examples, model: Network | Victim) -> Examples:
    """Label words need not be the classes' names. The classes that they stand for then take their place."""
    names, words = class_names(examples), model.label_names or []
    places = {label_key(word): at for at, word in enumerate(words)}
    # Such as "neg" for "negative".
    begun = [[name for name in names if label_key(word).startswith(label_key(name))] for word in words]
    if sorted(begun) == sorted([name] for name in names):
        model.label_names = names = [name for (name,) in begun]
        return encode_classes(examples, names, len(names))
    has_order = bool(examples.label_names) or all(map(is_number, names))  # The alphabet's says nothing.
    crossed = any(places.get(label_key(name), at) != at for at, name in enumerate(names))
    if len(names) != len(words) or crossed or not has_order:
        raise UsageError(
            f"{examples.name} has the classes {listing(names)}, and the label words are {listing(words)}. Say which "
            f"word is for which class: --label-words {shlex.quote(','.join(f'{name}=WORD' for name in names[:10]))}"
        )
    model.label_names = names
    pairs = ", ".join(f"{word!r} for {name!r}" for word, name in zip(words, names))
    return encode_classes(examples, names, len(names)).noting(
        f"The label words stand for the classes in order: {pairs}."
    )


def is_robust(result: AttackResult) -> bool:
    """Whether the model was right before the attack and after it. A crash is never a win for the model."""
    return result.status != "errored" and result.original_output == result.perturbed_output == result.label
