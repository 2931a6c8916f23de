"""`textattack.Trainer` and `TrainingArgs`."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

import attacktrain
from attacktrain.compat.attack import Attack
from attacktrain.compat.attacker import ONE_PROCESS_EACH
from attacktrain.compat.datasets import Dataset
from attacktrain.compat.support import no_effect, overrides
from attacktrain.models.victims.foreign import has_own
from attacktrain.reporting.terminal import warn
from attacktrain.task_specs import CLASSIFICATION

__all__ = ["Trainer", "TrainingArgs"]


@dataclass(kw_only=True)
class TrainingArgs(attacktrain.TrainingArgs):
    """Ours, with TextAttack's defaults: among them, attack rounds and the plain loss."""

    method: Any = "plain"
    learning_rate: float | None = 5e-5
    num_warmup_steps: int | float = 500
    max_grad_norm: float = 0.0
    per_device_train_batch_size: int = 8
    per_device_eval_batch_size: int = 32
    logging_interval_step: int = 1
    wandb_project: str = "textattack"
    checkpoint_interval_epochs: int | None = None
    max_checkpoints: int = 0
    """0 keeps them all if an interval is given, and else the last two."""
    parallel: bool = False
    attack_num_workers_per_device: int = 1

    def __post_init__(self) -> None:
        asked = self.checkpoint_interval_steps or self.checkpoint_interval_epochs
        self.max_checkpoints = self.max_checkpoints or (sys.maxsize if asked else 2)
        super().__post_init__()


class _HookRows(Dataset):
    """The Trainer's rows as a TextAttack hook reads them. An adversarial one is marked by a further column."""

    def __init__(self, rows: Sequence[Any], input_columns: Sequence[str], adversarial: bool = False) -> None:
        super().__init__(rows, input_columns)
        self._found = getattr(rows, "found", [True] * len(rows)) if adversarial else None

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        if self._found is not None and not isinstance(index, slice) and self._found[index]:
            return OrderedDict(item[0], _example_type="adversarial_example"), item[1]
        return item


def _our_rows(dataset: Any) -> Any:
    """What a hook hands to `super()`, as (text, label) rows."""
    if isinstance(dataset, _HookRows):
        return dataset._dataset
    if not dataset or not isinstance(dataset[0][0], dict):
        return dataset
    rows = (dataset[position] for position in range(len(dataset)))
    fields = (([text for name, text in texts.items() if name != "_example_type"], label) for texts, label in rows)
    return [(texts[0] if len(texts) == 1 else tuple(texts), label) for texts, label in fields]


class Trainer(attacktrain.Trainer):
    """Ours. The two loader hooks get TextAttack's `Dataset`, and the best epoch is the best on clean rows."""

    def __init__(
        self,
        model_wrapper: Any,
        task_type: str = CLASSIFICATION.name,
        attack: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        training_args: attacktrain.TrainingArgs | None = None,
        **options: Any,
    ) -> None:
        args = training_args or TrainingArgs()
        workers = getattr(args, "attack_num_workers_per_device", 1)
        unused = {"parallel": getattr(args, "parallel", False) or None}
        no_effect("TrainingArgs", ONE_PROCESS_EACH, **unused, attack_num_workers_per_device=workers != 1 or None)
        if not isinstance(model_wrapper, nn.Module) and has_own(model_wrapper, "__call__"):
            warn(f"Training and its attacks run `.model` on `.tokenizer`'s ids, not {type(model_wrapper).__name__}.")
        # TextAttack's scripts set these with or without an attack.
        self._implied = ["alpha", "num_train_adv_examples", "attack_epoch_interval"]
        if isinstance(attack, Attack):
            if budget := attack.query_budget:
                budgets: dict[str, Any] = {
                    name: getattr(args, name) or budget for name in ("query_budget", "query_budget_train")
                }
                self._implied = [*self._implied, *(name for name in budgets if not getattr(args, name))]
                args = replace(args, **budgets)
            attack = attack.native(task_type)
        self._can_train = train_dataset is not None
        train_dataset = train_dataset if self._can_train else eval_dataset
        super().__init__(model_wrapper, task_type, attack, train_dataset, eval_dataset, args, **options)
        self.model_wrapper = model_wrapper
        self.loss_fct = (nn.MSELoss if self.task.spec.has_scores else nn.CrossEntropyLoss)(reduction="none")
        self._give_hooks_their_datasets()

    def _give_hooks_their_datasets(self) -> None:
        train_hook, eval_hook = self.get_train_dataloader, self.get_eval_dataloader

        def theirs(rows: Any, adversarial: bool = False) -> Any:
            as_it_is = rows is None or isinstance(rows, Dataset)
            return rows if as_it_is else _HookRows(rows, self.train_dataset.text_columns, adversarial)

        def train_loader(rows: Any, adversarial_rows: Any, size: int) -> Any:
            return train_hook(theirs(rows), theirs(adversarial_rows, adversarial=True), size)

        if overrides(self, "get_train_dataloader"):
            vars(self)["get_train_dataloader"] = train_loader
        if overrides(self, "get_eval_dataloader"):
            vars(self)["get_eval_dataloader"] = lambda rows, size: eval_hook(theirs(rows), size)

    def get_train_dataloader(self, dataset: Any, adv_dataset: Any, batch_size: int) -> Iterable[Any]:
        return super().get_train_dataloader(_our_rows(dataset), _our_rows(adv_dataset), batch_size)

    def get_eval_dataloader(self, dataset: Any, batch_size: int) -> Iterable[Any]:
        return super().get_eval_dataloader(_our_rows(dataset), batch_size)

    def train(self) -> Any:
        if not self._can_train:
            raise attacktrain.UsageError("There is nothing to train on. Pass train_dataset=.")
        return super().train()

    def evaluate(self) -> float:
        """The clean accuracy, or a regressor's correlation. `scores` has the attacked one too."""
        super().evaluate()
        assert self.scores is not None
        return self.task.quality(self.scores.clean)
