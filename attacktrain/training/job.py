"""What the parts of a run are given: the job to do, and the hooks to do it through."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import nn

from attacktrain.attacks import Attack
from attacktrain.data import Examples
from attacktrain.measures import Measure
from attacktrain.models.networks.network import Network
from attacktrain.models.processes import Processes
from attacktrain.profile import Profile
from attacktrain.tasks import Task
from attacktrain.training.args import TrainingArgs

if TYPE_CHECKING:
    from attacktrain.training.continuing import Incoming
    from attacktrain.training.teaching import SoftTargets


@dataclass(frozen=True)
class Job:
    """A run's inputs. An `Adversary` gets them in `setup`."""

    args: TrainingArgs
    network: Network
    task: Task
    train: Examples
    validation: Examples
    test: Examples | None
    attacks: Sequence[Attack]
    eval_attack: Attack | None
    processes: Processes
    profile: Profile
    verbose: bool
    measure: Measure
    incoming: Incoming | None = None
    """The model as it came, if it is trained and the run continues it."""
    targets: SoftTargets | None = None
    """Of the training rows that have no label, which come last."""
    test_was_given: bool = True
    reports_validation_rows: bool = False
    """Where there are no test rows. Only a run that an earlier release began does."""

    @property
    def has_figures(self) -> bool:
        return self.test is not None or self.reports_validation_rows

    def checked_by_measure(self) -> list[str]:
        """Refuses rows that it cannot work with, and gives its warnings."""
        splits = {"training": self.train, "validation": self.validation, "test": self.test}
        return self.measure.check_training({role: rows for role, rows in splits.items() if rows}, self.eval_attack)

    def calibrate(self) -> None:
        """Sets the thresholds in the model's record, for its present weights."""
        self.network.record = self.measure.calibrate(self.network, self.validation)


class Hooks(Protocol):
    """The methods that users override."""

    compute_metrics: Callable[[Any], dict[str, Any]] | None
    preprocess_logits_for_metrics: Callable[[torch.Tensor, torch.Tensor], Any] | None

    def get_optimizer_and_scheduler(self, model: nn.Module, num_training_steps: int) -> tuple[Any, Any]: ...

    def get_train_dataloader(
        self, dataset: Sequence[Any], adv_dataset: Sequence[Any] | None, batch_size: int
    ) -> Iterable[Any]: ...

    def get_eval_dataloader(self, dataset: Sequence[Any], batch_size: int) -> Iterable[Any]: ...

    def training_step(self, model: nn.Module, tokenizer: Any, batch: Any) -> tuple[torch.Tensor, Any, Any]: ...

    def evaluate_step(self, model: nn.Module, tokenizer: Any, batch: Any) -> tuple[Any, Any]: ...
