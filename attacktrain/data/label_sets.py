"""Multi-label data: a list of labels in each row, or a yes/no column for each label."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from attacktrain.data import names
from attacktrain.data.columns import NO, UNRATED, YES, YesNoColumns, choose_columns, find_column
from attacktrain.data.examples import Examples
from attacktrain.data.labels import LabelsDoNotFit, natural_order
from attacktrain.data.limits import MAX_LABELS
from attacktrain.data.lists import cells_of, is_list, parsed
from attacktrain.data.options import DataOptions
from attacktrain.data.soft_labels import GIVEN_FROM
from attacktrain.data.table import SAMPLE_ROWS, Table, as_strings, batched, spell
from attacktrain.errors import UsageError
from attacktrain.label_names import label_key
from attacktrain.messages import listing

__all__: list[str] = []

_SETS = pa.large_list(pa.large_string())
_BETWEEN_LABELS = re.compile("[,;|]")


def has_label_sets(examples: Examples) -> bool:
    return examples.label_array.type == _SETS


def _answers(table: Table, column: str) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(as_strings(table.arrow[column]))).fill_null("")


def yes_no_columns(table: Table, options: DataOptions) -> list[str]:
    """Those that --label-column lists; else those that stand where one column of labels would."""
    if options.label_column not in (None, *table.columns) and "," in str(options.label_column):
        listed = [find_column(table, name.strip(), "--label-column") for name in str(options.label_column).split(",")]
    else:
        try:
            choose_columns(table, options)
            return []
        except YesNoColumns as found:
            listed = found.columns
    if options.task is None:
        for column in listed:
            _refuse_shares(table, column)
    return listed


def _shares(table: Table, column: str) -> dict[str, float]:
    """The answers that are neither yes nor no, but a number between the two."""
    others = set(pc.unique(_answers(table, column)).to_pylist()) - {*YES, *NO}
    return {cell: float(cell.replace(",", ".")) for cell in others if names.is_share(cell)}


def _refuse_shares(table: Table, column: str) -> None:
    if shares := [cell for cell, share in _shares(table, column).items() if 0 < share < 1]:
        answers = _answers(table, column)
        row = pc.index(pc.is_in(answers, pa.array(shares, answers.type)), True).as_py()
        raise UsageError(
            f"{table.name}, data row {row} (from 0): {column!r} holds {answers[row].as_py()!r}. If that is a share or "
            f"a probability, pass --task multi-label, which gives a row each label from {GIVEN_FROM} up."
        )


def with_one_label_column(table: Table, columns: list[str]) -> Table:
    """`table` with the list of each row's labels in place of their columns. A row with a gap in them has none."""
    marks, missing = [], np.zeros(len(table), bool)
    for column in columns:
        answers, shares = _answers(table, column), _shares(table, column)
        high = [cell for cell, share in shares.items() if share >= GIVEN_FROM]
        yes, no, unlabelled = (
            pc.is_in(answers, pa.array(known, answers.type)).to_numpy(zero_copy_only=False)
            for known in ((*YES, *high), (*NO, *shares), UNRATED)
        )
        if len(strays := np.flatnonzero(~(yes | no | unlabelled))):
            raise UsageError(
                f"{table.name}, data row {strays[0]} (from 0): {column!r} holds {listing([answers[strays[0]].as_py()])}"
                ", and a label's column takes 0 or 1. Correct it, or list the right columns with --label-column."
            )
        marks.append(yes)
        missing |= unlabelled
    rows, ids = np.nonzero(np.stack(marks, 1))
    offsets = pa.array(np.searchsorted(rows, np.arange(len(table) + 1)), pa.int64())
    sets = pa.LargeListArray.from_arrays(
        offsets, pa.array(columns, pa.large_string()).take(ids), mask=pa.array(missing)
    )
    name = ",".join(columns)
    arrow = table.arrow
    for column in columns:  # They keep their places, so that --text-column's positions hold.
        arrow = arrow.set_column(table.columns.index(column), column, pa.nulls(len(table)))
    return replace(table, arrow=arrow.append_column(name, sets), label_names={name: columns})


def set_in(spellings: Sequence[str]) -> str | None:
    """A label that is written as a list, or joins parts that each turn up in other labels too."""
    labels = {label.casefold(): label for label in spellings}
    parts = {label: {part.strip(" []'\"") for part in _BETWEEN_LABELS.split(label)} for label in labels}
    uses = Counter(part for found in parts.values() for part in found)
    for label, found in parts.items():
        listed = parsed(label)
        if (isinstance(listed, list) and len(listed) > 1) or (len(found) > 1 and all(uses[p] > 1 for p in found)):
            return labels[label]
    return None


def holds_sets(table: Table, column: str) -> bool:
    """Whether the cells leave no doubt that they are sets of labels. "1,2" may as well be a number."""
    if is_list(table.arrow[column].type):
        return column in table.label_names or (pc.max(pc.list_value_length(table.arrow[column])).as_py() or 0) > 1
    if not pa.types.is_large_string(table.arrow[column].type) and not pa.types.is_string(table.arrow[column].type):
        return False
    spellings = pc.unique(table.arrow[column]).drop_null()[:SAMPLE_ROWS].to_pylist()
    found = set_in(spellings)
    return bool(found and not names.is_number(found)) and not any(
        map(names.is_sentence, chain(*map(_names_in, spellings)))
    )


