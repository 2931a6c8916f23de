"""Where a run stands. With the weights and the optimizer, this is all that a checkpoint needs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from attacktrain.errors import RunError


@dataclass
class RunState:
    epoch: int = 1
    """The epoch in progress, from 1."""
    steps_in_epoch: int = 0
    steps: int = 0
    in_baseline: bool = False
    """While the baseline is trained, `epoch` and `steps` are its own, and nothing is logged."""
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

    def add_all(self, values: Iterable[tuple[str, float, float]]) -> None:
        """Each is (name, total, count)."""
        for name, total, count in values:
            if name in ("loss", "gradient_norm") and not math.isfinite(total):
                raise RunError(
                    f"The {name.replace('_', ' ')} is no longer a number, so nothing more is saved. Start afresh with "
                    "a lower --learning-rate, or with --precision fp32."
                )
            if name == "filled_share":
                self.adversarial_examples += round(total)
                self.attacked_rows += round(count)
            if self.in_baseline:
                continue
            for sums in self.sums.values():
                entry = sums.setdefault(name, [0.0, 0.0])
                entry[0] += total
                entry[1] += count

    def add_time(self, activity: str, seconds: float, cpu_seconds: float) -> None:
        name = "baseline" if self.in_baseline else activity
        for clock, spent in ((self.seconds, seconds), (self.cpu_seconds, cpu_seconds)):
            clock[name] = clock.get(name, 0.0) + spent

    def attacked_by(self, epoch: int) -> bool:
        """Whether the model had met an adversarial row by the end of that epoch."""
        return any(record.get("filled_share") or record.get("adversarial_rows") for record in self.history[:epoch])

    def take_means(self, span: str) -> dict[str, float]:
        """The means over "epoch" or "step", which starts that span afresh. Names that end in `_rows` are totals."""
        sums, self.sums[span] = self.sums[span], {}
        means = {
            name: round(total) if name.endswith("_rows") else total / count
            for name, (total, count) in sums.items()
            if count
        }
        # The second is the field's usual name; the first is in every stored run.
        return means | ({"adversarial_fraction": means["filled_share"]} if "filled_share" in means else {})
