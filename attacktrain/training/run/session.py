"""`Session`: a run that is under way. It keeps the folder, the logs and the checkpoints, and stops when asked."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from time import monotonic, process_time
from typing import Any, NoReturn

import torch

from attacktrain.errors import RunError
from attacktrain.models.batching import keeping_modes
from attacktrain.models.store.saving import save_model
from attacktrain.reporting import terminal
from attacktrain.reporting.files import write_folder
from attacktrain.reporting.result_files import read_results
from attacktrain.reporting.results import AttackResult
from attacktrain.reporting.trackers import TensorBoardTracker, Trackers, WandbTracker
from attacktrain.training.job import Job
from attacktrain.training.metrics import Metrics
from attacktrain.training.run.checkpoints import Checkpoints, read_checkpoint
from attacktrain.training.run.flattening import with_live_objects
from attacktrain.training.run.folder import METRICS_FILE, RunFolder
from attacktrain.training.run.interrupts import Interrupts
from attacktrain.training.run.migrations import comparable
from attacktrain.training.run.state import RunState
from attacktrain.training.run.weights import changing_weights, put_weights

_ROWS_SEARCHED_FOR_EXAMPLES = 1000


class _Abandoned(BaseException):
    """Unwinds an attack, which would take an `Exception` for one row's crash."""


