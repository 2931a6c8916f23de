"""Where a run's time goes, and how full its batches are."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from typing import Any

__all__ = ["Profile", "count", "count_batch", "spending"]

_active: ContextVar[Profile | None] = ContextVar("profile", default=None)


class Profile:
    """Seconds by category. Time in a nested category is not counted again in the outer one."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()
        self._category = "search"
        self._since = 0.0

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _active.set(self)
        self._since = perf_counter()
        try:
            yield
        finally:
            self.switch("search")
            _active.reset(token)

    def switch(self, category: str) -> str:
        now = perf_counter()
        self.seconds[self._category] += now - self._since
        left, self._category, self._since = self._category, category, now
        return left

    def to_dict(self) -> dict[str, Any]:
        batches, cells = self.counts["batches"], self.counts["cells"]
        categories = dict.fromkeys(["model", "tokenizer", "constraints", "search", *self.seconds])
        return {
            "seconds": {name: round(self.seconds[name], 3) for name in categories},
            "batches": batches,
            "tokens": self.counts["tokens"],
            "tokens_per_batch": round(self.counts["tokens"] / batches) if batches else None,
            "batch_fill": round(self.counts["tokens"] / self.counts["room"], 3) if batches else None,
            "padding": round(1 - self.counts["tokens"] / cells, 3) if cells else None,
            **{name: self.counts[name] for name in ("texts_sent", "failed_calls") if self.counts["texts_sent"]},
        }


class spending:
    """Charges the enclosed time to a category of the active profile. Never `await` inside it."""

    __slots__ = ("category", "outer", "profile")

    def __init__(self, category: str) -> None:
        self.category = category

    def __enter__(self) -> None:
        self.profile = _active.get()
        if self.profile:
            self.outer = self.profile.switch(self.category)

    def __exit__(self, *_: object) -> None:
        if self.profile:
            self.profile.switch(self.outer)


def count(name: str, amount: int = 1) -> None:
    """Adds to one of the active profile's counts."""
    if profile := _active.get():
        profile.counts[name] += amount


def count_batch(tokens: int, cells: int, room: int) -> None:
    """Records one batch of the victim: its real tokens, those plus padding, and the most it could have held."""
    if profile := _active.get():
        profile.counts.update(batches=1, tokens=tokens, cells=cells, room=max(room, cells))
