"""`Victim`: all that an attack may know of the model that it attacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from attacktrain.decisions import unit_of
from attacktrain.engine import Runner
from attacktrain.errors import NoGradients, RunError, UsageError, is_out_of_memory
from attacktrain.models.batching import Batcher
from attacktrain.models.networks.network import Network, checksum, weight_of
from attacktrain.models.packed import PackedEncoder
from attacktrain.models.precision import autocast, check_precision, half_precision
from attacktrain.models.record import ModelRecord
from attacktrain.models.tokens.tokens import TextEncoder, Tokens
from attacktrain.models.victims.calls import call_in_batches
from attacktrain.models.victims.gradients import GradientRunner, PackedGradientRunner
from attacktrain.models.victims.runners import PackedRunner, ScoreRunner
from attacktrain.task_specs import CLASSIFICATION, spec_of
from attacktrain.text import Content, Text

__all__ = ["FunctionVictim", "NetworkVictim", "Victim"]

# Below this many weights outside the embeddings, converting to 16 bits costs a CPU more than it saves.
_WEIGHTS_FOR_HALF_PRECISION = 5_000_000
# How far each class's probability may be off: it is rounded to two decimals at worst.
_ROUNDING = 0.00501
_TEXTS_ASKED_TOGETHER = 2048


class Victim:
    """`scores` and `exact_scores` are runners from texts to one row of logits each (one number, for regression)."""

    name: str
    task = CLASSIFICATION.name
    precision = "fp32"
    """What `scores` computes in. `exact_scores` is always the model as it is."""
    forward_pass = "plain"
    """Who computes the scores: the model's own code, or our "packed" form of it."""
    label_names: list[str] | None = None
    classes_by_order = False
    """Whether `label_names` are only words for the classes, which the data may call otherwise."""
    max_length: int | None = None
    unknown_token = "[UNK]"
    on_accelerator = False
    gives_scores = True
    """False for a model that is known to give only a label, which leaves a search no slope to follow."""
    scores: Runner
    exact_scores: Runner

    @cached_property
    def record(self) -> ModelRecord:
        """Its thresholds, and what it was trained against."""
        return ModelRecord()

    @property
    def num_outputs(self) -> int:
        return len(self.exact_scores(["a short text"])[0])

    def logits(self, texts: Sequence[Content]) -> np.ndarray:
        """`exact_scores` for any number of texts. A row is NaN where the model gave no answer."""
        starts = range(0, len(texts), _TEXTS_ASKED_TOGETHER)
        parts = [np.asarray(self.exact_scores(list(texts[at : at + _TEXTS_ASKED_TOGETHER]))) for at in starts]
        return np.concatenate(parts) if parts else np.empty((0, self.num_outputs))

    @property
    def gradients(self) -> Runner:
        """A runner from `GradientQuery` to `WordGradients`."""
        raise NoGradients(f"This attack needs gradients, and {self.name} gives only scores. Use a black-box recipe.")

    @property
    def has_large_batches(self) -> bool:
        """Whether it takes thousands of searches to fill a batch."""
        return self.on_accelerator

    def describe(self) -> dict[str, Any]:
        """The settings besides the weights that decide its answers, such as a prompt."""
        return {}

    def visible_slots(self, text: Text) -> Sequence[int]:
        return range(len(text.words))

    def fingerprint(self) -> str | None:
        """Changes when the weights do, so that a resumed attack can tell that it has the same model."""
        return None

    def keep_answers(self, path: Path, fresh: bool) -> None:
        """Where a model that is paid by the answer may store them. `fresh` if no earlier run is being continued."""

    def usage(self) -> dict[str, int] | None:
        """What such a model has spent so far."""
        return None


