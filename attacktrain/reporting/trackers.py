"""Weights & Biases and TensorBoard: curves, adversarial examples and settings. Neither can end a run."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from textwrap import indent
from typing import Any, Protocol

from attacktrain.errors import UsageError
from attacktrain.reporting import terminal
from attacktrain.reporting.files import write_json
from attacktrain.reporting.results import AttackResult

WANDB_FILE, WANDB_FORMAT = "wandb_run.json", 1
_EXAMPLES_OF_EACH_SPLIT = 25
_TEXT_SETTINGS = ("prompt", "template", "source_prefix", "words", "patterns", "protect", "texts", "entities")
_COLUMNS = ["epoch", "split", "status", "label", "output", "original", "perturbed", "edits", "words_changed"]


def refuse_missing(wandb: bool, tensorboard: bool) -> None:
    for wanted, library, flag in ((wandb, "wandb", "--log-to-wandb"), (tensorboard, "tensorboard", "--log-to-tb")):
        # A folder of logs with the library's name imports as a namespace package, which has no origin.
        if wanted and not getattr(find_spec(library), "origin", None):
            raise UsageError(f"{flag} needs {library}. Install it: pip install 'attacktrain[{library}]'")


class Tracker(Protocol):
    def numbers(self, values: Mapping[str, float], step: int) -> None: ...

    def examples(self, rows: Sequence[Mapping[str, Any]], step: int) -> None: ...

    def close(self, failed: bool) -> None: ...


class WandbTracker:
    """A wandb run that the caller has started is written to, and left open. Its config gains one key, `attacktrain`.

    Rows of the user's data are uploaded only with `texts`, or where ATTACKTRAIN_WANDB_TEXTS is 1.
    """

    def __init__(self, folder: Path, settings: Mapping[str, object], project: str | None, texts: bool = False) -> None:
        self._sends_texts = texts or os.environ.get("ATTACKTRAIN_WANDB_TEXTS") == "1"
        self._defined: set[str] = set()
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # The user asked for a tracker, not for telemetry.
        import wandb

        self._table, self._owns_run = wandb.Table, wandb.run is None
        self._run = wandb.run or wandb.init(
            project=project or os.environ.get("WANDB_PROJECT") or "attacktrain",
            id=self._run_id(folder / WANDB_FILE),
            resume="allow",
            name=os.environ.get("WANDB_NAME") or folder.resolve().name,
            dir=os.environ.get("WANDB_DIR") or str(folder),
            # It would upload all that is printed, and the command line. Both can quote the user's texts.
            settings=None if self._sends_texts else wandb.Settings(console="off", x_disable_meta=True),
        )
        shown = dict(settings) if self._sends_texts else _without_texts(settings)
        self._run.config.update(shown if self._owns_run else {"attacktrain": shown}, allow_val_change=True)

    @staticmethod
    def _run_id(path: Path) -> str:
        if not path.exists():
            run_id = os.environ.get("WANDB_RUN_ID") or secrets.token_hex(6)
            write_json(path, {"format_version": WANDB_FORMAT, "id": run_id})
        return json.loads(path.read_text(encoding="utf-8"))["id"]

    def numbers(self, values: Mapping[str, float], step: int) -> None:
        # wandb drops a step that it has seen, and a resumed run repeats some. So ours is an ordinary field.
        for name in sorted(values.keys() - self._defined):
            self._run.define_metric(name, step_metric="optimizer_step")
        self._defined.update(values)
        self._run.log({**values, "optimizer_step": step})

    def examples(self, rows: Sequence[Mapping[str, Any]], step: int) -> None:
        if not self._sends_texts:
            return
        table = self._table(columns=_COLUMNS, data=[[row[column] for column in _COLUMNS] for row in rows])
        self._run.log({"adversarial_examples": table, "optimizer_step": step})

    def close(self, failed: bool) -> None:
        if self._owns_run:
            self._run.finish(exit_code=int(failed))


def _without_texts(settings: Any) -> Any:
    """Settings hold texts too: a prompt, protected words, and the rows or names that an attack draws from."""
    if isinstance(settings, Mapping):
        return {key: _without_texts(value) for key, value in settings.items() if key not in _TEXT_SETTINGS}
    if isinstance(settings, list | tuple):
        return [_without_texts(value) for value in settings]
    return settings


class TensorBoardTracker:
    def __init__(self, folder: str | Path, settings: Mapping[str, object], resumed_after: int | None) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # The purge hides what a killed run logged after its last checkpoint.
        self._writer = SummaryWriter(str(folder), purge_step=None if resumed_after is None else resumed_after + 1)
        self._text("settings", json.dumps(settings, indent=2).splitlines(), resumed_after or 0)

    def numbers(self, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()

    def examples(self, rows: Sequence[Mapping[str, Any]], step: int) -> None:
        self._text("adversarial_examples", ("{split}, {label}: {edits}".format_map(row) for row in rows), step)

    def _text(self, name: str, lines: Iterable[str], step: int) -> None:
        """Indented, since TensorBoard would read anything else as Markdown."""
        self._writer.add_text(name, indent("\n".join(map(terminal.cell, lines)), "    "), step)
        self._writer.flush()

    def close(self, failed: bool) -> None:
        self._writer.close()


class Trackers:
    """Passes each call to every tracker. One that fails is warned of once, and is tried again at the next call."""

    def __init__(self, label_names: Sequence[str] | None) -> None:
        self.label_names = label_names
        self._open: dict[str, Tracker] = {}
        self._warned: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._open)

    def start(self, name: str, build: Callable[[], Tracker]) -> None:
        try:
            self._open[name] = build()
        except Exception as error:
            self._warn(name, error)

    def numbers(self, group: str, record: Mapping[str, Any], step: int) -> None:
        values = {f"{group}/{k}": v for k, v in record.items() if isinstance(v, int | float) and k != "step"}
        self._each(lambda tracker: tracker.numbers(values, step))

    def examples(self, splits: Mapping[str, Iterable[AttackResult]], epoch: int, step: int) -> None:
        rows = []
        for split, results in splits.items():
            found = (r for r in results if r.status in ("succeeded", "unverified") and r.words_changed)
            rows += [self._row(epoch, split, result) for result in islice(found, _EXAMPLES_OF_EACH_SPLIT)]
        if rows:
            self._each(lambda tracker: tracker.examples(rows, step))

    def _row(self, epoch: int, split: str, result: AttackResult) -> dict[str, Any]:
        """A wandb column has one type, so labels and outputs are strings whatever the task."""

        def name(value: object) -> str:
            return terminal.cell(terminal.name_of(value, self.label_names))

        texts = [text if isinstance(text, str) else " | ".join(text) for text in (result.original, result.perturbed)]
        names = name(result.label), name(result.perturbed_output)
        cells = [epoch, split, result.status, *names, *texts, terminal.marked(result), result.words_changed]
        return dict(zip(_COLUMNS, cells, strict=True))

    def __enter__(self) -> Trackers:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._each(lambda tracker: tracker.close(failed=error_type is not None))

    def _each(self, call: Callable[[Tracker], None]) -> None:
        for name, tracker in self._open.items():
            try:
                call(tracker)
            except Exception as error:
                self._warn(name, error)

    def _warn(self, name: str, error: Exception) -> None:
        if name not in self._warned:
            self._warned.add(name)
            terminal.warn(f"{name} failed ({type(error).__name__}: {error}). The run goes on; see its metrics.jsonl.")
