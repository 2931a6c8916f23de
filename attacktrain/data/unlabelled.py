"""Rows that have no label, and giving them a model's answers as labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from attacktrain.data.columns import choose_columns
from attacktrain.data.examples import Examples
from attacktrain.data.loading import NoLabels, is_empty, is_null, load_examples, texts_in
from attacktrain.data.names import INDEX, plain
from attacktrain.data.options import DataOptions
from attacktrain.data.sources import find_splits, read_table
from attacktrain.data.table import Table
from attacktrain.data.tagged import tokens_column
from attacktrain.errors import UsageError
from attacktrain.task_specs import spec_of

__all__: list[str] = []

NO_COLUMN = "none"
ADVICE = f" If the rows have no labels, pass --label-column {NO_COLUMN}."
_WHY_UNLABELLED = ("no label", "labelled -1", "no tokens or no tags")
Encode = Callable[[Examples], Examples]


class Parts(NamedTuple):
    """A source's rows. A part that would be empty is None."""

    labelled: Examples | None
    unlabelled: Examples | None


class _NoTexts(UsageError):
    pass


def rereadable(source: object) -> object:
    return list(source) if isinstance(source, Iterator) else source


def says_no_labels(options: DataOptions) -> bool:
    return isinstance(options.label_column, str) and options.label_column.casefold() == NO_COLUMN


def has_blanks(rows: Examples) -> bool:
    """Whether some of the source's rows were dropped for want of a label."""
    return any(reason in rows.dropped for reason in _WHY_UNLABELLED)


def load_texts(source: object, options: DataOptions, split: str | None = None) -> Examples:
    """Every row that has a text, without its label."""
    if isinstance(source, Examples):
        return _without_labels(source)
    table, tags = read_table(source, options, split), spec_of(options.task).has_tags
    options = replace(options, labelled=False, label_column=None)
    arrays: list[pa.Array]
    if tags and (tokens := tokens_column(table, options)):
        columns: tuple[str, ...] = (tokens,)
        cells = table.arrow[tokens].to_pylist()
        arrays = [pa.array([" ".join(map(str, words or ())) for words in cells], pa.large_string())]
    else:
        columns = choose_columns(table, options).text_columns
        arrays = [texts_in(table, column) for column in columns]
    if tags:  # A tagged text is its words, with one space between them.
        arrays = [pa.array([" ".join((text or "").split()) or None for text in a.to_pylist()], a.type) for a in arrays]
    blank = pa.nulls(len(table), pa.large_string())
    rows = Examples(table.name, columns, None, np.arange(len(table)), tuple(arrays), blank, blank)
    rows = replace(rows, dropped=dict(table.dropped), notes=table.notes)
    rows = rows.drop(np.any([is_null(array) for array in arrays], 0), "no text")
    if not len(rows) or all(map(is_empty, arrays)):
        raise _NoTexts(f"No row of {table.name} has a text in {columns[0]!r}. Check --text-column.")
    return rows


def load_parts(source: object, options: DataOptions, split: str | None, encode: Encode) -> Parts:
    """The rows with labels, which `encode` puts in a model's terms, and those without."""
    source = rereadable(source)
    if says_no_labels(options):
        return Parts(None, load_texts(source, options, split))
    try:
        rows = load_examples(source, options, split)
    except UsageError as error:
        return Parts(None, _if_unlabelled(source, options, split, encode, error))
    if rows.label_column is None:
        return Parts(None, rows)
    try:
        encoded = encode(rows)
    except UsageError as error:
        if options.label_column is not None:
            raise
        raise type(error)(error.args[0] + ADVICE) from None
    if not has_blanks(encoded):
        return Parts(encoded, None)
    texts = rows
    if spec_of(options.task).has_tags and not isinstance(source, Examples):  # Its texts are made with their tags.
        texts = load_texts(table_of(rows, source, options), options)
    has_text = ~np.any([is_null(array) for array in texts.text_arrays], 0)
    blank = np.flatnonzero((is_null(rows.label_array) | is_null(encoded.label_array)) & has_text)
    if not len(blank):
        return Parts(encoded, None)
    dropped = {reason: count for reason, count in encoded.dropped.items() if reason not in _WHY_UNLABELLED}
    if lost := sum(encoded.dropped.values()) - sum(dropped.values()) - len(blank):
        dropped["no text"] = dropped.get("no text", 0) + lost
    return Parts(replace(encoded, dropped=dropped), _without_labels(replace(texts, row_ids=blank, dropped={})))