class NetworkVictim(Victim):
    """A classifier or regressor. It follows the weights as they are trained."""

    def __init__(self, network: Network, task: str = CLASSIFICATION.name, precision: str = "fp32") -> None:
        check_precision(precision)
        self.network = network
        self.task = task
        self.name = network.name
        self.label_names, self.classes_by_order = network.label_names, network.classes_by_order
        self.max_length = network.max_length
        self._encoder: TextEncoder | None = getattr(network, "encoder", None) or getattr(network, "_encoder", None)
        self.unknown_token = getattr(network.tokenizer, "unk_token", None) or "[UNK]"
        if self._encoder:
            self.unknown_token = self._encoder.spelling(self.unknown_token)
        self.on_accelerator = network.device.type != "cpu"
        self._asked_precision = precision
        if precision == "int8" and not (self._packed and self._packed.supports("int8")):
            raise UsageError(
                f"{self.name} cannot be run in int8 here. That takes a CPU with VNNI instructions, and a BERT, "
                "DistilBERT or RoBERTa classifier without adapters or hooks whose outputs survive the rounding. "
                "Use --precision auto."
            )

    @property
    def record(self) -> ModelRecord:
        return self.network.record

    @cached_property
    def _packed(self) -> PackedEncoder | None:
        packed = PackedEncoder.of(self.network)
        return packed if packed and packed.anatomy.head else None

    @property
    def forward_pass(self) -> str:  # type: ignore[override]
        return "packed" if isinstance(self.scores, PackedRunner) else "plain"

    @property
    def num_outputs(self) -> int:
        return self.network.num_outputs

    @property
    def has_large_batches(self) -> bool:
        return self.on_accelerator or (self._packed is not None and self._packed.batcher().tokens >= 32_768)

    @cached_property
    def plain_precision(self) -> str:
        """What the model's own forward pass is run in, for the search and for gradients."""
        if self._asked_precision not in ("auto", "int8"):
            return self._asked_precision
        return automatic_precision(self.network)

    def _plain_runner(self, precision: str) -> ScoreRunner:
        network = self.network

        def forward(rows: Sequence[Tokens]) -> torch.Tensor:
            with autocast(network.device, precision):
                return network.logits(network.collate(rows))

        return ScoreRunner(network, forward, Batcher(network.device, equal_lengths=network.padding_sensitive))

    @cached_property
    def exact_scores(self) -> Runner:  # type: ignore[override]
        plain = self._plain_runner("fp32")
        return PackedRunner(self._packed, "fp32", plain) if self._packed else plain

    @cached_property
    def _search(self) -> tuple[Runner, str]:
        packed, precision = self._packed, self._asked_precision
        if precision == "auto":
            precision = packed.fastest_precision() if packed else self.plain_precision
        if precision == "fp32":
            return self.exact_scores, precision
        if packed and packed.supports(precision):
            return PackedRunner(packed, precision, self._plain_runner("fp32")), precision
        return self._plain_runner(precision), precision

    @property
    def scores(self) -> Runner:  # type: ignore[override]
        return self._search[0]

    @property
    def precision(self) -> str:  # type: ignore[override]
        return self._search[1]

    @property
    def gradient_precision(self) -> str:
        """Gradients underflow in fp16 without loss scaling."""
        return "fp32" if self.plain_precision == "fp16" else self.plain_precision

    @cached_property
    def gradients(self) -> Runner:
        if self._packed:
            return PackedGradientRunner(self._packed, self.objective, self._objective_of, self.gradient_precision)
        return GradientRunner(self.network, self.objective, self.gradient_precision, self.network.padding_sensitive)

    def objective(self, rows: Sequence[Tokens], labels: Sequence[Any]) -> torch.Tensor:
        """What gradient attacks climb: the log-odds against the label, or the size of a regressor's error."""
        return self._objective_of(self.network.logits(self.network.collate(rows)), labels)

    def _objective_of(self, logits: torch.Tensor, labels: Sequence[Any]) -> torch.Tensor:
        logits, truth = logits.float(), torch.tensor(labels, device=logits.device)
        if spec_of(self.task).has_scores:
            return (logits[:, 0] - truth).abs()
        unit = unit_of(logits.detach().amax(1) - logits.detach().amin(1))  # See `Goal.unit`.
        others = (logits / unit[:, None]).scatter(1, truth[:, None], -torch.inf).logsumexp(1)
        return unit * others - logits.gather(1, truth[:, None])[:, 0]

    def visible_slots(self, text: Text) -> Sequence[int]:
        return self.network.visible_slots(text)

    def describe(self) -> dict[str, Any]:
        return self.network.describe()

    def fingerprint(self) -> str:
        return checksum(self.network.module.parameters())


def automatic_precision(network: Network) -> str:
    """16 bits where the device and the model's size make that pay. Plain modules may hold layers that cannot."""
    module = network.module
    linears = (part for part in module.modules() if type(part).__name__ in ("Linear", "Conv1D"))
    weights = sum(weight_of(part).numel() for part in linears)
    single = all(parameter.dtype == torch.float32 for parameter in module.parameters())
    if not hasattr(module, "config") or not single:
        return "fp32"
    if network.device.type == "cpu" and weights < _WEIGHTS_FOR_HALF_PRECISION:
        return "fp32"
    return half_precision(network.device, module.config)


