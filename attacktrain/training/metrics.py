"""What steps want logged. It stays on the device until the loop reads several steps' worth at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch

from attacktrain.models.processes import Processes
from attacktrain.reporting.results import AttackResult

Number: TypeAlias = torch.Tensor | float


class StepMetrics(NamedTuple):
    values: list[tuple[str, Number, Number]]
    """(name, total, count)."""
    rows: list[Callable[[], list[AttackResult]]]
    """Each renders some adversarial rows for the log."""


class Metrics:
    def __init__(self) -> None:
        self.steps: list[StepMetrics] = []
        self.current: StepMetrics | None = None
        """None outside a step, where a user may call a hook of their own accord."""

    def note(self, name: str, total: Number, count: Number = 1) -> None:
        if self.current is not None:
            self.current.values.append((name, total.detach() if isinstance(total, torch.Tensor) else total, count))

    def read(self, processes: Processes) -> tuple[list[tuple[str, float, float]], list[AttackResult]]:
        """Every process's values and rows, step by step, so that the sums do not depend on when they are read."""
        steps, self.steps = self.steps, []
        tensors = [x for step in steps for entry in step.values for x in entry[1:] if isinstance(x, torch.Tensor)]
        numbers = iter(torch.stack([x.float().to(tensors[0].device) for x in tensors]).tolist() if tensors else ())

        def number(value: Number) -> float:
            return next(numbers) if isinstance(value, torch.Tensor) else value

        local = [
            (
                [(name, number(a), number(b)) for name, a, b in step.values],
                [row for make in step.rows for row in make()],
            )
            for step in steps
        ]
        values, rows = [], []
        for shards in zip(*processes.gather(local)):
            values += [entry for entries, _ in shards for entry in entries]
            rows += sorted((row for _, found in shards for row in found), key=lambda row: row.index)
        return values, rows
