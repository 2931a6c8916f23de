"""`Trainer`: the public face of training, and its five hooks. The loop itself is in `loop.py`."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from attacktrain.attacks import Attack
from attacktrain.attacks.runs import warn_of_other_language
from attacktrain.data import DataOptions
from attacktrain.errors import UsageError
from attacktrain.evaluation.doubts import leans_to_one_class
from attacktrain.models.processes import Processes
from attacktrain.profile import Profile
from attacktrain.recipes import as_attack, as_attacks
from attacktrain.reporting.trackers import refuse_missing
from attacktrain.training import batches, scoring
from attacktrain.training.args import TrainingArgs
from attacktrain.training.loop import Loop
from attacktrain.training.optimizer import build_optimizer, linear_schedule
from attacktrain.training.outcome import TrainingSummary
from attacktrain.training.plan import make_plan
from attacktrain.training.randomness import borrowed_globals
from attacktrain.training.run_folder import refuse_used_folder
from attacktrain.training.setup import DEFAULT_MODEL, set_up
from attacktrain.training.steps import Tally
from attacktrain.training.summary import final_results

__all__ = ["Trainer"]


class Trainer:
    """Trains a model on clean rows and on what an attack finds against its present weights.

    `model` is a name, a folder, `lstm`, `cnn`, a Hugging Face model, a wrapper with `.model` and `.tokenizer`, or a
    plain module from ids to logits. `attack` is an `Attack`, a recipe's name, or a list of them, of which each row
    meets one; `eval_attack`, which measures robustness, defaults to the first. Without validation rows, some of the
    training rows are held out. Test rows are scored once, at the end. Bad input is refused here, before any training.
    """

    def __init__(
        self,
        model: Any = DEFAULT_MODEL,
        task_type: str | None = None,
        attack: Attack | str | Sequence[Attack | str] | None = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        training_args: TrainingArgs | None = None,
        *,
        tokenizer: Any = None,
        test_dataset: Any = None,
        eval_attack: Attack | str | None = None,
        data_options: DataOptions | None = None,
        compute_metrics: Callable[[Any], dict[str, Any]] | None = None,
        preprocess_logits_for_metrics: Callable[[torch.Tensor, torch.Tensor], Any] | None = None,
        max_length: int | None = None,
        source_prefix: str | None = None,
        pad_id: int | None = None,
        embedding: nn.Module | None = None,
    ) -> None:
        if not isinstance(task_type, str | None):
            raise UsageError("The Trainer's second argument is the task's name. Pass a tokenizer as tokenizer=.")
        self.args = self.training_args = args = training_args or TrainingArgs()
        refuse_missing(args.log_to_wandb, args.log_to_tb)
        self.processes = Processes.join(args.device)
        self.speaks = self.processes.is_main and not args.silent
        self.output_dir = Path(self.processes.on_main(self._choose_folder))
        device = self.processes.device_name(args.device)
        self.attacks = [] if attack is None or attack == "none" else as_attacks(attack, device=device)
        self.attack = self.attacks[0] if self.attacks else None
        self.eval_attack = self.attack if eval_attack is None else as_attack(eval_attack, device)
        with borrowed_globals(args.random_seed, "model"):
            self.network, self.task, self.train_dataset, self.eval_dataset, self.test_dataset = set_up(
                model,
                tokenizer,
                task_type,
                (train_dataset, eval_dataset, test_dataset),
                data_options or DataOptions(),
                args,
                device,
                {"max_length": max_length, "pad_id": pad_id, "embedding": embedding},
                source_prefix,
            )
        self.model, self.tokenizer, self.task_type = self.network.module, self.network.tokenizer, self.task.name
        self.compute_metrics = compute_metrics
        self.preprocess_logits_for_metrics = preprocess_logits_for_metrics
        self.profile = Profile()
        self.tally = Tally()
        self.plan = make_plan(self)
        if self.eval_attack is not None:
            scoring.evaluation_run(self)
            warn_of_other_language(self.eval_attack, self.train_dataset)
        self.scores: scoring.Scores | None = None
        """What the last `evaluate` measured."""
        self.command: dict[str, Any] | None = None
        """The command-line options that made this run, to be stored with it."""
        self._pause: Callable[[], None] = lambda: None

    def _choose_folder(self) -> str:
        if self.args.output_dir is not None:
            refuse_used_folder(Path(self.args.output_dir), self.args.resume)
            return self.args.output_dir
        return str(Path("outputs", f"{time.strftime('%Y-%m-%d-%H-%M-%S')}-{time.time_ns() // 1000 % 10**6:06d}"))

    def train(self) -> TrainingSummary:
        """Runs to the end, and returns the summary that is also stored as `summary.json`."""
        loop = Loop(self)
        self._pause = loop.stop_if_asked
        try:
            with borrowed_globals(self.args.random_seed):
                return TrainingSummary(loop.run(), final_results(self, loop.state), self.network.label_names)
        finally:
            self._pause = lambda: None

    def evaluate(self) -> float:
        """Scores the validation rows, clean and attacked. The epoch with the largest value is the best model."""
        self.scores = scoring.score(self, self.eval_dataset, self.args.num_eval_adv_examples, self._pause)
        qualities = [self.task.quality(metrics) for metrics in (self.scores.clean, self.scores.robust) if metrics]
        if self.task.spec.has_classes and leans_to_one_class(self.scores.results):
            qualities[1] = 0.0  # No attack can move a constant model, which would otherwise be the best.
        return sum(qualities) / len(qualities)

    def get_optimizer_and_scheduler(
        self, model: nn.Module, num_training_steps: int
    ) -> tuple[torch.optim.Optimizer, Any]:
        """Called once. The scheduler, which may be None, is stepped after each optimizer step."""
        optimizer = build_optimizer(model, self.args)
        return optimizer, linear_schedule(optimizer, self.args.num_warmup_steps, num_training_steps)

    def get_train_dataloader(
        self, dataset: Sequence[Any], adv_dataset: Sequence[Any] | None, batch_size: int
    ) -> Iterable[Any]:
        """Batches of (texts, targets, is_adversarial), from two sequences of (text, label).

        `adv_dataset` is None unless the run attacks in rounds. `batch_size` covers all processes: each takes its share
        of every batch. Called for each epoch, and beforehand to count the steps.
        """
        step_size = batch_size * self.args.gradient_accumulation_steps
        return batches.training_loader(self.task, dataset, adv_dataset or (), batch_size, step_size)

    def get_eval_dataloader(self, dataset: Sequence[Any], batch_size: int) -> Iterable[Any]:
        """Batches of (texts, targets)."""
        return batches.evaluation_loader(self.task, dataset, batch_size)

    def training_step(self, model: nn.Module, tokenizer: Any, batch: Any) -> tuple[torch.Tensor, Any, Any]:
        """One forward pass: (mean loss, predictions, targets). The caller runs backward."""
        texts, targets, is_adversarial = batch = batches.Batch.of(batch)
        losses, predictions = self.task.forward(self.network, texts, targets)
        self.tally.note_rows(losses, batch, lambda part: self.task.size(self.network, part.texts, part.targets))
        weights = torch.where(is_adversarial, self.args.alpha, 1.0).to(losses.device)
        return (losses * weights).sum() / max(1, self.task.size(self.network, texts, targets)), predictions, targets

    def evaluate_step(self, model: nn.Module, tokenizer: Any, batch: Any) -> tuple[Any, Any]:
        """(predictions, targets) for one batch, with dropout and gradients off."""
        texts, targets, _ = batches.Batch.of(batch)
        return self.task.predict(self.network, texts, targets)
