"""Hardening within a budget: the model nearest to the hardened one whose clean figure is near enough the baseline's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from attacktrain.tasks import Task
from attacktrain.training.job import Job
from attacktrain.training.scoring import Scores

Weights = dict[str, torch.Tensor]
ROWS_FOR_A_BASELINE = 100
ROWS_TO_CHOOSE = 500
"""With fewer validation rows, a model is cut back only for a drop that is over the budget beyond doubt."""
_MEASURED = (0.0, 0.25, 0.5, 0.75, 1.0)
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


def drop_of(task: Task, baseline: Scores, scores: Scores) -> tuple[float, list[float]]:
    """The points lost on clean rows, and their 95% interval by a paired bootstrap."""

    def points(side: Scores, rows: Any) -> float:
        return 100 * task.metrics(*([own[row] for row in rows] for own in side.predicted))[task.metric]

    rows = len(baseline.predicted[0])
    samples = [range(rows), *np.random.default_rng(0).integers(rows, size=(_RESAMPLES, rows)).tolist()]
    drop, *drops = (points(baseline, sample) - points(scores, sample) for sample in samples)
    return drop, np.percentile(drops, [2.5, 97.5]).tolist()


def choose_share(task: Task, budget: float, clean_at: Callable[[float], Scores]) -> float:
    """The hardened model's share of the weights. A parabola through the measured drops evens out their noise."""
    baseline, *others = map(clean_at, _MEASURED)
    drops = [drop_of(task, baseline, scores) for scores in others]
    measured = [drop if len(baseline.predicted[0]) >= ROWS_TO_CHOOSE else interval[0] for drop, interval in drops]
    if measured[-1] <= budget + 1e-9:
        return 1.0
    shares, grid = np.array(_MEASURED[1:]), np.arange(20) / 20
    slope, bend = np.linalg.lstsq(np.stack([shares, shares**2], 1), measured, rcond=None)[0]
    return float(grid[slope * grid + bend * grid**2 <= budget].max())
