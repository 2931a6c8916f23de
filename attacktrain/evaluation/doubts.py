"""The two diagnostics that a training run's summary takes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from attacktrain.data import Examples
from attacktrain.data.copies import KnownRows
from attacktrain.evaluation.diagnostics import about_leaks, leans_to_one_class

__all__ = ["about_rows", "leans_to_one_class"]


def about_rows(examples: Examples, training_rows: np.ndarray) -> Iterator[str]:
    return about_leaks(examples, KnownRows(training_rows))
