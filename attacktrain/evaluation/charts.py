"""The report's curves, as coordinates for its template to draw."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from attacktrain.reporting.results import AttackResult

Points = list[tuple[float, float]]
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 388, 12, 212


def standing_curve(results: Sequence[AttackResult], cost: Callable[[AttackResult], int]) -> Points:
    """The share of rows still standing when only the successes up to each cost count."""
    spent = sorted(cost(result) for result in results if result.status == "succeeded")
    standing = len(spent) + sum(r.status == "failed" and r.stop_reason != "unanswered" for r in results)
    return [(limit, (standing - bisect_right(spent, limit)) / len(results)) for limit in sorted({0, *spent})]


def _ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    """Round numbers that cover the range."""
    span = (high - low) or 1
    unit = 10 ** math.floor(math.log10(span / 5))
    step = max(least_step, next(unit * size for size in (1, 2, 5, 10) if span / (unit * size) <= 5))
    first = math.floor(low / step)
    return [round(step * i, 10) for i in range(first, max(first + 1, math.ceil(round(high / step, 9))) + 1)]


def chart(title: str, x_title: str, series: dict[str, Points], steps: bool = False) -> dict[str, Any] | None:
    """None if there is nothing to draw. With `steps`, a value holds until the next, and to the right edge."""
    series = {name: [point for point in points if math.isfinite(point[1])] for name, points in series.items()}
    if not any(series.values()):
        return None
    xs, ys = zip(*(point for points in series.values() for point in points))
    x_ticks, y_ticks = _ticks(min(xs), max(xs), least_step=1), _ticks(min(0, *ys), max(ys))

    def across(x: float) -> float:
        return round(_LEFT + (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]) * (_RIGHT - _LEFT), 1)

    def up(y: float) -> float:
        return round(_BOTTOM - (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (_BOTTOM - _TOP), 1)

    def line(name: str, points: Points) -> dict[str, Any]:
        placed = [(across(x), up(y)) for x, y in points]
        moves = "".join(f"H{x}V{y}" if steps else f"L{x} {y}" for x, y in placed[1:])
        path = "M{} {}".format(*placed[0]) + moves + (f"H{_RIGHT}" if steps else "")
        return {"name": name, "path": path, "dots": [] if steps else placed}

    return {
        "title": title,
        "x_title": x_title,
        "box": {"left": _LEFT, "right": _RIGHT, "bottom": _BOTTOM},
        "x_ticks": [(across(x), f"{x:g}") for x in x_ticks],
        "y_ticks": [(up(y), f"{y:g}") for y in y_ticks],
        "lines": [line(name, points) for name, points in series.items() if points],
    }
