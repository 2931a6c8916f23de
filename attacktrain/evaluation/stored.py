"""An attack's results through a file, so that what was found before is read and not found again."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice

from attacktrain.attacks.runs import AttackRun
from attacktrain.data import Examples
from attacktrain.reporting.result_files import ResultFile, read_results
from attacktrain.reporting.results import AttackResult


def stored_results(
    run: AttackRun, examples: Examples, path: str | os.PathLike[str] | None, resume: bool, stack: ExitStack
) -> Iterator[AttackResult]:
    """All the results in order, each written to `path` if there is one. `stack` closes the file."""
    files: list[ResultFile] = []

    def open_output() -> int:
        if not path:
            return 0
        settings = {
            "made_by": run.made_by(),
            "attack": run.attack.describe(),
            "weights": run.victim.fingerprint(),
            "label_names": run.victim.label_names,
            "data": examples.fingerprint(),
            "successes_per_example": run.limits.successes,
        }
        files.append(ResultFile(path, settings, len(examples), run.chunk_size, resume))
        stack.callback(files[0].close)
        return files[0].kept

    kept = run.processes.on_main(open_output)
    if path and kept:
        found = islice(read_results(path), kept)
        while chunk := run.processes.on_main(lambda: list(islice(found, run.chunk_size))):  # Only it has the file.
            yield from chunk
    for result in run.results(examples, kept):
        for file in files:
            file.write(result)
        yield result
