"""Drives many searches side by side, and pools what they ask into full batches.

A search is a coroutine that awaits `Request`s. The engine steps it with `.send()`, so there is no event loop and no
thread. It knows nothing of texts or models.
"""

from __future__ import annotations

import types
from collections.abc import Coroutine, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from time import perf_counter
from typing import Any, Protocol, TypeVar

from attacktrain.profile import spending

__all__ = ["Request", "Runner", "drive", "gather", "run_all"]

T = TypeVar("T")
Job = Coroutine[Any, Any, T]


class Runner(Protocol):
    """Maps a list of items to as many answers. An optional `category` attribute names its line in the profile."""

    def __call__(self, items: list[Any], /) -> Sequence[Any]: ...


class Request:
    """Items for one runner. Awaiting it gives the answers, or raises what the runner raised for these items."""

    __slots__ = ("answers", "error", "items", "runner", "seconds", "weight")

    def __init__(self, runner: Runner, items: Sequence[Any], weight: int = 1) -> None:
        self.runner = runner
        self.items = items
        self.weight = weight * len(items)
        self.answers: Sequence[Any] = ()
        self.error: Exception | None = None
        self.seconds = 0.0

    def __await__(self) -> Generator[list[Request], None, Sequence[Any]]:
        if len(self.items):
            yield [self]
        if self.error:
            raise self.error
        return self.answers


@types.coroutine
def gather(jobs: Iterable[Job[T]]) -> Generator[list[Request], None, list[T]]:
    """Steps sub-searches together, so that their requests share batches. The first error is raised when all have ended.

    They are left to end because they may have paid for answers that they have not yet seen.
    """
    live = dict(enumerate(jobs))
    results: list[Any] = [None] * len(live)
    error: Exception | None = None
    try:
        while live:
            requests: list[Request] = []
            for position, job in list(live.items()):
                try:
                    requests += job.send(None)
                    continue
                except StopIteration as stop:
                    results[position] = stop.value
                except Exception as raised:
                    error = error or raised
                del live[position]
            if requests:
                yield requests
    finally:
        for job in live.values():
            job.close()
    if error:
        raise error
    return results


@dataclass
class Clock:
    """One search's own time, plus its share of each batch that it had items in."""

    seconds: float = 0.0


@types.coroutine
def timed(job: Job[T], clock: Clock) -> Generator[list[Request], None, T]:
    try:
        while True:
            start = perf_counter()
            try:
                requests = job.send(None)
            except StopIteration as stop:
                return stop.value
            clock.seconds += perf_counter() - start
            yield requests
            clock.seconds += sum(request.seconds for request in requests)
    finally:
        job.close()


def drive(jobs: Iterable[Job[T]], capacity: int = 100_000, max_live: int = 512) -> Iterator[tuple[int, T]]:
    """Yields (position, result) as each job ends. Jobs are admitted while their requests weigh under `capacity`."""
    waiting = enumerate(jobs)
    live: dict[int, Job[T]] = {}
    try:
        while True:
            queues: dict[Runner, list[Request]] = {}
            weight = 0
            answered = iter(list(live.items()))
            while entry := next(answered, None) or (weight < capacity and len(live) < max_live and next(waiting, None)):
                position, job = entry
                live[position] = job
                try:
                    requests = job.send(None)
                except StopIteration as stop:
                    del live[position]
                    yield position, stop.value
                    continue
                for request in requests:
                    queues.setdefault(request.runner, []).append(request)
                    weight += request.weight
            if not live:
                return
            for runner, queue in queues.items():
                _answer(runner, queue)
    finally:
        for job in live.values():
            job.close()


def run_all(jobs: Iterable[Job[T]]) -> list[T]:
    """The results of all the jobs, in their order."""
    return [result for _, result in sorted(drive(jobs), key=lambda entry: entry[0])]


def _answer(runner: Runner, requests: list[Request]) -> None:
    items = list(chain.from_iterable(request.items for request in requests))
    start = perf_counter()
    try:
        with spending(getattr(runner, "category", "model")):
            answers = runner(items)
        if len(answers) != len(items):
            raise ValueError(f"the model gave {len(answers)} answers for {len(items)} texts")
    except Exception as error:
        if len(requests) == 1:
            requests[0].error = error
        else:  # One example's crash must not take its batch mates with it.
            _answer(runner, requests[: len(requests) // 2])
            _answer(runner, requests[len(requests) // 2 :])
        return
    seconds_each = (perf_counter() - start) / len(items)
    offset = 0
    for request in requests:
        request.answers = answers[offset : offset + len(request.items)]
        request.seconds = seconds_each * len(request.items)
        offset += len(request.items)
