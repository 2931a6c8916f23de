"""The training loop, and saving and restoring its place."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from time import monotonic, process_time
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from attacktrain.errors import RunError
from attacktrain.evaluation import lineage
from attacktrain.reporting import read_results, terminal
from attacktrain.reporting.files import write_folder
from attacktrain.reporting.trackers import TensorBoardTracker, Trackers, WandbTracker
from attacktrain.training import records, scoring, summary
from attacktrain.training.batches import AdversarialRows
from attacktrain.training.checkpoints import Checkpoint, Checkpoints, read_checkpoint
from attacktrain.training.epochs import Epochs
from attacktrain.training.flattening import with_live_objects
from attacktrain.training.interrupts import Interrupts
from attacktrain.training.outcome import describe, describe_epoch
from attacktrain.training.randomness import seed_globals
from attacktrain.training.run_folder import METRICS_FILE, RunFolder
from attacktrain.training.state import RunState
from attacktrain.training.steps import Stepper
from attacktrain.training.weights import changing_weights, copy_weights, put_weights

if TYPE_CHECKING:
    from attacktrain.training.trainer import Trainer


_ROWS_SEARCHED_FOR_EXAMPLES = 1000


class _Abandoned(BaseException):
    """Unwinds an attack, which would take an `Exception` for one row's crash."""


