"""A model's answers for every row of a data set, written beside that row's own columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from attacktrain.data import DataOptions, Table, TableWriter, choose_columns
from attacktrain.data.loading import texts_in
from attacktrain.data.parts import read_parts
from attacktrain.data.tagged import tokens_column
from attacktrain.errors import UsageError
from attacktrain.messages import warn
from attacktrain.reporting import terminal
from attacktrain.reporting.files import check_writable, replacing
from attacktrain.serving import Pipeline
from attacktrain.task_specs import spec_of
from attacktrain.text import Content

_ROWS_A_TICK = 1024


def check_output(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".jsonl"):
        raise UsageError(f"Cannot write {path}: the name must end in .csv, .tsv or .jsonl.")
    if path.exists():
        raise UsageError(f"{path} already exists. Choose another --output.")
    check_writable(path, "--output")


def predict_file(
    answer: Pipeline, dataset: object, path: Path, options: DataOptions, split: str | None, silent: bool
) -> dict[str, Any]:
    """The source is read twice, so that a bad line is refused before any work. The file appears once it is whole."""
    first = next(read_parts(dataset, options, split))
    text_columns, texts_of = _reader(first, options)
    rows, columns, dropped = 0, dict[str, None](), dict[str, int]()
    for part in read_parts(dataset, options, split):
        rows, dropped = rows + len(texts_of(part)), dict(part.dropped)
        columns |= dict.fromkeys(part.columns)
    names = {column: column if first.has_header else _name(column, text_columns) for column in columns}
    added = [_unused(column, set(names.values())) for column in answer.columns]
    unanswered = cut = 0
    with (
        replacing(path, resumable=False) as partial,
        TableWriter(partial, [*names.values(), *added]) as writer,
        terminal.progress(rows, "predicting", "row", not silent) as bar,
    ):
        for cells, texts in _chunks(read_parts(dataset, options, split), texts_of):
            asked = [text for text in texts if text is not None]
            answers = iter(answer(asked))
            for row, text in zip(cells, texts, strict=True):
                values = [None] * len(added) if text is None else answer.cells(next(answers))
                writer.write({names[column]: value for column, value in row.items()} | dict(zip(added, values)))
            unanswered += len(texts) - len(asked)
            cut += answer.network.count_truncated(asked) if asked else 0
            bar.update(len(texts))
    for reason, times in dropped.items():
        warn(f"Dropped {times} rows of {first.name}: {reason}.")
    if unanswered:
        warn(f"{unanswered} of the {rows} rows have no text, and so no prediction.")
    if cut:
        warn(f"{cut} of the {rows} texts are longer than the model reads, so it did not see all of them.")
    counts = {"rows": rows, "rows_without_text": unanswered, "rows_cut": cut, "dropped": dropped}
    return {**counts, "columns": added, "output": str(path)}


Reader = Callable[[Table], list[Content | None]]


def _reader(first: Table, options: DataOptions) -> tuple[tuple[str, ...], Reader]:
    """The text columns, and what gives each row's text: None where it has none."""
    if spec_of(options.task).has_tags and (tokens := tokens_column(first, options)):

        def sentences(part: Table) -> list[Content | None]:
            cells = part.arrow[tokens].to_pylist() if tokens in part.columns else [None] * len(part)
            return [None if words is None else " ".join(map(str, words)) for words in cells]

        return (tokens,), sentences
    columns = choose_columns(first, options).text_columns

    def texts(part: Table) -> list[Content | None]:
        if not set(columns) <= set(part.columns):
            return [None] * len(part)
        rows = zip(*(texts_in(part, column).to_pylist() for column in columns))
        return [None if None in fields else fields[0] if len(fields) == 1 else fields for fields in rows]

    return columns, texts


def _chunks(parts: Iterator[Table], texts_of: Reader) -> Iterator[tuple[list[dict[str, Any]], list[Content | None]]]:
    for part in parts:
        rows, texts = list(part.rows()), texts_of(part)
        for start in range(0, len(rows), _ROWS_A_TICK):
            yield rows[start : start + _ROWS_A_TICK], texts[start : start + _ROWS_A_TICK]


def _name(column: str, text_columns: tuple[str, ...]) -> str:
    """For a source without a header."""
    if column not in text_columns:
        return f"column_{column}"
    return "text" if len(text_columns) == 1 else f"sentence{text_columns.index(column) + 1}"


def _unused(name: str, taken: set[str]) -> str:
    return name if name not in taken else next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in taken)