def _names_in(cell: str) -> list[str]:
    return _listed(parsed(cell)) or []


def label_sets(table: Table, column: str) -> tuple[pa.Array, tuple[str, ...] | None]:
    """Each row's labels, and all the labels in order where the source gives one. An empty cell is the empty set."""
    order = table.label_names.get(column)
    if table.arrow[column].type == _SETS and order:
        return table.arrow[column].combine_chunks(), tuple(order)
    rows = [_listed(cell) for cell in cells_of(table, column)]
    rows = [None if row and set(row) & {"-1", "-100"} else row for row in rows]
    filled = [row for row in rows if row]
    if _are_indicators(filled):
        order = order if order and len(order) == len(filled[0]) else list(map(str, range(len(filled[0]))))
        rows = [[name for name, mark in zip(order, row) if mark in YES] if row else None for row in rows]
    elif order:
        known = {str(at): name for at, name in enumerate(order)}
        rows = [row and [known.get(label, label) for label in row] for row in rows]
    sets = (pa.array([row and list(dict.fromkeys(row)) for row in batch], _SETS) for batch in batched(rows))
    return pa.concat_arrays(list(sets)), tuple(order) if order else None


def _listed(cell: object) -> list[str] | None:
    if cell is None or cell != cell:
        return None
    items = cell if isinstance(cell, list) else _BETWEEN_LABELS.split(spell(cell) or "")
    return [label for item in items if (label := re.sub(r"^([01])\.0?$", r"\1", (spell(item) or "").strip()))]


def _are_indicators(rows: list[list[str]]) -> bool:
    """Lists of 0 and 1, all of one length, as transformers takes them. Lists of class ids would rise."""
    alike = len(set(map(len, rows))) == 1 and {label for row in rows for label in row} <= {*YES, *NO}
    return alike and any(first >= second for row in rows for first, second in pairwise(row))


def label_set_names(*splits: Examples | None) -> list[str]:
    """The outputs of a new head."""
    given = [part for part in splits if part is not None]
    spellings = {label_key(label): label for part in reversed(given) for label in reversed(part.label_counts())}
    found = list(given[0].label_names or sorted(spellings.values(), key=natural_order))
    if not 2 <= len(found) <= MAX_LABELS:
        raise UsageError(
            f"{given[0].name} has {len(found):,} different labels, and a multi-label model takes from 2 to "
            f"{MAX_LABELS:,}. Check --label-column and --task."
        )
    return found


def encode_label_sets(examples: Examples, model_names: Sequence[str] | None, num_outputs: int) -> Examples:
    """`examples` with a 0 or 1 for each of the model's outputs as each row's label, or -1 if it is not rated."""
    kind = examples.label_array.type
    if pa.types.is_fixed_size_list(kind) and kind.list_size == num_outputs:
        return examples
    if not has_label_sets(examples):
        raise UsageError(f"{examples.name} was not read as multi-label data. Load it with --task multi-label.")
    labels = {label: label_key(label) for label in examples.label_counts()}
    outputs = {label_key(name): index for index, name in enumerate(model_names or ())}
    # Where the model's own labels are numbers, a number is never a position.
    if not set(labels.values()) <= set(outputs) and not any(map(str.isdecimal, outputs)):
        outputs = {str(index): index for index in range(num_outputs)}
    if unknown := [label for label, key in labels.items() if key not in outputs]:
        unknown = [label for label in unknown if labels[label] not in map(label_key, model_names or ())] or unknown
        known = f"whose labels are {listing(model_names)}" if model_names else "which have no names"
        ids = "" if any(map(str.isdecimal, model_names or ())) else f" or ids from 0 to {num_outputs - 1}"
        raise LabelsDoNotFit(
            f"{examples.name} has the label {listing(unknown)}, but the model has {num_outputs} outputs, {known}. "
            f"Use the model's label names{ids}, or remove that label from the rows."
        )
    sets = examples.label_array
    found = pc.index_in(pc.list_flatten(sets), pa.array(list(labels), pa.large_string())).fill_null(-1).to_numpy()
    columns = np.array([*(outputs[key] for key in labels.values()), 0])
    marks = np.zeros((len(sets), num_outputs), np.int8)
    # Where the source lists its labels, it says nothing of the model's others.
    rated = [outputs.get(label_key(name), -1) for name in examples.label_names or ()]
    if rated and {*columns[:-1].tolist()} <= {*rated}:
        marks[:, np.setdiff1d(np.arange(num_outputs), rated)] = -1
    marks[pc.list_parent_indices(sets).to_numpy()[found >= 0], columns[found[found >= 0]]] = 1
    return replace(
        examples,
        label_array=pa.FixedSizeListArray.from_arrays(pa.array(marks.ravel()), num_outputs),
        label_names=tuple(model_names) if model_names else None,
    )
