"""Hardening within a budget: the model nearest to the hardened one whose clean figure is near enough the baseline's."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from attacktrain.tasks import Task
from attacktrain.training.job import Job
from attacktrain.training.scoring import Scores

Weights = dict[str, torch.Tensor]
ROWS_FOR_A_BASELINE = 100
ROWS_TO_CHOOSE = 500
"""With fewer validation rows, a model is cut back only for a drop that is over the budget beyond doubt."""
_MEASURED = (0.25, 0.5, 0.75)
_RESAMPLES = 200


def can_be_kept(job: Job) -> bool:
    return job.task.has_points and len(job.validation) >= ROWS_FOR_A_BASELINE


def blend(baseline: Weights, hardened: Weights, share: float) -> Weights:
    """The two parted after the clean epochs, so the models on the line between them are good ones too."""
    if share in (0, 1):
        return hardened if share else baseline
    return {
        name: torch.lerp(baseline.get(name, new), new, share) if new.is_floating_point() else new
        for name, new in hardened.items()
    }


def _points(task: Task, scores: Scores, samples: np.ndarray | None = None) -> np.ndarray:
    """On all the rows, or on each sample of them."""
    predictions, targets = scores.predicted
    samples = np.arange(len(targets))[None] if samples is None else samples
    return 100 * np.array(task.resampled(predictions, targets, samples))


def drop_of(task: Task, baseline: Scores, scores: Scores) -> tuple[float, list[float]]:
    """The points lost on clean rows, and their 95% interval by a paired bootstrap."""
    rows = len(baseline.predicted[0])
    samples = np.random.default_rng(0).integers(rows, size=(_RESAMPLES, rows))
    drops = _points(task, baseline, samples) - _points(task, scores, samples)
    return float((_points(task, baseline) - _points(task, scores))[0]), np.percentile(drops, [2.5, 97.5]).tolist()


def choose_share(task: Task, budget: float, clean_at: Callable[[float], Scores]) -> float:
    """The hardened model's share of the weights. A parabola through the measured drops evens out their noise."""
    baseline = clean_at(0.0)

    def measured(share: float) -> float:
        drop, interval = drop_of(task, baseline, clean_at(share))
        return drop if len(baseline.predicted[0]) >= ROWS_TO_CHOOSE else interval[0]

    if (at_most := measured(1.0)) <= budget + 1e-9:
        return 1.0
    shares, grid = np.array([*_MEASURED, 1.0]), np.arange(20) / 20
    drops = [*map(measured, _MEASURED), at_most]
    slope, bend = np.linalg.lstsq(np.stack([shares, shares**2], 1), drops, rcond=None)[0]
    return float(grid[slope * grid + bend * grid**2 <= budget].max())
