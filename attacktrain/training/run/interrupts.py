"""Ctrl-C and SIGTERM ask a run to stop at the next point from which it can be resumed."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from attacktrain.messages import logger


class Interrupts:
    """A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.requested = False
        self._replaced: dict[int, Any] = {}
        self._reaction: Callable[[], None] | None = None

    def __enter__(self) -> Interrupts:
        if threading.current_thread() is threading.main_thread():
            self._replaced = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def reacting(self, reaction: Callable[[], None] | None) -> Iterator[None]:
        """Inside, the request to stop calls `reaction` wherever the code then is."""
        outer, self._reaction = self._reaction, reaction
        try:
            if reaction and self.requested:
                reaction()
            yield
        finally:
            self._reaction = outer

    def _note(self, number: int, _: object) -> None:
        if self.requested:
            if number == signal.SIGINT:
                raise KeyboardInterrupt("Stopped. The last checkpoint is intact; add --resume to go on from it.")
            return
        self.requested = True
        with suppress(RuntimeError):  # The signal came in the middle of another write to stderr.
            logger.warning("\nStopping once a checkpoint is saved. Press Ctrl-C again to stop now.")
        if self._reaction:
            self._reaction()