def _if_unlabelled(
    source: object, options: DataOptions, split: str | None, encode: Encode, error: UsageError
) -> Examples:
    """The texts, if the reason for `error` is that no column holds labels that the model has."""
    if isinstance(error, NoLabels):
        return load_texts(source, options, split)
    try:
        table = read_table(source, options, split)
        texts = load_texts(table, options)
        is_nested = pa.types.is_nested(table.arrow[texts.text_columns[0]].type)
        named = None if is_nested else choose_columns(table, replace(options, labelled=False)).label_column
    except _NoTexts:
        raise
    except UsageError:
        raise error from None
    others = [column for column in table.columns if column not in texts.text_columns]
    if named and table.arrow[named].null_count == len(table):
        return texts
    has_lists = is_nested and any(pa.types.is_nested(table.arrow[column].type) for column in others)
    if options.label_column is not None or named or has_lists:
        raise error

    def fits(column: str) -> bool:
        try:
            encode(load_examples(table, replace(options, text_columns=texts.text_columns, label_column=column)))
        except UsageError:
            return False
        return True

    if any(fits(column) for column in others if not INDEX.fullmatch(plain(column))):
        raise UsageError(error.args[0] + ADVICE) from None
    return texts


def table_of(rows: Examples, source: object, options: DataOptions) -> Table:
    """The split of `source` that the rows were read from, with all its columns."""
    readers = {} if isinstance(source, Examples) else find_splits(source, options)
    for read in readers.values():
        table = read()
        if table.name == rows.name and len(table) == len(rows.label_array):
            return table
    raise UsageError(f"The other columns of {rows.name} are not at hand. Give a file, a DataFrame or a data set.")


def _without_labels(rows: Examples) -> Examples:
    blank = pa.nulls(len(rows.label_array), pa.large_string())
    return replace(rows, label_column=None, label_array=blank, spelling_array=blank, label_names=None)


def with_answers(rows: Examples, answers: Sequence[Any], task: str, names: Sequence[str] | None) -> Examples:
    """The rows with a model's answers as their labels. One that it did not answer is dropped."""
    spec, positions = spec_of(task), np.full(len(rows.label_array), -1)
    positions[rows.row_ids] = np.arange(len(rows))
    if spec.has_tags:
        kind = pa.large_list(pa.list_(pa.large_string()))
    elif spec.has_label_sets:
        kind = pa.list_(pa.int8(), len(next(answer for answer in answers if answer is not None)))
    else:
        kind = pa.int64() if spec.has_classes else pa.float64()
    labels = pa.array(answers, kind).take(pa.array(positions, mask=positions < 0))
    answered = replace(
        rows,
        label_column="answer",
        label_array=labels,
        label_names=tuple(names) if names and not spec.has_tags else None,
        answered=positions >= 0,
    )
    return answered.drop(np.array([answer is None for answer in answers]), "no label, and no answer from the model")


def joined(first: Examples, second: Examples, same_source: bool) -> Examples:
    """`first` and then `second`, whose labels are answers. Rows of another source are numbered on from the first's."""
    if len(first.text_columns) != len(second.text_columns):
        raise UsageError(f"{first.name} and {second.name} differ in their number of text columns. Give them the same.")
    size, more = len(first.label_array), len(second.label_array)
    answered = np.zeros(size, bool) if first.answered is None else first.answered
    pick, new_rows = np.arange(size + more), second.row_ids + size
    if same_source:
        pick, new_rows = np.arange(size), second.row_ids
        pick[new_rows] += size

    def both(old: pa.Array, new: pa.Array) -> pa.Array:
        return pa.concat_arrays([old, new.cast(old.type)]).take(pick)

    return replace(
        first,
        row_ids=np.concatenate([first.row_ids, new_rows]),
        text_arrays=tuple(map(both, first.text_arrays, second.text_arrays)),
        label_array=both(first.label_array, second.label_array),
        spelling_array=both(first.spelling_array, pa.nulls(more, first.spelling_array.type)),
        answered=np.concatenate([answered, np.ones(more, bool)])[pick],
    )
