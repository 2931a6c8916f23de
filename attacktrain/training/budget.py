"""Hardening within a budget: the model nearest to the hardened one whose clean figure is near enough the baseline's."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from attacktrain.measures import Measure
from attacktrain.training.scoring import Scores

Weights = dict[str, torch.Tensor]
ROWS_TO_CHOOSE = 500
"""With fewer validation rows, four drops are too noisy to fit a curve to."""
_MEASURED = (0.25, 0.5, 0.75)
_RESAMPLES = 200


def blend(baseline: Weights, hardened: Weights, share: float) -> Weights:
    """Linear interpolation of the weights, as in WiSE-FT (Wortsman et al. 2022)."""
    if share in (0, 1):
        return hardened if share else baseline
    return {
        name: torch.lerp(baseline.get(name, new), new, share) if new.is_floating_point() else new
        for name, new in hardened.items()
    }


def _points(measure: Measure, scores: Scores, samples: np.ndarray | None = None) -> np.ndarray:
    """On all the rows, or on each sample of them."""
    predictions, targets = scores.predicted
    samples = np.arange(len(targets))[None] if samples is None else samples
    return 100 * np.array(measure.resampled(predictions, targets, samples))


def drop_of(measure: Measure, baseline: Scores, scores: Scores) -> tuple[float, list[float]]:
    """The points lost on clean rows, and their 95% interval by a paired bootstrap."""
    rows = len(baseline.predicted[0])
    samples = np.random.default_rng(0).integers(rows, size=(_RESAMPLES, rows))
    drops = _points(measure, baseline, samples) - _points(measure, scores, samples)
    return float((_points(measure, baseline) - _points(measure, scores))[0]), np.percentile(drops, [2.5, 97.5]).tolist()


def choose_share(measure: Measure, budget: float, baseline: Scores, clean_at: Callable[[float], Scores]) -> float:
    """The hardened model's share of the weights: the largest whose measured drop is within the budget.

    With enough rows, a parabola through the drops must allow it too, so that no share is taken by luck.
    """

    def measured(share: float) -> float:
        return drop_of(measure, baseline, clean_at(share))[0]

    if (at_most := measured(1.0)) <= budget + 1e-9:
        return 1.0
    if len(baseline.predicted[0]) < ROWS_TO_CHOOSE:
        allowed = np.arange(1, 10) / 10
    else:
        shares, grid = np.array([*_MEASURED, 1.0]), np.arange(1, 20) / 20
        drops = [*map(measured, _MEASURED), at_most]
        slope, bend = np.linalg.lstsq(np.stack([shares, shares**2], 1), drops, rcond=None)[0]
        allowed = grid[slope * grid + bend * grid**2 <= budget]
    # From the top, so that a share which is over by chance does not take those below it along.
    return next((share for share in reversed(allowed.tolist()) if measured(share) <= budget + 1e-9), 0.0)
