"""Augmenting a whole table into a file that keeps its other columns and survives a kill."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from attacktrain.attacks.runs import warn_of_other_language
from attacktrain.data import DataOptions, Examples, Table, TableWriter, load_examples, read_table
from attacktrain.data.spans import from_spans
from attacktrain.data.tagged import looks_tagged
from attacktrain.data.token_rows import from_token_rows
from attacktrain.errors import UsageError
from attacktrain.recipes.augmenters.augmenter import CHUNK_ROWS, Augmenter
from attacktrain.reporting import terminal
from attacktrain.reporting.files import FolderLock, check_writable, refuse_changes, replacing, write_json, writing
from attacktrain.task_specs import spec_of

__all__ = ["augment_file"]

AUGMENT_FORMAT = 1


def augment_file(
    augmenter: Augmenter,
    dataset: Any,
    output: str | os.PathLike[str],
    *,
    data_options: DataOptions | None = None,
    split: str | None = None,
    num_examples: int = -1,
    exclude_original: bool = False,
    resume: bool = False,
    silent: bool = False,
) -> dict[str, Any]:
    """Writes each row and then its variants, and returns the counts. A row without a text is only copied.

    Beside the output, `NAME.settings.json` records the settings and how far the last whole chunk reached.

    Args:
        augmenter: Makes the variants.
        dataset: A list of (text, label), a `datasets.Dataset`, a DataFrame, a file, a folder of splits or a hub name.
        output: The file to write.
        data_options: Columns, separator and the like, where a file cannot say.
        split: Of a data set that has several. By default test, else validation, else train.
        num_examples: A seeded sample of this many rows, or -1 for all.
        exclude_original: Write the variants alone.
        resume: Go on from the last whole chunk.
        silent: Show no progress bar.

    Returns:
        `rows_in`, `rows_out` and further counts.
    """
    path = Path(output).expanduser()
    if path.suffix.lower() not in (".csv", ".tsv", ".jsonl"):
        raise UsageError(f"Cannot write {path}: the name must end in .csv, .tsv or .jsonl.")
    check_writable(path, "--output")
    options = DataOptions(**{**vars(data_options or DataOptions()), "labelled": False})
    table = read_table(dataset, options, split)
    _refuse_tagged(table, options)
    examples = load_examples(table, options).sample(num_examples, augmenter.random_seed)
    augmenter.check(examples.text_columns)
    if augmenter.edits:
        warn_of_other_language(augmenter.edits[0], examples)
    row_ids = np.arange(len(table)) if num_examples == -1 else examples.row_ids
    columns = _column_names(table, examples)
    settings = {
        "format_version": AUGMENT_FORMAT,
        "augmenter": augmenter.describe(),
        "data": _fingerprint(table),
        "text_columns": examples.text_columns,
        "num_examples": num_examples,
        "exclude_original": exclude_original,
    }
    record = path.with_name(f"{path.name}.settings.json")
    with ExitStack() as stack:
        stack.callback(FolderLock(path.with_name(f".{path.name}.lock"), path).release)
        done = _progress_so_far(path, record, settings, resume)
        if done["rows_in"] == len(row_ids):  # Whatever the user has done to a finished file since, it stays.
            return _counts(done, table, path, augmenter)
        stack.enter_context(_cut_back(path, done))
        write_json(record, {**settings, "progress": done})
        bar = stack.enter_context(terminal.progress(len(row_ids), augmenter.name, "row", not silent, done["rows_in"]))
        stack.enter_context(writing(path))
        writer = stack.enter_context(TableWriter(path, columns, append=True))
        rows = islice(_chosen_rows(table, row_ids), done["rows_in"], None)
        for start in range(done["rows_in"], len(row_ids), CHUNK_ROWS):
            ids = row_ids[start : start + CHUNK_ROWS].tolist()
            bounds = np.searchsorted(examples.row_ids, [ids[0], ids[-1] + 1])
            chunk = examples[bounds[0] : bounds[1]]
            made = augmenter.stream((text for text, _ in chunk), examples.text_columns, start)
            variants = dict(zip(chunk.row_ids.tolist(), made))
            for row_id, row in zip(ids, rows):
                texts = [(text,) if isinstance(text, str) else text for text in variants.get(row_id, ())]
                written = [] if exclude_original else [row]
                written += [row | dict(zip(examples.text_columns, fields)) for fields in texts]
                for cells in written:
                    writer.write(dict(zip(columns, cells.values())))
                done["rows_out"] += len(written)
                if not texts:
                    done["rows_without_variants"] += 1
            with path.open("ab") as file:
                os.fsync(file.fileno())
            size = path.stat().st_size
            done |= {
                "rows_in": start + len(ids),
                "bytes": size,
                "crc32": _crc(path, done["bytes"], size, done["crc32"]),
            }
            write_json(record, {**settings, "progress": done})
            bar.update(len(ids))
    if done["rows_without_variants"] > done["rows_in"] / 2:
        terminal.warn(f"`{augmenter.name}` found nothing to change in {done['rows_without_variants']} of the rows.")
    return _counts(done, table, path, augmenter)


def _refuse_tagged(table: Table, options: DataOptions) -> None:
    """Tags and offsets would be copied beside words that have changed."""
    labelled = replace(options, labelled=True)
    if spec_of(options.task).has_tags or looks_tagged(from_token_rows(from_spans(table, labelled), labelled), labelled):
        raise UsageError(
            f"`augment` takes no tagged rows, and {table.name} has them. `attacktrain train --recipe deepwordbug` "
            "edits such rows as it trains, and moves their tags along."
        )


def _counts(done: dict[str, int], table: Table, path: Path, augmenter: Augmenter) -> dict[str, Any]:
    counts = {key: rows for key, rows in done.items() if key.startswith("rows")}
    return {**counts, "dropped": dict(table.dropped), "output": str(path), "made_by": augmenter.provenance()}


def _column_names(table: Table, examples: Examples) -> list[str]:
    """A source without a header gets one that says which columns are the text."""
    if table.has_header:
        return table.columns
    several = len(examples.text_columns) > 1
    names = {column: f"sentence{i}" if several else "text" for i, column in enumerate(examples.text_columns, 1)}
    if examples.label_column is not None:
        names[examples.label_column] = "label"
    return [names.get(column, f"column_{column}") for column in table.columns]


def _chosen_rows(table: Table, row_ids: np.ndarray) -> Iterator[dict[str, Any]]:
    chosen = np.zeros(len(table), dtype=bool)
    chosen[row_ids] = True
    return (row for row, wanted in zip(table.rows(), chosen) if wanted)


def _fingerprint(table: Table) -> str:
    digest = hashlib.sha256()
    for row in table.rows():
        digest.update(json.dumps(row, default=str).encode())
    return digest.hexdigest()


def _progress_so_far(path: Path, record: Path, settings: dict[str, Any], resume: bool) -> dict[str, int]:
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return {"rows_in": 0, "rows_out": 0, "rows_without_variants": 0, "bytes": 0, "crc32": 0}
    try:
        stored = json.loads(record.read_text(encoding="utf-8"))
        done = stored["progress"]
    except (OSError, ValueError, KeyError):
        raise UsageError(f"{path} already exists. Choose another --output.") from None
    if not resume:
        raise UsageError(f"{path} already exists. Pass --resume to continue it, or choose another --output.")
    refuse_changes(stored, settings, path)
    return done


def _crc(path: Path, start: int, end: int, crc: int = 0) -> int:
    with path.open("rb") as file:
        file.seek(start)
        for position in range(start, end, 1 << 22):
            crc = zlib.crc32(file.read(min(1 << 22, end - position)), crc)
    return crc


@contextmanager
def _cut_back(path: Path, done: dict[str, int]) -> Iterator[None]:
    """Cuts the output to its last whole chunk. What followed is kept beside it, unless it is written again."""
    size, end = path.stat().st_size if path.exists() else 0, done["bytes"]
    crc = _crc(path, 0, end) if end else 0
    if size < end or done.setdefault("crc32", crc) != crc:
        raise UsageError(f"Cannot resume {path}: it has changed since the last run left it. Choose another --output.")
    if size == end:
        yield
        return
    aside = next(name for n in count(1) if not (name := path.with_name(f"{path.name}.cut-{n}")).exists())
    with replacing(aside) as partial, path.open("rb") as file:
        file.seek(end)
        partial.write_bytes(file.read())
    with writing(path):
        os.truncate(path, end)
    try:
        yield
    finally:
        if _crc(path, end, size) == _crc(aside, 0, size - end):
            aside.unlink()
        else:
            terminal.warn(f"What followed the last whole chunk of {path} has been moved to {aside}.")
