"""`Trainer`: the public face of training, and its five hooks. No other file in `training/` knows it."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from attacktrain.attacks import Attack
from attacktrain.data import DataOptions, Examples
from attacktrain.errors import UsageError, explaining_memory
from attacktrain.filters.choosing import choose_measure
from attacktrain.measures import Measure
from attacktrain.measures.agreement import Agreement
from attacktrain.models.folding import folds
from attacktrain.models.networks.network import Network
from attacktrain.models.processes import Processes
from attacktrain.models.prompt import Prompt
from attacktrain.models.store.loading import as_network
from attacktrain.models.victims.multi_label import Thresholds
from attacktrain.profile import Profile
from attacktrain.recipes import as_attack, as_attacks
from attacktrain.reporting import terminal
from attacktrain.reporting.trackers import refuse_missing
from attacktrain.tasks import Task
from attacktrain.training import batches, budget
from attacktrain.training.adversaries import Adversary
from attacktrain.training.args import TrainingArgs
from attacktrain.training.continuing import Incoming, knows_the_task, settings_for
from attacktrain.training.finish import finish
from attacktrain.training.idle_options import refuse_idle_options
from attacktrain.training.job import Job
from attacktrain.training.loop import Loop
from attacktrain.training.metrics import Metrics
from attacktrain.training.optimizer import build_optimizer, linear_schedule
from attacktrain.training.plan import make_plan
from attacktrain.training.randomness import seed_globals, seeded_rng
from attacktrain.training.reading import fold_if_asked, repair_if_asked
from attacktrain.training.report import summary as report
from attacktrain.training.report.display import TrainingSummary, describe, describe_start
from attacktrain.training.rows import Arranger, Read
from attacktrain.training.run import migrations
from attacktrain.training.run.folder import refuse_used_folder
from attacktrain.training.run.session import Session
from attacktrain.training.run.weights import put_weights
from attacktrain.training.scoring import Scorer, Scores
from attacktrain.training.setup import DEFAULT_MODEL, set_up
from attacktrain.training.small_data import lengthened
from attacktrain.training.step import weighted_loss

__all__ = ["Trainer"]


class Trainer:
    """Trains a model on clean rows and on what an attack finds against its present weights.

    Bad input is refused here, before any training. Subclasses may override five hooks: `get_optimizer_and_scheduler`,
    `get_train_dataloader`, `get_eval_dataloader`, `training_step` and `evaluate_step`.

    Args:
        model: A hub name, a folder, "lstm", "cnn", a Hugging Face model, a wrapper with `.model` and `.tokenizer`, or
            a plain module from ids to logits.
        task_type: A task's name, or a `Task`. By default the model and the labels decide.
        attack: An `Attack`, a recipe's name, or a list of them, of which each row meets one in each epoch. None
            trains without.
        train_dataset: A list of (text, label), a `datasets.Dataset`, a DataFrame, a file, a folder of splits or a hub
            name.
        eval_dataset: Validation rows, which choose the best model. By default the data set's own, or else a tenth of
            the training rows.
        training_args: The run's settings.
        tokenizer: For a model object. A plain module's is any callable from a list of strings to padded ids.
        test_dataset: Rows that are scored once, at the end.
        eval_attack: What measures robustness. By default the first `attack`.
        data_options: Columns, separator and the like, where a file cannot say.
        compute_metrics: From an `EvalPrediction` to further metrics, as in transformers.
        preprocess_logits_for_metrics: Shrinks each batch's logits for `compute_metrics`, as in transformers.
        max_length: The most tokens that the model reads.
        source_prefix: Goes before every input of a generative model, out of an attack's reach.
        pad_id: A plain module's padding id, if it is not 0.
        embedding: A plain module's word embedding layer, if it has several.
        adversary: Your own source of adversarial rows, in place of the attack's. `attack` then only scores.
        prompt: Makes a causal or seq2seq language model a classifier. `{text}` marks where the text goes.
        label_words: Its answer for each class, in the classes' order.
        label_thresholds: For a multi-label model: one probability for every label, or some by name. By default each
            is tuned on the validation rows.
        measure: Your own way to score the model, which then chooses the best epoch.

    Example:
        >>> from attacktrain import Trainer, TrainingArgs
        >>> rows = [("A warm and clever film.", "positive"), ("A dull, lifeless mess.", "negative")] * 8
        >>> args = TrainingArgs(num_epochs=2, output_dir="run", silent=True)
        >>> Trainer("cnn", attack="synonyms", train_dataset=rows, training_args=args).train().steps
        2
    """

    _implied: Sequence[str] = ()
    """Settings that a subclass filled in, and the user did not ask for."""

    @explaining_memory()
    def __init__(
        self,
        model: Any = DEFAULT_MODEL,
        task_type: Task | str | None = None,
        attack: Attack | str | Sequence[Attack | str] | None = None,
        train_dataset: object = None,
        eval_dataset: object = None,
        training_args: TrainingArgs | None = None,
        *,
        tokenizer: Any = None,
        test_dataset: object = None,
        eval_attack: Attack | str | None = None,
        data_options: DataOptions | None = None,
        compute_metrics: Callable[[Any], dict[str, Any]] | None = None,
        preprocess_logits_for_metrics: Callable[[torch.Tensor, torch.Tensor], Any] | None = None,
        max_length: int | None = None,
        source_prefix: str | None = None,
        pad_id: int | None = None,
        embedding: nn.Module | None = None,
        adversary: Adversary | None = None,
        prompt: str | None = None,
        label_words: Sequence[str] | str | None = None,
        label_thresholds: Thresholds | None = None,
        measure: Measure | None = None,
    ) -> None:
        if not isinstance(task_type, Task | str | None):
            raise UsageError("The Trainer's second argument is a task or its name. Pass a tokenizer as tokenizer=.")
        args = training_args or TrainingArgs()
        refuse_missing(args.log_to_wandb, args.log_to_tb)
        self.processes = Processes.join(args.device)
        self.verbose = self.processes.is_main and not args.silent
        self.output_dir = Path(self.processes.on_main(lambda: _choose_folder(args)))
        changes, self._conventions = self.processes.on_main(lambda: migrations.resumed(args, self.output_dir))
        asked = replace(args, **changes)
        self.args = self.training_args = args = asked.with_defaults()
        device = self.processes.device_name(args.device)
        self.attacks = [] if attack is None or attack == "none" else as_attacks(attack, device=device)
        self.attack = self.attacks[0] if self.attacks else None
        self.eval_attack = self.attack if eval_attack is None else as_attack(eval_attack, device)
        sources = (train_dataset, eval_dataset, test_dataset)
        options: dict[str, Any] = {"max_length": max_length, "pad_id": pad_id, "embedding": embedding}
        options["prompt"] = Prompt.of(prompt, label_words)
        with seeded_rng(args.random_seed, "model"):
            self.network, self.task, read, has_a_head = set_up(
                model,
                tokenizer,
                task_type,
                sources,
                data_options or DataOptions(),
                args,
                device,
                options,
                source_prefix,
                label_thresholds,
                self._conventions,
            )
            hardens = bool(self.attacks or adversary or args.method not in (None, "plain"))
            asked = self._arrange(read, has_a_head, hardens, asked)
            self.args = self.training_args = args = asked.with_defaults()
            fold_if_asked(self.network, args, self.attacks)
            if tokenizer is not None and folds(self.network.tokenizer) and not folds(tokenizer):
                terminal.warn(
                    "The model is trained with folding, which your tokenizer lacks. Go on with `trainer.tokenizer`."
                )
            measure = choose_measure(args, [self.network], [*filter(None, [self.eval_attack])], measure)
            measure = measure.bind(self.task, self.network)
            measure.scales_the_margin = self._conventions.scales_the_margin
            self.measure = Agreement(measure) if self.eval_dataset.is_answered().any() else measure
            self.model, self.tokenizer, self.task_type = self.network.module, self.network.tokenizer, self.task.name
            self.compute_metrics, self.preprocess_logits_for_metrics = compute_metrics, preprocess_logits_for_metrics
            self.profile, self._metrics = Profile(), Metrics()
            warnings = self._job().checked_by_measure()
            if self._conventions.reads_in_windows:
                self.measure.prepare(self.network, self.train_dataset, self.eval_dataset, args.window)
            with self.network.unrepaired():
                self.plan = make_plan(self._job(), adversary)
            if self._conventions.refuses_idle_options:
                refuse_idle_options(
                    self.plan, asked, self._implied, self._wants_baseline(), self._overrides("training_step")
                )
            repair_if_asked(self.network, args, self.attacks, self.train_dataset)
        if self._overrides("evaluate") and training_args and training_args.max_changed is not None:
            raise UsageError("An overridden `evaluate` alone chooses the model, so --max-changed cannot apply.")
        if not self._overrides("evaluate"):
            given_validation_rows = sum(len(rows) for rows in read.validation if rows)
            rows = max(len(self.eval_dataset), given_validation_rows)
            is_enough = rows >= self._conventions.validation_rows_for_more_epochs
            self.args = self.training_args = lengthened(self._job(), self.plan, asked, is_enough)
        if self.eval_attack is not None:
            Scorer(self._job(), self).attack_run(aimed=False)
        self._inputs = report.Inputs.of(self._job(), warnings, self._rows.seen)
        if self.processes.is_main:
            for warning in self._inputs.warnings:
                terminal.warn(warning)
        self.scores: Scores | None = None
        """What the last `evaluate` measured."""
        self.command: dict[str, Any] | None = None
        """The command-line options that made this run, to be stored with it."""
        self._pause: Callable[[], None] = lambda: None

    def _arrange(self, read: Read, has_a_head: bool, hardens: bool, asked: TrainingArgs) -> TrainingArgs:
        """Settles the rows, and whether the model is continued. Returns the settings that follow from that."""
        network, task, labelled = self.network, self.task, read.train.labelled
        is_trained = self._conventions.is_trained
        if is_trained is None:
            has_few_labels = not labelled or len(labelled) < len(read.train.unlabelled or ()) / 50
            is_trained = has_a_head and (
                has_few_labels
                or self.processes.on_main(lambda: knows_the_task(network, task, cast(Examples, labelled)))
            )
        if not (labelled or hardens or asked.teacher is not None):
            raise UsageError("Without labels or a recipe, the model has nothing to learn. Choose a --recipe.")
        self._rows = Arranger(network, task, self.args, self._conventions, self.processes, is_trained).arrange(read)
        self.train_dataset, self.eval_dataset, self.test_dataset = self._rows[:3]
        self._is_trained, self._test_was_given = is_trained, any(read.test)
        has_labels = not self.eval_dataset.is_answered().any()
        self._incoming = Incoming(network) if is_trained and (hardens or not has_labels) else None
        if self._incoming and (network.record.label_thresholds or not has_labels):
            network.tunes_thresholds = False
        return settings_for(asked, network, self._incoming is not None, has_labels, bool(labelled))

    @explaining_memory()
    def train(self) -> TrainingSummary:
        """Runs to the end, or on from the newest checkpoint with `resume`.

        Returns:
            The summary, which is also stored as `summary.json`.
        """
        job = self._job()
        session = Session(job, self.output_dir, self._metrics)
        settings = report.settings_of(job, self.plan, self.command) | {"is_trained": self._is_trained}
        with seeded_rng(self.args.random_seed), session.opened(settings):
            loop = Loop(job, self, self.plan, session, self._overrides("training_step"), self._wants_baseline())
            if session.summary is None:
                if self.verbose:
                    print(describe_start(job, self.plan.hardens, loop.has_baseline), file=sys.stderr)
                with self.network.unrepaired():
                    loop.prepare()
                while loop.epochs_remain():
                    # The weights learn slips as they are written, for whoever loads them without the repair.
                    with self.network.unrepaired():
                        loop.train_baseline()
                        loop.teach()
                        loop.train_epoch()
                    loop.end_epoch(*self._score_epoch(session, loop.is_scored))
                session.summary = finish(loop, Scorer(job, self), self._inputs)
            elif loop.epochs_remain() and self.processes.is_main:
                terminal.warn(
                    "This run has finished and its last checkpoint is gone, so the model object does not hold its "
                    f"final weights. They are in {self.output_dir / 'best_model'}."
                )
        summary, kept = session.summary or {}, session.kept
        if self.args.load_best_model_at_end:
            share = (summary.get("trade_off") or {"share": 1.0})["share"]
            put_weights(self.model, budget.blend(kept.get("baseline", {}), kept["best"], share))
        if not summary.get("repair_spelling"):
            self.network.record.spelling = None
        job.calibrate()
        self.measure.fold_threshold_in(self.network)
        described = summary if self.args.load_best_model_at_end else loop.describe_last()
        self.network.record.note_training(described)
        self.network.attach_record()
        results = report.final_results(self.output_dir, summary["split"], summary["best_epoch"])
        summary = TrainingSummary(summary, self.measure, results, self.network.label_names)
        if self.verbose:
            print(describe(summary, self._inputs.warnings, self.args.verbose), file=sys.stderr)
        return summary

    @explaining_memory()
    def evaluate(self) -> float:
        """Scores the validation rows, clean and attacked, and leaves the details in `scores`.

        Returns:
            The mean of the two. A run ranks its epochs by the same mean, under one quick round of edits. If you
            override this, your value alone chooses the model, and `max_clean_drop` plays no part.
        """
        return self._evaluate(Scorer(self._job(), self))

    def _evaluate(self, scorer: Scorer) -> float:
        scores = scorer.score(self.eval_dataset, self.args.num_eval_adv_examples, self._pause)
        self.scores = scores.as_quick() if scorer.is_quick else scores
        return self.measure.quality(scores.figures, scores.results, bool(self.attacks))

    def get_optimizer_and_scheduler(
        self, model: nn.Module, num_training_steps: int
    ) -> tuple[torch.optim.Optimizer, Any]:
        """A hook, called once.

        Args:
            model: The model itself, on its device and with any adapter.
            num_training_steps: The run's optimizer steps.

        Returns:
            The optimizer, and a scheduler or None. The scheduler is stepped after each optimizer step.
        """
        optimizer = build_optimizer(model, self.args, self.plan.embedding_rate)
        return optimizer, linear_schedule(optimizer, self.args.num_warmup_steps, num_training_steps)

    def get_train_dataloader(
        self, dataset: Sequence[Any], adv_dataset: Sequence[Any] | None, batch_size: int
    ) -> Iterable[Any]:
        """A hook, called for each epoch, and beforehand to count the steps.

        Args:
            dataset: The clean rows, as (text, label).
            adv_dataset: The same for adversarial rows. None unless the run attacks in rounds.
            batch_size: For all processes together: each takes its share of every batch.

        Returns:
            Batches of (texts, targets, is_adversarial).
        """
        step_size = batch_size * self.args.gradient_accumulation_steps
        is_train = getattr(dataset, "row_ids", None) is self.train_dataset.row_ids
        tokens = self._token_counts if is_train and not adv_dataset else None
        return batches.training_loader(self.task, dataset, adv_dataset or (), batch_size, step_size, tokens, is_train)

    def get_eval_dataloader(self, dataset: Sequence[Any], batch_size: int) -> Iterable[Any]:
        """A hook, called for each evaluation.

        Args:
            dataset: Validation or test rows, as (text, label).
            batch_size: For one process.

        Returns:
            Batches of (texts, targets).
        """
        return batches.evaluation_loader(self.task, dataset, batch_size)

    def training_step(self, model: nn.Module, tokenizer: Any, batch: Any) -> tuple[torch.Tensor, Any, Any]:
        """A hook for one forward pass. The Trainer runs backward. Overriding it makes each step render its strings.

        Args:
            model: The model to run.
            tokenizer: Its tokenizer.
            batch: (texts, targets, is_adversarial).

        Returns:
            The mean loss, the predictions and the targets.
        """
        batch = batches.Batch.of(batch)
        loss, (_, predictions, _) = weighted_loss(
            self._network(model, tokenizer), self.task, batch, self.args.alpha, self._metrics
        )
        return loss, predictions.cpu() if isinstance(predictions, torch.Tensor) else predictions, batch.targets

    def evaluate_step(self, model: nn.Module, tokenizer: Any, batch: Any) -> tuple[Any, Any]:
        """A hook for one held-out batch, called with dropout and gradients off.

        Args:
            model: The model to run.
            tokenizer: Its tokenizer.
            batch: (texts, targets).

        Returns:
            The predictions and the targets.
        """
        texts, targets, _ = batches.Batch.of(batch)
        return self.task.predict(self._network(model, tokenizer), texts, targets)

    def _job(self) -> Job:
        def aimed(attack: Attack) -> Attack:
            return replace(attack, goal=self.task.goal(attack.goal)).for_task(self.task.spec.name)

        return Job(
            args=self.args,
            network=self.network,
            task=self.task,
            measure=self.measure,
            train=self.train_dataset,
            validation=self.eval_dataset,
            test=self.test_dataset,
            attacks=[*map(aimed, self.attacks)],
            eval_attack=self.eval_attack and aimed(self.eval_attack),
            processes=self.processes,
            profile=self.profile,
            verbose=self.verbose,
            incoming=self._incoming,
            targets=self._rows.targets,
            test_was_given=self._test_was_given,
            reports_validation_rows=not self._conventions.sets_test_rows_aside,
        )

    def _overrides(self, hook: str) -> bool:
        return getattr(getattr(self, hook), "__func__", None) is not _DEFAULTS[hook]

    def _wants_baseline(self) -> bool:
        has_enough_rows = len(self.eval_dataset) >= self._conventions.fewest_rows_for_a_baseline
        can_judge = self.task.metric_is_a_fraction and has_enough_rows and not self._overrides("evaluate")
        return self.args.baseline and (self.plan.hardens or self._incoming is not None) and can_judge

    def _score_epoch(self, session: Session, is_scored: bool) -> tuple[float | None, Scores | None]:
        seed_globals(self.args.random_seed, "evaluate", session.state.epoch)
        self.scores, self._pause = None, lambda: session.pause(may_save=False)
        try:
            with session.stoppable("eval"):
                if not is_scored:
                    return None, Scorer(self._job(), self).score(self.eval_dataset, 0, self._pause)
                score = (
                    self.evaluate() if self._overrides("evaluate") else self._evaluate(Scorer(self._job(), self, True))
                )
                return self.processes.gather(float(score))[0], self.scores
        finally:
            self._pause = lambda: None

    @cached_property
    def _token_counts(self) -> np.ndarray | None:
        if not self._conventions.sorts_by_tokens:
            return None
        with seeded_rng(self.args.random_seed, "lengths"), self.network.unrepaired():
            return batches.token_counts(self.network, self.train_dataset)

    @cached_property
    def _other_networks(self) -> dict[tuple[int, int], Network]:
        return {(id(self.network.module), id(self.network.tokenizer)): self.network}

    def _network(self, model: nn.Module, tokenizer: Any) -> Network:
        """A hook may be handed another model than the one in training, such as a teacher."""
        key = id(model), id(tokenizer)
        if key not in self._other_networks:
            if len(self._other_networks) > 4:
                self._other_networks.popitem()
            if tokenizer is self.tokenizer and type(model) is type(self.model):
                network = copy(self.network)
                network.module = model
            elif (network := as_network(model, tokenizer)) is None:  # type: ignore[assignment]
                raise UsageError(f"The hook was given a {type(model).__name__}, which is no torch module.")
            self._other_networks[key] = network
        return self._other_networks[key]


_DEFAULTS = {"training_step": Trainer.training_step, "evaluate": Trainer.evaluate}


def _choose_folder(args: TrainingArgs) -> str:
    if args.output_dir is not None:
        refuse_used_folder(Path(args.output_dir), args.resume)
        return args.output_dir
    return str(Path("outputs", f"{time.strftime('%Y-%m-%d-%H-%M-%S')}-{time.time_ns() // 1000 % 10**6:06d}"))
