"""Which rows choose the model, and which give its figures. Neither was trained on, by this run or an earlier one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from attacktrain.data import Examples
from attacktrain.data.copies import KnownRows, split_apart
from attacktrain.errors import UsageError
from attacktrain.task_specs import TaskSpec
from attacktrain.training.run.migrations import Conventions

_SHARE, _MOST = 0.1, 1000
_FEWEST_TO_TEST, _ENOUGH_TO_TEST = 2, 50
_ROWS_TO_HALVE = 190


@dataclass
class _Splitter:
    seed: int
    stratify: bool

    def take(self, rows: Examples, count: int, barred: KnownRows | None) -> tuple[Examples, Examples]:
        """The rest, and up to `count` rows that `barred` has not seen."""
        seen = barred.has_seen(rows) if barred else np.zeros(len(rows), bool)
        if not seen.any():
            return split_apart(rows, count, self.seed, self.stratify)
        held = rows.select(np.flatnonzero(~seen))
        if len(held) > count:
            held = split_apart(held, count, self.seed, self.stratify)[1]
        return replace(rows, row_ids=rows.row_ids[~np.isin(rows.row_ids, held.row_ids)]), held

    def take_test(self, rows: Examples, count: int, barred: KnownRows | None) -> tuple[Examples, Examples | None]:
        """As `take`, unless so few would test nothing, or leave the rest without a class."""
        if count < _FEWEST_TO_TEST:
            return rows, None
        rest, test = self.take(rows, count, barred)
        enough_classes = min(2, self._classes(rows))
        if len(test) < _FEWEST_TO_TEST or min(self._classes(rest), self._classes(test)) < enough_classes:
            return rows, None
        return rest, test

    def _classes(self, rows: Examples) -> int:
        return len(rows.label_values().unique()) if self.stratify else 1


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
    """`seen` are the rows of the incoming model. There are no test rows if none can be new to the model."""
    splitter = _Splitter(seed, task.has_classes)
    count = max(1, min(_MOST, round(_SHARE * len(train))))
    if not conventions.sets_test_rows_aside:
        split = split_apart if conventions.holds_out_copies_together else Examples.split
        return (train, validation, test) if validation else (*split(train, count, seed, task.has_classes), test)
    # Given validation rows are halved where they are many, or where a tenth of the training rows would be fewer.
    given = len(validation or ())
    halves = given >= _ROWS_TO_HALVE or count < min(_ENOUGH_TO_TEST, given / 2)
    if validation is None:
        # A share of changed predictions is small, so it takes more rows to tell.
        is_unlabelled = train.label_column is None and not task.generative
        wanted = min(_MOST, 2 * count) if is_unlabelled else count
        train, validation = splitter.take(train, wanted, seen and seen.trained_on())
        if not validation:
            raise UsageError(
                f"The model was trained on every row of {train.name}, so none of them can test it. Give other rows as "
                "--eval-dataset."
            )
    if test is None and may_take_test_rows and not halves:
        train, test = splitter.take_test(train, count, seen)
    known = KnownRows.of(train).joined(seen)
    # Rows that were all trained on can still choose among the epochs.
    validation = known.trained_on().left_out_of(validation) or validation
    if test is not None:
        if unseen := known.with_validation(validation).left_out_of(test):
            return train, validation, unseen
        validation = validation.noting(f"No test row of {test.name} is new to the model, so none is used.")
    validation, test = splitter.take_test(validation, len(validation) // 2, known)
    return train, validation, test and (known.with_validation(validation).left_out_of(test) or None)
