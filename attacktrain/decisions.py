"""From a model's logits to its decisions. Training, attacks, evaluation and serving all decide here."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

DEFAULT_THRESHOLD = 0.5
_USUAL_SPREAD = 4.0
POINT_FILE, POINT_FORMAT = "operating_point.json", 1


def log_odds(logits: np.ndarray, label: int) -> np.ndarray:
    """log(p / (1 - p)) of one class, for each row of logits."""
    if logits.shape[1] == 2 and label in (0, 1):
        columns = logits.astype(np.float64).T
        return columns[label] - columns[1 - label]
    others = logits.astype(np.float64)
    others[:, label] = -np.inf
    return logits[:, label] - np.logaddexp.reduce(others, axis=1)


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


def classes_at(logits: np.ndarray, positive: int, min_log_odds: float) -> np.ndarray:
    """For each row of logits: the positive class if it reaches the threshold, else the likeliest other."""
    others = np.delete(logits, positive, axis=1).argmax(1)
    others += others >= positive
    return np.where(log_odds(logits, positive) >= min_log_odds, positive, others)


@dataclass(frozen=True)
class OperatingPoint:
    """The class that a filter catches, and its threshold."""

    positive_class: str
    positive: int
    """That class's number."""
    min_log_odds: float
    """The threshold, on a scale that does not round to 1."""
    source: str
    target_false_positive_rate: float | None = None
    calibration_rows: int | None = None

    @property
    def threshold(self) -> float:
        """A text is flagged if its probability of the positive class is at least this."""
        return float(sigmoid(self.min_log_odds))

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
        if math.isclose(point.threshold, threshold := stored["threshold"]):
            return point
        if not 0 < threshold < 1:
            raise ValueError(f"the threshold {threshold} is not between 0 and 1")
        return cls(point.positive_class, point.positive, float(logit(threshold)), "edited")
