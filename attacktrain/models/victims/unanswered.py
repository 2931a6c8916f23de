"""The output for a text that a model gave no class for."""

from __future__ import annotations

import numpy as np


class Unanswered(np.ndarray):
    """A row of NaN, so that it passes wherever logits do and can never be taken for a class."""

    reason: str
    """`refused` or `no_label`."""
    text: str
    """What the model said."""

    def __new__(cls, num_classes: int, reason: str, text: str) -> Unanswered:
        row = np.full(num_classes, np.nan).view(cls)
        row.reason, row.text = reason, text
        return row
