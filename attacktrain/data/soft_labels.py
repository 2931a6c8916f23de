"""Labels that come as a number for each class: a list of probabilities, or a dict such as spaCy's `cats`."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from attacktrain.data import names
from attacktrain.data.columns import find_column
from attacktrain.data.lists import cells_of
from attacktrain.data.options import DataOptions
from attacktrain.data.table import SAMPLE_ROWS, Table, spell
from attacktrain.errors import UsageError
from attacktrain.task_specs import spec_of

__all__: list[str] = []

GIVEN_FROM = 0.5
"""The share of annotators, or the probability, from which a row has one of several labels."""
_HOLDER = re.compile(r"(labels?\.cats|labels?|cats)\.")
_ROUNDING = 0.02


def from_label_dicts(table: Table, options: DataOptions) -> Table:
    """A column for each key of a dict of labels, under the key's own name."""
    if options.label_column is not None or not any(map(_HOLDER.match, table.columns)):
        return table
    arrow = table.arrow
    if "label.cats" in table.columns or "labels.cats" in table.columns:
        arrow = arrow.flatten()
    renamed = [_HOLDER.sub("", name, 1) if _HOLDER.match(name) else name for name in arrow.column_names]
    return replace(table, arrow=arrow.rename_columns(renamed) if len(set(renamed)) == len(renamed) else arrow)


def _shares(cell: object) -> list[float] | None:
    spelt = [spell(item) or "" for item in cell] if isinstance(cell, list) else []
    numbers = [float(item.replace(",", ".")) for item in spelt if names.is_number(item)]
    return numbers if len(numbers) == len(spelt) > 1 and all(0 <= number <= 1 for number in numbers) else None


def from_probabilities(table: Table, options: DataOptions) -> Table:
    """The likeliest class in place of each list of probabilities; for multi-label data, those from a half up."""
    spec = spec_of(options.task)
    if spec.generative or spec.has_tags or len(set(table.columns)) < len(table.columns):
        return table
    known = [name for name in table.columns if names.plain(name) in names.LABELS]
    for column in known or table.columns if options.label_column is None else table.columns:
        head = [_shares(cell) for cell in cells_of(table, column, SAMPLE_ROWS) if cell]
        if None in head or not any(0 < share < 1 for shares in head for share in shares or ()):
            continue
        if options.label_column is not None:
            is_label = "," not in str(options.label_column)
            is_label = is_label and column == find_column(table, options.label_column, "--label-column")
        else:
            is_label = bool(known) or len(table.columns) == 2 or names.plain(column) in names.OTHER_LABELS
        if is_label:
            return _decided(table, column, options)
    return table


def _decided(table: Table, column: str, options: DataOptions) -> Table:
    rows = [_shares(cell) for cell in cells_of(table, column)]
    filled = [row for row in rows if row]
    if len(set(map(len, filled))) > 1:
        raise UsageError(f"{table.name}: the lists of probabilities in {column!r} differ in length. Give one a class.")
    if spec_of(options.task).has_label_sets:
        labels = pa.array([row and [int(share >= GIVEN_FROM) for share in row] for row in rows])
        note = f"{column!r} of {table.name} holds probabilities. A row has each label from {GIVEN_FROM} up."
    elif not spec_of(options.task).has_scores and np.allclose(np.sum(filled, 1), 1, atol=_ROUNDING):
        labels = pa.array([row.index(max(row)) if row and row.count(max(row)) == 1 else None for row in rows])
        note = f"{column!r} of {table.name} holds probabilities. A row's class is the likeliest; a tie has none."
    else:
        raise UsageError(
            f"{table.name}: {column!r} holds a probability for each of several labels. Pass --task multi-label, which "
            f"gives a row each label from {GIVEN_FROM} up, or write one label in their place."
        )
    arrow = table.arrow.set_column(table.columns.index(column), column, labels)
    return replace(table, arrow=arrow, notes=(*table.notes, note))
