"""Which rows choose the model, and which give its figures. Neither was trained on, by this run or an earlier one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from attacktrain.data import Examples
from attacktrain.data.copies import KnownRows, split_apart
from attacktrain.errors import UsageError
from attacktrain.task_specs import TaskSpec
from attacktrain.training.run.migrations import Conventions

_SHARE, _MOST = 0.1, 1000
_FEWEST_TO_TEST, _ROWS_TO_HALVE = 50, 400


def hold_out(
    train: Examples,
    validation: Examples | None,
    test: Examples | None,
    seen: KnownRows | None,
    seed: int,
    task: TaskSpec,
    conventions: Conventions,
    may_take_test_rows: bool = True,
) -> tuple[Examples, Examples, Examples | None]:
    """`seen` are the rows that the incoming model was trained on."""
    stratify = task.has_classes
    split = split_apart if conventions.holds_out_copies_together else Examples.split
    count = max(1, min(_MOST, round(_SHARE * len(train))))
    if not conventions.sets_test_rows_aside:
        return (train, validation, test) if validation else (*split(train, count, seed, stratify), test)

    def take(rows: Examples, wanted: int) -> tuple[Examples, Examples]:
        old = seen.copies_in(rows) if seen else np.zeros(len(rows), bool)
        if not old.any():
            return split(rows, wanted, seed, stratify)
        fresh = rows.select(np.flatnonzero(~old))
        held = split(fresh, wanted, seed, stratify)[1] if len(fresh) > wanted else fresh
        return replace(rows, row_ids=rows.row_ids[~np.isin(rows.row_ids, held.row_ids)]), held

    if validation or test:
        known = KnownRows.of(train).joined(seen)
        validation, test = (part and known.left_out_of(part) for part in (validation, test))
    if validation is None:
        # A share of changed predictions is small, so it takes more rows to tell.
        is_unlabelled = train.label_column is None and not task.generative
        train, validation = take(train, min(_MOST, 2 * count) if is_unlabelled else count)
        if not validation:
            raise UsageError(
                f"The model was trained on every row of {train.name}, so none of them can test it. Give other rows as "
                "--eval-dataset."
            )
    elif test is None and len(validation) >= _ROWS_TO_HALVE:
        return train, *split(validation, len(validation) // 2, seed, stratify)
    if test is None and count >= _FEWEST_TO_TEST and may_take_test_rows:
        rest, held = take(train, count)
        train, test = (rest, held) if len(held) >= _FEWEST_TO_TEST / 2 else (train, None)
    if test is None and len(validation) >= 4 * _FEWEST_TO_TEST:
        validation, test = split(validation, len(validation) // 2, seed, stratify)
    return train, validation, test