class Loop:
    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.args, self.model, self.processes = trainer, trainer.args, trainer.model, trainer.processes
        self.state = RunState()
        self.folder = RunFolder(trainer.output_dir, self.processes.is_main)
        self.checkpoints = Checkpoints(trainer.output_dir, self.args.max_checkpoints)
        self.epochs = Epochs(trainer, self.state, self.folder, self._stoppable)
        self.interrupts = Interrupts()
        self.best_weights: dict[str, torch.Tensor] = {}
        self.trackers = Trackers(trainer.network.label_names)
        self._changing: dict[str, torch.Tensor] = {}
        self._training_is_over = False
        self._saved_at = monotonic()

    def run(self) -> dict[str, Any]:
        with ExitStack() as stack:
            stack.callback(self.folder.close)
            settings = summary.settings_of(self.trainer)
            outcome = self.processes.on_main(lambda: self.folder.open(settings, self.args.resume))
            self.step_counts = self.epochs.count_steps()
            self.stepper = Stepper(self.trainer, sum(self.step_counts))
            self._restore(finished=outcome is not None)
            if outcome is None:
                for part in self.model.modules():
                    stack.callback(setattr, part, "training", part.training)
                stack.enter_context(self.trackers)
                self._start_trackers(settings)
                with self.interrupts:
                    try:
                        self._train()
                        outcome = self._finish()
                    except _Abandoned:
                        self._stop()
        if self.args.load_best_model_at_end:
            put_weights(self.model, self.best_weights)
        if self.trainer.speaks:
            print(describe(outcome), file=sys.stderr)
        return outcome

    def _start_trackers(self, settings: dict[str, Any]) -> None:
        args, folder = self.args, self.folder.path
        if self.processes.is_main and args.log_to_wandb:
            self.trackers.start("wandb", lambda: WandbTracker(folder, settings, args.wandb_project))
        if self.processes.is_main and args.log_to_tb:
            place, resumed_after = args.tb_log_dir or folder / "tensorboard", self.state.steps if args.resume else None
            self.trackers.start("TensorBoard", lambda: TensorBoardTracker(place, settings, resumed_after))

    def _train(self) -> None:
        state, args = self.state, self.args
        clean_steps = sum(self.step_counts[: args.num_clean_epochs])
        while self._epochs_remain():
            self.epochs.run_round(lambda: self._save_if_due(args.checkpoint_interval_steps is not None))
            self.model.train()
            title, steps = f"epoch {state.epoch}/{args.num_epochs}", self.step_counts[state.epoch - 1]
            with terminal.progress(steps, title, "step", self.trainer.speaks, state.steps_in_epoch) as bar:
                for batches, twins in self.epochs.remaining_steps():
                    seed_globals(args.random_seed, "step", state.steps, self.processes.rank)
                    rate = float(self.stepper.optimizer.param_groups[0]["lr"])
                    progress = (state.steps + 1 - clean_steps) / max(1, sum(self.step_counts) - clean_steps)
                    with self._timed("train"):
                        for entry in self.stepper.step(
                            batches, twins, self.epochs.is_adversarial(state.epoch), progress
                        ):
                            state.add(*entry)
                    state.steps += 1
                    state.steps_in_epoch += 1
                    bar.update()
                    if _falls_on(state.steps, args.logging_interval_step):
                        self._log({"kind": "step", "learning_rate": rate, **state.take_means("step")})
                    self._save_if_due(_falls_on(state.steps, args.checkpoint_interval_steps))
            self._end_epoch()

    def _end_epoch(self) -> None:
        state, trainer = self.state, self.trainer
        seed_globals(self.args.random_seed, "evaluate", state.epoch)
        trainer.scores = None
        with self._stoppable("eval"):
            score = self.processes.gather(float(trainer.evaluate()))[0]
        scores: scoring.Scores | None = trainer.scores
        record = {"score": score, **state.take_means("epoch"), **(scores.to_dict() if scores else {})}
        state.history.append(self._log({"kind": "epoch", **record}))
        if scores and scores.results:
            self.folder.append(f"attack-eval-{state.epoch}.jsonl", (result.to_dict() for result in scores.results))
        if self.trackers:
            log = self.folder.path / f"attack-train-{state.epoch}.jsonl"
            trained_on = islice(read_results(log), _ROWS_SEARCHED_FOR_EXAMPLES) if log.exists() else ()
            splits = {"train": trained_on, "validation": scores.results if scores else ()}
            self.trackers.examples(splits, state.epoch, state.steps)
        if trainer.speaks:
            print(describe_epoch(state.history[-1], trainer.task.metric), file=sys.stderr)
        if state.best_score is None or score > state.best_score:
            state.best_score, state.best_epoch = score, state.epoch
            self.best_weights = copy_weights(self.model)
            self._export("best_model", state.epoch)
        state.epoch, state.steps_in_epoch = state.epoch + 1, 0
        self._save_if_due(not self._epochs_remain() or _falls_on(state.epoch - 1, self.args.checkpoint_interval_epochs))

    def _epochs_remain(self) -> bool:
        patience, done = self.args.early_stopping_epochs, self.state.epoch - 1
        return done < self.args.num_epochs and (patience is None or done - self.state.best_epoch < patience)

    def _finish(self) -> dict[str, Any]:
        trainer, test_scores = self.trainer, None
        self._training_is_over = True
        if self.args.save_last:
            self._export("last_model", self.state.epoch - 1)
        last_weights = copy_weights(self.model)
        put_weights(self.model, self.best_weights)
        try:
            # Again, in case a run that was killed had got further than this one did.
            self._export("best_model", self.state.best_epoch)
            if trainer.test_dataset is not None:
                seed_globals(self.args.random_seed, "test")
                with self._stoppable("eval"):
                    test_scores = scoring.score(
                        trainer, trainer.test_dataset, self.args.num_test_adv_examples, self.stop_if_asked
                    )
                self.folder.append("attack-test.jsonl", (result.to_dict() for result in test_scores.results))
        finally:
            put_weights(self.model, last_weights)
        return self.processes.on_main(lambda: self._write_up(test_scores))

    def _write_up(self, test_scores: scoring.Scores | None) -> dict[str, Any]:
        trainer, folder = self.trainer, self.folder.path
        hashes = lineage.row_hashes(trainer.train_dataset)
        lineage.write_rows(folder, hashes)
        results = summary.final_results(trainer, self.state)
        outcome = summary.summarise(trainer, self.state, self.stepper.precision, test_scores, results, hashes)
        evaluation = records.as_evaluation(outcome, results, trainer.network.label_names)
        evaluation.write_report(folder / records.REPORT_FILE)
        records.write_card(folder / "best_model", evaluation)
        self.trackers.numbers("best", outcome | {"format_version": None}, self.state.steps)
        self.folder.finish(outcome)
        return outcome

    def _log(self, record: dict[str, Any]) -> dict[str, Any]:
        record = {"epoch": self.state.epoch, "step": self.state.steps, **record}
        self.folder.append(METRICS_FILE, [record])
        self.trackers.numbers("train" if record["kind"] == "step" else "epoch", record, self.state.steps)
        return record

    def _export(self, name: str, epoch: int) -> None:
        def fill(folder: Path) -> None:
            plan = self.trainer.plan.describe(attacked=epoch > self.args.num_clean_epochs)
            self.trainer.network.save(folder)
            lineage.write_lineage(folder, plan["method"], plan["trained_against"])

        self.processes.on_main(lambda: write_folder(self.folder.path / name, fill))

    @contextmanager
    def _timed(self, activity: str) -> Iterator[None]:
        start, cpu_start = monotonic(), process_time()
        yield
        self.state.cpu_seconds[activity] += process_time() - cpu_start
        self.state.seconds[activity] += monotonic() - start

    @contextmanager
    def _stoppable(self, activity: str) -> Iterator[None]:
        """Work that changes nothing in a checkpoint. A pre-empted machine cannot wait for its end to save one."""
        with self._timed(activity), self.interrupts.reacting(self._react):
            yield
        if self.interrupts.requested and self.processes.count == 1:  # Some library swallowed the exception.
            raise _Abandoned

    def _react(self) -> None:
        if self.processes.count == 1:
            raise _Abandoned
        if self.processes.is_main:  # The others expect it at their next meeting, so it saves now and stops then.
            with suppress(RunError):
                self._save()

    def stop_if_asked(self) -> None:
        if any(self.processes.gather(self.interrupts.requested)):
            self._stop()

    def _stop(self) -> NoReturn:
        with self.interrupts.reacting(None):
            self.processes.on_main(self._save)
        folder = shlex.quote(str(self.folder.path))
        stopped = f"Stopped at step {self.state.steps}. To go on, add: --output-dir {folder} --resume"
        raise KeyboardInterrupt(stopped) from None

    def _save_if_due(self, due: bool) -> None:
        self.stop_if_asked()
        minutes = self.args.checkpoint_interval_minutes
        if any(self.processes.gather(due or (minutes is not None and monotonic() - self._saved_at >= 60 * minutes))):
            self.processes.on_main(self._save)
            self._saved_at = monotonic()

    def _save(self) -> None:
        if self._training_is_over:  # It ended with a checkpoint, and the model may now hold the best epoch's weights.
            return
        self.state.file_sizes = self.folder.flush_logs()
        self._changing |= changing_weights(self.model)  # A weight that a hook has since frozen was trained too.
        parts = {name: part.state_dict() for name, part in self.stepper.stateful_parts().items()}
        contents = {
            "state": vars(self.state),
            "model": self._changing,
            "best": self.best_weights,
            **parts,
        }
        adversarial = self.epochs.adversarial
        self.checkpoints.save(
            Checkpoint(contents, None if adversarial is None else adversarial.texts), self.state.steps
        )

    def _restore(self, finished: bool) -> None:
        self._changing = changing_weights(self.model)
        if newest := self.processes.on_main(self.checkpoints.newest_whole):
            contents, texts = self.processes.on_main(lambda: read_checkpoint(newest))  # Machines need share no disk.
            vars(self.state).update(contents["state"])
            put_weights(self.model, contents["model"])
            self.best_weights = contents["best"]
            for name, part in self.stepper.stateful_parts().items():
                part.load_state_dict(with_live_objects(contents[name], part.state_dict()))
            if texts is not None:
                self.epochs.adversarial = AdversarialRows(self.epochs.slots_of_round(self.state.round_epoch), texts)
            if self.trainer.speaks and not finished:
                print(f"Resuming from {terminal.cell(newest)}.", file=sys.stderr)
        self.processes.share([*self.model.parameters(), *self.model.buffers()])
        if not finished:
            self.processes.on_main(lambda: self.folder.cut_logs(self.state.file_sizes))
        elif self._epochs_remain() and self.processes.is_main:
            terminal.warn(
                "This run has finished and its last checkpoint is gone, so the model object does not hold its final "
                f"weights. They are in {self.folder.path / 'best_model'}."
            )


def _falls_on(count: int, interval: int | None) -> bool:
    return interval is not None and count % interval == 0
