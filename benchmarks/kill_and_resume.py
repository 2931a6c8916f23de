"""Kills training with SIGKILL at random moments, resumes it each time, and compares it with an unbroken run.

    python benchmarks/kill_and_resume.py [--kills 20] [--rows 96] [--seed 0]

The moments are drawn from the unbroken run's timeline, evenly from each kind of work. Every attempt is a fork of this
process, which saves importing torch again. Exits 1 unless the weights and the logs are the same, byte for byte.
"""

import argparse
import hashlib
import os
import random
import signal
import sys
import tempfile
import time
import traceback
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

from tiny_models import demo_rows, tiny_bert, tiny_cnn

from attacktrain import Trainer, TrainingArgs
from attacktrain.training.adversaries import SearchAdversary, edit_table
from attacktrain.training.run.checkpoints import Checkpoints
from attacktrain.training.run.session import Session
from attacktrain.training.step import Stepper

WORK = {
    "attack": (SearchAdversary, "_attack"),
    "table": (edit_table.EditTable, "make"),
    "checkpoint": (Checkpoints, "save"),
    "step": (Stepper, "step"),
    "evaluation": (Trainer, "evaluate"),
    "export": (Session, "export"),
}
MODELS = {"Hugging Face": tiny_bert, "plain module": tiny_cnn}
METHODS = {"edit table": {}, "rounds": {"method": "plain", "query_budget_train": 30}}
COMPARED = ("*_model/model.safetensors", "*.jsonl")

Moment = tuple[str, int, int, int]
"""A kind of work, and the run's epoch (negative in the baseline), steps and rows when it began."""


def train(model: str, method: str, rows: int, folder: Path, watch: Callable[[Moment], Any]) -> None:
    """Each piece of work is done inside the context that `watch` gives for it."""
    args = TrainingArgs(
        num_epochs=3,
        per_device_train_batch_size=8,
        learning_rate=3e-3,
        num_eval_adv_examples=4,
        query_budget=30,
        checkpoint_interval_steps=2,
        logging_interval_step=3,
        output_dir=str(folder),
        resume=True,
        silent=True,
        **METHODS[method],
    )
    data = {"train_dataset": demo_rows()[:rows], "eval_dataset": demo_rows("validation")[:16]}
    os.environ["ATTACKTRAIN_CACHE"] = str(folder.with_suffix(".cache"))
    trainer, sessions = Trainer(attack="synonyms", training_args=args, **data, **MODELS[model]()), list[Session]()
    start_session = Session.__init__

    def keep_session(session: Session, *arguments: Any) -> None:
        start_session(session, *arguments)
        sessions.append(session)

    def watched(kind: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            state = sessions[0].state
            # The first row of a part of the table names it. Otherwise only a round's rows move between steps.
            rows = zlib.crc32(arguments[1][0].encode()) if kind == "table" else state.attacked_rows * (kind == "attack")
            with watch((kind, -state.epoch if state.in_baseline else state.epoch, state.steps, rows)):
                return work(*arguments)

        return call

    with ExitStack() as stack:
        stack.enter_context(patch.object(Session, "__init__", keep_session))
        # So that a round and a table have a middle.
        stack.enter_context(patch.object(SearchAdversary, "chunk_size", max(1, rows // 4)))
        stack.enter_context(patch.object(edit_table, "ROWS_IN_A_PART", max(1, rows // 4)))
        for kind, (owner, name) in WORK.items():
            stack.enter_context(patch.object(owner, name, watched(kind, getattr(owner, name))))
        trainer.train()


def timeline(run: Callable[..., None], folder: Path) -> dict[Moment, float]:
    """The seconds that each piece of work takes in an unbroken run, in order."""
    seconds: dict[Moment, float] = {}

    @contextmanager
    def watch(moment: Moment) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds.setdefault(moment, time.perf_counter() - start)

    run(folder, watch)
    return seconds


def attempt(run: Callable[..., None], folder: Path, target: Moment | None, delay: float) -> None:
    """Resumes in a new process, and kills it `delay` into the target; with no target, lets it finish."""
    began, announce = os.pipe()

    @contextmanager
    def watch(moment: Moment) -> Iterator[None]:
        if moment == target:
            os.write(announce, b".")
        yield
        if moment == target:  # On a busy machine the kill is late, and the run must not get past the next target.
            time.sleep(600)

    if not (child := os.fork()):
        try:
            run(folder, watch)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(announce)
    if os.read(began, 1):
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    os.close(began)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code != (-signal.SIGKILL if target else 0):
        sys.exit(f"The attempt that was to end at {target or 'the end'} exited with {code}.")


def choose(moments: list[Moment], count: int, rng: random.Random) -> list[Moment]:
    """`count` of them in order, taking each kind in turn."""
    turns = {}
    for place, kind in enumerate(WORK):
        own = [moment for moment in moments if moment[0] == kind]
        turns |= {moment: (turn, place) for turn, moment in enumerate(rng.sample(own, len(own)))}
    return sorted(sorted(moments, key=turns.__getitem__)[:count], key=moments.index)


def digests(folder: Path) -> dict[str, str]:
    paths = sorted(path for pattern in COMPARED for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def check(model: str, method: str, options: argparse.Namespace, rng: random.Random) -> bool:
    def run(folder: Path, watch: Callable[[Moment], Any]) -> None:
        train(model, method, options.rows, folder, watch)

    with tempfile.TemporaryDirectory() as scratch:
        unbroken, broken = Path(scratch, "unbroken"), Path(scratch, "broken")
        seconds = timeline(run, unbroken)
        targets, torn = choose(list(seconds), options.kills, rng), 0
        for target in targets:
            attempt(run, broken, target, rng.uniform(0, seconds[target]))
            torn += any(broken.glob(".partial-*")) or any(broken.glob(".old-*"))
        attempt(run, broken, None, 0)
        expected, found = digests(unbroken), digests(broken)
    differing = sorted(name for name in expected | found if expected.get(name) != found.get(name))
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(kind for kind, *_ in targets).most_common())
    verdict = f"DIFFERENT {differing}" if differing else f"identical ({expected['last_model/model.safetensors'][:12]})"
    print(
        f"{model}, {method}: {len(targets)} kills ({kinds}), {torn} left a folder half written: {verdict}", flush=True
    )
    return not differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=20, help="for each model and method")
    parser.add_argument("--rows", type=int, default=96)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    verdicts = [check(model, method, options, rng) for model, method in product(MODELS, METHODS)]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
