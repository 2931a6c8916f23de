"""Where a run stands. With the weights and the optimizer, this is all that a checkpoint needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class RunState:
    epoch: int = 1
    """The epoch in progress, from 1."""
    steps_in_epoch: int = 0
    steps: int = 0
    round_epoch: int = 0
    """The epoch whose attack round made the adversarial rows in hand."""
    twins: list[list[Any]] = field(default_factory=list)
    """For each coming step of the attack window, the twin of each row."""
    attacked_rows: int = 0
    adversarial_examples: int = 0
    best_score: float | None = None
    best_epoch: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    """One record for each finished epoch."""
    sums: dict[str, dict[str, list[float]]] = field(default_factory=lambda: {"epoch": {}, "step": {}})
    """[total, count] of each logged value, over this epoch and since the last logged step."""
    seconds: dict[str, float] = field(default_factory=lambda: {"train": 0.0, "attack": 0.0, "eval": 0.0})
    cpu_seconds: dict[str, float] = field(default_factory=lambda: {"train": 0.0, "attack": 0.0, "eval": 0.0})
    """The same in this process's processor time, which other work on the machine does not inflate."""
    file_sizes: dict[str, int] = field(default_factory=dict)
    """How long each log was. A resumed run cuts off what was written after its checkpoint."""

    def add(self, name: str, total: float, count: float) -> None:
        for sums in self.sums.values():
            entry = sums.setdefault(name, [0.0, 0.0])
            entry[0] += total
            entry[1] += count

    def take_means(self, span: str) -> dict[str, float]:
        """The means over "epoch" or "step", which starts that span afresh. Names that end in `_rows` are totals."""
        sums, self.sums[span] = self.sums[span], {}
        return {
            name: round(total) if name.endswith("_rows") else total / count
            for name, (total, count) in sums.items()
            if count
        }
