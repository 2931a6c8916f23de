"""`Method`, and the `Step` that it gets for each batch."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from attacktrain.errors import UsageError
from attacktrain.models.networks.network import Network
from attacktrain.reporting.terminal import warn
from attacktrain.tasks.base import Pass, Task
from attacktrain.text import Content
from attacktrain.training.batches import Batch

__all__ = ["Method", "Step"]


@dataclass(kw_only=True)
class Step:
    """What a method gets for one batch.

    Attributes:
        batch: This process's rows: `texts`, `targets` and `is_adversarial`.
        forward: Runs a batch through the `training_step` hook. Gives its mean loss and, if it has them, the logits.
        network: The model and its tokenizer.
        task: Its `divergence` compares two passes.
        alpha: The weight that the user gave to the adversarial part of the loss.
        adversarial: False during the clean epochs.
        progress: The share of the adversarial epochs' steps that is done.
        note: Logs the mean of a value under a name.
        seed: New at each optimizer step and, unlike the global random streams, the same on every process.
        attacked: Whether the run has an adversary, whose rows `loss` already weights by `alpha`.
        gives_logits: Whether `forward` surely has the logits.
        perturb: Makes what `adversarial_batch` gives.
    """

    batch: Batch
    forward: Callable[[Batch], tuple[torch.Tensor, torch.Tensor | None]]
    network: Network
    task: Task
    alpha: float
    adversarial: bool
    progress: float
    note: Callable[[str, torch.Tensor], None]
    seed: int = 0
    attacked: bool = False
    gives_logits: bool = False
    perturb: Callable[[], Batch] | None = None

    def __post_init__(self) -> None:
        self.is_last_loss = False
        self.before_backward: Callable[[torch.Tensor], None] = lambda loss: None
        self.scaled: Callable[[torch.Tensor], torch.Tensor] = lambda loss: loss
        """A loss as the Trainer differentiates it. In fp16, small gradients of the bare loss round to 0."""
        self._edited: Batch | None = None

    @property
    def is_perturbed(self) -> bool:
        """Whether `adversarial_batch` has a batch to give. Asking this makes none."""
        return self.perturb is not None

    def adversarial_batch(self) -> Batch | None:
        """An adversarial text for each row, made once; None unless rows are attacked step by step.

        Ask after the clean rows' pass, whose gradient the edit table then shares.
        """
        if self._edited is None and self.perturb:
            self._edited = self.perturb()
        return self._edited

    @property
    def adversarial_texts(self) -> Sequence[Content] | None:
        """The texts of `adversarial_batch()` as strings, or None. Reading them waits for the device."""
        return list(edited.texts) if (edited := self.adversarial_batch()) else None

    @property
    def rows(self) -> Batch:
        """The batch, with any adversarial texts as further rows."""
        return self.batch.with_adversarial(self.adversarial_texts or ()) if self.is_perturbed else self.batch

    def last(self, loss: torch.Tensor) -> torch.Tensor:
        """Marks a method's last loss, during whose backward pass processes can begin to sum their gradients."""
        self.is_last_loss = True
        return loss

    def loss(self, batch: Batch) -> torch.Tensor:
        """Runs a batch through the `training_step` hook, and gives its mean loss."""
        return self.forward(batch)[0]

    def loss_and_pass(self, batch: Batch) -> tuple[torch.Tensor, Pass]:
        """`loss`, and the logits that the hook got from the model."""
        with self._outputs_of(self.network.module) as outputs:
            loss, logits = self.forward(batch)
        return loss, self._pass(batch, logits, outputs)

    def pass_of(self, model: nn.Module, batch: Batch) -> Pass:
        """The logits of another model of the same kind, such as a teacher, without gradients."""
        network = copy(self.network)
        network.module = model
        with torch.no_grad(), self._outputs_of(model) as outputs:
            logits = self.task.forward(network, batch.texts, batch.targets).logits
        return self._pass(batch, logits, outputs)

    @contextmanager
    def _outputs_of(self, model: nn.Module) -> Iterator[list[Any]]:
        """A user's `training_step` or `Task.forward` may return no logits. Then the model's calls are caught."""
        outputs: list[Any] = []
        trains = model.training

        def keep(called: nn.Module, _: object, output: Any) -> None:
            if called.training == trains:  # A filter first scores its windows, with dropout off.
                outputs.append(output)

        with nullcontext() if self.gives_logits else forward_hook(model, keep):
            yield outputs

    def _pass(self, batch: Batch, logits: torch.Tensor | None, outputs: list[Any]) -> Pass:
        if logits is None and not outputs:
            raise UsageError("This method reads the model's output, so `training_step` must call `model(...)`.")
        return Pass(batch.texts, self.network.read_output(outputs[0]) if logits is None else logits)


@contextmanager
def forward_hook(module: nn.Module, hook: Callable[..., torch.Tensor | None]) -> Iterator[None]:
    handle = module.register_forward_hook(hook)
    try:
        yield
    finally:
        handle.remove()


class Method:
    """Turns a batch into losses. Subclass it, override `losses`, and pass it as `TrainingArgs(method=...)`."""

    name = "custom"
    search: str | None = None
    """For a method that wants an adversarial text for each row at every step: "gradient", "swift", "recipe" or
    "random", the search that makes them by default."""
    perturbs_embeddings = False

    def setup(self, model: nn.Module) -> None:
        """Called once before the first step, and before `load_state_dict` in a resumed run."""

    def losses(self, step: Step) -> Iterator[torch.Tensor]:
        """Yields the batch's losses. The Trainer calls backward on each before it asks for the next."""
        raise NotImplementedError

    def after_step(self, model: nn.Module) -> None:
        """Called after each optimizer step."""

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint must hold: tensors, arrays and plain values, nested in any way."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes back what `state_dict` gave."""

    def spec(self) -> str:
        """As `--method` would take it."""
        return self._with_settings(self.name, vars(self))

    def source(self) -> str | None:
        """`FILE.py:Class^settings`, for a user's method in a file that can be imported without running a script."""
        kind = type(self)
        path = getattr(sys.modules.get(kind.__module__), "__file__", None)
        if not path or kind.__module__.partition(".")[0] in ("attacktrain", "__main__") or "<" in kind.__qualname__:
            return None
        settings = {name: value for name, value in vars(self).items() if name in inspect.signature(kind).parameters}
        return self._with_settings(f"{path}:{kind.__name__}", settings)

    @staticmethod
    def _with_settings(name: str, settings: dict[str, Any]) -> str:
        plain = bool | int | float | str | None
        listed = ",".join(f"{key}={value!r}" for key, value in settings.items() if isinstance(value, plain))
        return f"{name}^{listed}" if listed else name

    def warn_of_lost_state(self) -> None:
        """On resuming: a user's method that saves no state may have had some."""
        kind = type(self)
        if kind.state_dict is Method.state_dict and not kind.__module__.startswith("attacktrain."):
            warn(f"{kind.__name__} has no state_dict(), so whatever it kept from step to step starts afresh.")
