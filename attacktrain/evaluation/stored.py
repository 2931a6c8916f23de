"""An attack's results through a file, so that what was found before is read and not found again."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import Any

from attacktrain.attacks.runs import AttackRun
from attacktrain.data import Examples
from attacktrain.engine import run_all
from attacktrain.errors import RunError, UsageError
from attacktrain.reporting.result_files import ResultFile
from attacktrain.reporting.results import AttackResult
from attacktrain.text import Text

_ROWS_ASKED_AGAIN = 16


def stored_results(
    run: AttackRun,
    examples: Examples,
    path: str | os.PathLike[str] | None,
    resume: bool,
    stack: ExitStack,
    rows_may_change: bool = False,
) -> Iterator[AttackResult]:
    """All the results in order, each written to `path` if there is one. `stack` closes the file.

    A resumed run attacks its errored rows again. Scores move with batch shape, so it also starts again at the beginning
    of its last unfinished chunk. `rows_may_change` is for the survivors of another attack, which a retry can add to.
    """
    if not path:
        yield from run.results(examples)
        return
    files: list[ResultFile] = []  # Only the first process has one.

    def answered() -> Iterator[tuple[int, AttackResult]]:
        """By position. A result of a row that is not among the examples has none."""
        stored = files[0].stored()
        positions = {} if files[0].same_rows else {row: at for at, row in enumerate(examples.row_ids.tolist())}
        placed = enumerate(stored) if files[0].same_rows else ((positions.get(r.index, -1), r) for r in stored)
        return ((position, result) for position, result in placed if position >= 0)

    def open_output() -> tuple[int, list[int]]:
        files.append(ResultFile(path, _settings(run, examples), resume, rows_may_change))
        stack.callback(files[0].close)
        sound, end = bytearray(len(examples)), 0
        for position, result in answered():
            if position >= len(examples) or result.index != examples.row_ids[position]:
                raise UsageError(f"Cannot resume {path}: its rows have been edited. Choose another --output.")
            sound[position], end = result.status != "errored", position + 1
        if end and run.victim.fingerprint() is None:
            _refuse_other_answers(run, files[0])
        kept = end if end == len(examples) else end - end % run.chunk_size
        return kept, [position for position in range(kept) if not sound[position]]

    kept, missing = run.processes.on_main(open_output)
    retried = dict(zip(missing, _attack_again(run, examples.select(missing))))

    def start() -> None:
        old = (entry for entry in answered() if entry[0] < kept and entry[0] not in retried)
        files[0].start(result for _, result in merge(old, retried.items(), key=itemgetter(0)))

    run.processes.on_main(start)
    found = (result for file in files for result in islice(file.stored(), kept))
    while chunk := run.processes.on_main(lambda: list(islice(found, run.chunk_size))):
        yield from chunk
    for result in run.results(examples, kept):
        for file in files:
            file.write(result)
        yield result


def _settings(run: AttackRun, examples: Examples) -> dict[str, Any]:
    return {
        "made_by": run.made_by(),
        "attack": run.attack.describe(),
        "weights": run.victim.fingerprint(),
        "label_names": run.victim.label_names,
        "data": examples.fingerprint(),
        "successes_per_example": run.limits.successes,
    }


def _attack_again(run: AttackRun, examples: Examples) -> Iterator[AttackResult]:
    """Unlike `run.results`, this goes on when most rows crash: they may be the few that always will."""
    for first in range(0, len(examples), run.chunk_size):
        chunk = examples[first : first + run.chunk_size]
        yield from run.chunk([(index, *example) for index, example in zip(chunk.row_ids.tolist(), chunk)])


def _refuse_other_answers(run: AttackRun, file: ResultFile) -> None:
    """A function has no weights to compare, so it is asked again about some texts whose answers are stored."""
    sample = [
        result
        for statuses in (("succeeded",), ("failed", "skipped"))
        for result in islice((r for r in file.stored() if r.status in statuses), _ROWS_ASKED_AGAIN)
    ]

    async def answers(result: AttackResult) -> list[Any]:
        probe = run.probe((result.index, result.original, result.label))
        first = await probe.start()
        last = await probe.score_exactly(Text(result.perturbed, run.field_names, run.attack.splitter))
        return [first.score, *(run.attack.goal.report(scored.output) for scored in (first, last))]

    def same(these: list[Any], those: list[Any]) -> bool:
        return all(
            math.isclose(a, b, rel_tol=1e-2, abs_tol=1e-2) if isinstance(a, float) and isinstance(b, float) else a == b
            for a, b in zip(these, those)
        )

    try:
        now = run_all(map(answers, sample))
        stored = ([r.original_score, r.original_output, r.perturbed_output] for r in sample)
        changed = [result for result, old, new in zip(sample, stored, now) if not same(old, new)]
        if not changed or not all(map(same, now, run_all(map(answers, sample)))):  # A random model proves nothing.
            return
    except Exception as error:
        raise RunError(
            f"Cannot resume {file.path}: the model fails on a text that it answered before: {error}"
        ) from error
    raise UsageError(
        f"Cannot resume {file.path}: {run.victim.name} now gives another answer on row {changed[0].index}, so it is "
        "not the model that was attacked. Choose another --output."
    )
