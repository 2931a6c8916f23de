"""From a model's logits to its decisions. Training, attacks, evaluation and serving all decide here."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

Classes = int | tuple[int, ...]
"""One class's number, or those of several that count as one."""
DEFAULT_THRESHOLD = 0.5
_USUAL_SPREAD = 4.0
POINT_FILE, POINT_FORMAT = "operating_point.json", 1


def log_odds(logits: np.ndarray, label: Classes) -> np.ndarray:
    """log(p / (1 - p)) of a class, or of several together, for each row of logits."""
    if logits.shape[1] == 2 and label in (0, 1):
        columns = logits.astype(np.float64).T
        return columns[label] - columns[1 - label]
    inside, logits = np.isin(np.arange(logits.shape[1]), label), logits.astype(np.float64)
    return np.logaddexp.reduce(logits[:, inside], axis=1) - np.logaddexp.reduce(logits[:, ~inside], axis=1)


def in_units(logits: np.ndarray, label: int, unit: float) -> np.ndarray:
    """`log_odds` at this temperature, back on the logits' scale. With two classes it is the same."""
    return log_odds(logits, label) if logits.shape[1] == 2 else unit * log_odds(logits / unit, label)


def unit_of(spread: Any) -> Any:
    """The temperature at which logits this far apart are those of a fairly sure model. For tensors too."""
    return spread / _USUAL_SPREAD + (spread == 0)


def sigmoid(logits: Any) -> Any:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64)))


def logit(probabilities: Any) -> Any:
    return np.log(probabilities) - np.log1p(-np.asarray(probabilities))


def cutoffs(thresholds: Sequence[float] | None, num_outputs: int) -> np.ndarray:
    """The logit above which a multi-label model gives each label."""
    return logit(thresholds or [DEFAULT_THRESHOLD] * num_outputs).astype(np.float32)


def classes_at(logits: np.ndarray, positive: Classes, min_log_odds: float) -> np.ndarray:
    """For each row of logits: the likeliest positive class if they reach the threshold, else the likeliest other.

    A row that the model gave no answer for has the class -1.
    """
    odds, inside = log_odds(logits, positive), np.isin(np.arange(logits.shape[1]), positive)
    open_classes = inside == (odds >= min_log_odds)[:, None]
    floor = np.finfo(np.float64).min
    classes = np.where(open_classes, np.maximum(logits.astype(np.float64), floor), -np.inf).argmax(1)
    return np.where(np.isnan(odds), -1, classes)


@dataclass(frozen=True)
class OperatingPoint:
    """The class that a filter catches, and its threshold."""

    positive_class: str
    """Several are parted by commas."""
    positive: Classes
    min_log_odds: float
    """The threshold, on a scale that does not round to 1."""
    source: str
    target_false_positive_rate: float | None = None
    calibration_rows: int | None = None

    @property
    def threshold(self) -> float:
        """A text is flagged if its probability of the positive class is at least this."""
        return float(sigmoid(self.min_log_odds))

    def fits(self, label_names: Sequence[str]) -> bool:
        """Whether a head with these classes still has the positive ones in their places."""
        numbers = [self.positive] if isinstance(self.positive, int) else self.positive
        return max(numbers) < len(label_names) and ",".join(label_names[at] for at in numbers) == self.positive_class

    def flags(self, logits: np.ndarray) -> np.ndarray:
        return log_odds(logits, self.positive) >= self.min_log_odds

    def to_dict(self) -> dict[str, Any]:
        return {"threshold": self.threshold, **asdict(self)}

    def save(self, model_folder: Path) -> None:
        """The copy that the manual tells people to read."""
        stored = {"format_version": POINT_FORMAT, **self.to_dict()}
        (model_folder / POINT_FILE).write_text(json.dumps(stored, indent=2), encoding="utf-8")

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> OperatingPoint:
        """`threshold` is the figure that people serve with, so it wins where they have edited it."""
        point = cls(**{part.name: stored[part.name] for part in fields(cls)})
        if isinstance(point.positive, list):
            point = replace(point, positive=tuple(point.positive))
        if math.isclose(point.threshold, threshold := stored["threshold"]):
            return point
        if not 0 < threshold < 1:
            raise ValueError(f"the threshold {threshold} is not between 0 and 1")
        return cls(point.positive_class, point.positive, float(logit(threshold)), "edited")