class Session:
    def __init__(self, job: Job, path: Path, metrics: Metrics) -> None:
        self.job, self.args, self.processes, self.metrics = job, job.args, job.processes, metrics
        self.state = RunState()
        self.folder = RunFolder(path, job.processes.is_main)
        self.checkpoints = Checkpoints(path, job.args.max_checkpoints)
        self.interrupts = Interrupts()
        self.trackers = Trackers(job.network.label_names)
        self.parts: dict[str, Any] = {}
        """By name, whatever has a `state_dict`."""
        self.kept: dict[str, Any] = {"best": {}}
        """Weights that are set aside, such as the best epoch's."""
        self.summary: dict[str, Any] | None = None
        """Set once the run has finished."""
        self.saves = True
        self._changing: dict[str, torch.Tensor] = {}
        self._saved_at = monotonic()

    @contextmanager
    def opened(self, settings: dict[str, Any]) -> Iterator[None]:
        """Locks the folder, and turns a request to stop into a checkpoint and a `KeyboardInterrupt`."""
        args, path = self.args, self.folder.path
        with ExitStack() as stack:
            stack.callback(self.folder.close)
            self.summary = self.processes.on_main(lambda: self.folder.open(settings, args.resume, comparable))
            stack.enter_context(keeping_modes(self.job.network.module))
            stack.enter_context(self.trackers)
            stack.enter_context(self.interrupts)
            if self.summary is None and self.processes.is_main and args.log_to_wandb:
                self.trackers.start("wandb", lambda: WandbTracker(path, settings, args.wandb_project))
            self._settings = settings
            try:
                yield
            except _Abandoned:
                self._stop()

    def restore(self, parts: Mapping[str, object]) -> None:
        self.parts = {name: part for name, part in parts.items() if hasattr(part, "state_dict")}
        module, processes, args = self.job.network.module, self.processes, self.args
        self._changing = changing_weights(module)
        if newest := processes.on_main(self.checkpoints.newest_whole):
            contents = processes.on_main(lambda: read_checkpoint(newest))  # Machines need share no disk.
            vars(self.state).update(contents["state"])
            self.load(contents)
            self.kept = contents["kept"]
            if self.job.verbose and self.summary is None:
                print(f"Resuming from {terminal.cell(newest)}.", file=sys.stderr)
        processes.broadcast([*module.parameters(), *module.buffers()])
        if self.summary is None:
            processes.on_main(lambda: self.folder.cut_logs(self.state.file_sizes))
            if processes.is_main and args.log_to_tb:
                place, after = args.tb_log_dir or self.folder.path / "tensorboard", self.state.steps
                start = after if args.resume else None
                self.trackers.start("TensorBoard", lambda: TensorBoardTracker(place, self._settings, start))

    def contents(self) -> dict[str, Any]:
        """The live weights, and each part's state."""
        self._changing |= changing_weights(self.job.network.module)  # One that a hook has since frozen was trained too.
        return {"model": self._changing, **{name: part.state_dict() for name, part in self.parts.items()}}

    def load(self, contents: Mapping[str, Any]) -> None:
        put_weights(self.job.network.module, contents["model"])
        for name in (name for name in self.parts if name in contents):
            self.parts[name].load_state_dict(with_live_objects(contents[name], self.parts[name].state_dict()))

    def read_metrics(self) -> None:
        """Waits for the device. Everything that is saved comes after this, so no weights that are NaN ever are."""
        with self.timed("train"):
            values, rows = self.metrics.read(self.processes)
        self.state.add_all(values)
        if rows:
            self.append_results(f"attack-train-{self.state.epoch}.jsonl", rows)

    def append_results(self, name: str, results: list[AttackResult]) -> None:
        self.folder.append(name, (result.to_dict() for result in results))

    def record(self, results: list[AttackResult], trained_on: int) -> None:
        """What a search made of some training rows."""
        errors = sum(result.status == "errored" for result in results)
        self.state.add_all([("filled_share", trained_on, len(results)), ("errored_rows", errors, 1)])
        self.append_results(f"attack-train-{self.state.epoch}.jsonl", results)

    def log(self, record: dict[str, Any]) -> dict[str, Any]:
        record = {"epoch": self.state.epoch, "step": self.state.steps, **record}
        self.folder.append(METRICS_FILE, [record])
        self.trackers.numbers("train" if record["kind"] == "step" else "epoch", record, self.state.steps)
        return record

    def log_examples(self, validation: list[AttackResult]) -> None:
        epoch = self.state.epoch
        if validation:
            self.append_results(f"attack-eval-{epoch}.jsonl", validation)
        if self.trackers:
            log = self.folder.path / f"attack-train-{epoch}.jsonl"
            trained_on = islice(read_results(log), _ROWS_SEARCHED_FOR_EXAMPLES) if log.exists() else ()
            self.trackers.examples({"train": trained_on, "validation": validation}, epoch, self.state.steps)

    def export(self, name: str, plan: Mapping[str, Any]) -> None:
        def fill(folder: Path) -> None:
            self.job.calibrate()
            self.job.network.record.note_training(plan)
            with self.job.measure.as_saved(self.job.network):
                save_model(self.job.network, folder)

        self.processes.on_main(lambda: write_folder(self.folder.path / name, fill))

    @contextmanager
    def timed(self, activity: str) -> Iterator[None]:
        start, cpu_start = monotonic(), process_time()
        yield
        self.state.add_time(activity, monotonic() - start, process_time() - cpu_start)

    @contextmanager
    def stoppable(self, activity: str) -> Iterator[None]:
        """Work that changes nothing in a checkpoint. A pre-empted machine cannot wait for its end to save one."""
        self.read_metrics()
        with self.timed(activity), self.interrupts.reacting(self._react):
            yield
        if self.interrupts.requested and self.processes.count == 1:  # Some library swallowed the exception.
            raise _Abandoned

    def _react(self) -> None:
        if self.processes.count == 1:
            raise _Abandoned
        if self.processes.is_main:  # The other processes wait for it in their next collective, so it cannot leave yet.
            with suppress(RunError):
                self._save()

    def pause(self, save: bool = False, may_save: bool = True) -> None:
        """A point from which the run can be resumed: stops if asked to, and saves a checkpoint if one is due."""
        minutes = self.args.checkpoint_interval_minutes
        late = may_save and minutes is not None and monotonic() - self._saved_at >= 60 * minutes
        stop, save = self.processes.any(self.interrupts.requested, save or late)
        if stop:
            self._stop()
        if save:
            self.read_metrics()
            self.processes.on_main(self._save)
            self._saved_at = monotonic()

    def _stop(self) -> NoReturn:
        with self.interrupts.reacting(None):
            self.read_metrics()
            self.processes.on_main(self._save)
        folder = shlex.quote(str(self.folder.path))
        stopped = f"Stopped at step {self.state.steps}. To go on, add: --output-dir {folder} --resume"
        raise KeyboardInterrupt(stopped) from None

    def _save(self) -> None:
        if self.saves:
            self.state.file_sizes = self.folder.flush_logs()
            self.checkpoints.save({"state": vars(self.state), "kept": self.kept, **self.contents()}, self.state.steps)