class FunctionVictim(Victim):
    """Any callable, plain or `async`, from a list of texts to logits, to probabilities, or to one label each.

    Args:
        function: Gets strings, or a tuple of strings for each text that has several fields. Its scores are read as
            probabilities unless it has given a row that does not sum to 1, rounding aside.
        task: "classification", "regression" or "multi-label", for which scores from 0 to 1 are probabilities.
        label_names: The classes. A function that returns labels needs them, unless they are ids below `num_outputs`.
        num_outputs: The number of classes, which is otherwise learnt from one call.
        batch_size: The most texts in one call. Up to 16 calls of an `async` function run side by side.
        name: What results call it.
    """

    def __init__(
        self,
        function: Callable[[list[Any]], Any],
        *,
        task: str = CLASSIFICATION.name,
        label_names: Sequence[str] | None = None,
        num_outputs: int | None = None,
        batch_size: int = 256,
        name: str | None = None,
    ) -> None:
        self.function = function
        self.task = task
        self.label_names = None if label_names is None else [str(label) for label in label_names]
        self._num_outputs = len(label_names) if label_names is not None else num_outputs
        self.batch_size = batch_size
        self.name = name or getattr(function, "__name__", type(function).__name__)
        self.scores = self.exact_scores = self._ask
        self._gives_logits = False

    @property
    def num_outputs(self) -> int:
        return self._num_outputs or self._probed_outputs

    @cached_property
    def _probed_outputs(self) -> int:
        errors = []
        for content in ("a short text", ("a short text", "another"), ("a short text", "another", "a third")):
            try:
                return len(self.exact_scores([content])[0])
            except UsageError:
                raise
            except Exception as error:  # It may take texts of more fields.
                errors.append(error)
        first = errors[0]
        raise RunError(f"{self.name} failed on a first text, with {type(first).__name__}: {first}") from first

    def _ask(self, contents: list[Content]) -> Any:
        while True:
            try:
                outputs = call_in_batches(self.function, contents, self.batch_size)
            except (RuntimeError, MemoryError) as error:
                size = min(self.batch_size, len(contents))
                if size == 1 or not is_out_of_memory(error):
                    raise
                self.batch_size = size // 2
            else:
                return self._as_logits(np.concatenate(list(map(_as_array, outputs))))

    def _as_logits(self, values: np.ndarray) -> np.ndarray:
        if spec_of(self.task).has_scores:
            return values.astype(np.float64).reshape(len(values), -1)
        if spec_of(self.task).has_label_sets:
            return self._from_sigmoids(values)
        if values.ndim == 1 and values.dtype.kind != "f":
            return self._from_labels(values)
        values = values.astype(np.float64).reshape(len(values), -1)
        if values.shape[1] == 1:
            raise UsageError(
                f"{self.name} returns one number for each text. Return one for each class, or pass task='regression'."
            )
        if not self._gives_logits:  # Settled for the victim, so that all its rows are on one scale.
            slack = min(0.1, _ROUNDING * values.shape[1])
            self._gives_logits = bool((values < 0).any() or (np.abs(values.sum(1) - 1) > slack).any())
        return values if self._gives_logits else np.log(np.maximum(values, 1e-300))

    def _from_sigmoids(self, values: np.ndarray) -> np.ndarray:
        if values.ndim != 2 or values.dtype.kind not in "fiub":
            raise UsageError(f"{self.name} must return a probability or a logit for each label of each text.")
        values = values.astype(np.float64)
        self._gives_logits |= bool(((values < 0) | (values > 1)).any())
        probabilities = values.clip(1e-15, 1 - 1e-15)
        return values if self._gives_logits else np.log(probabilities) - np.log1p(-probabilities)

    def _from_labels(self, labels: np.ndarray) -> np.ndarray:
        known = {name.lower(): index for index, name in enumerate(self.label_names or ())}
        size = self._num_outputs or 2
        classes = [known.get(str(label).lower(), label) for label in labels.tolist()]
        if unknown := [label for label in classes if not isinstance(label, int) or not 0 <= label < size]:
            raise UsageError(f"{self.name} returned the label {unknown[0]!r}. List every class with label_names=.")
        return np.where(np.arange(size) == np.array(classes)[:, None], 0.0, -20.0)


def _as_array(output: object) -> np.ndarray:
    if torch.is_tensor(output):
        output = (output.detach().float() if output.is_floating_point() else output).cpu()
    return np.asarray(output)
