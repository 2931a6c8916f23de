"""Drives many searches side by side, and pools what they ask into full batches.

A search is a coroutine that awaits `Request`s. The engine steps it with `.send()`, so there is no event loop and no
thread. It knows nothing of texts or models.
"""

from __future__ import annotations

import math
import types
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import chain
from queue import SimpleQueue
from time import perf_counter, sleep
from typing import Any, Protocol, TypeVar

from attacktrain.errors import RunError
from attacktrain.profile import spending

__all__ = ["Request", "Runner", "drive", "gather", "run_all"]

T = TypeVar("T")
Job = Coroutine[Any, Any, T]
RETRY_PAUSE = 0.05
"""Seconds before a runner that has failed is asked again. It doubles with each further failure."""
_TRIES_IN_AN_OUTAGE = 5


class Runner(Protocol):
    """Maps a list of items to as many answers.

    An optional `category` attribute names its line in the profile. One that is `patient` is served only when no other
    has work, so that its batches fill. An optional `launch(items)` starts the work on a device, and returns a function
    that waits for the answers. A remote runner has `submit(items)`, which gives a `Future`: its requests are never
    pooled, so a slow answer holds up one job. A `RunError` from it ends the run.
    """

    def __call__(self, items: list[Any], /) -> Sequence[Any]: ...


class Request:
    """Items for one runner. Awaiting it gives the answers, or raises what the runner raised for these items."""

    __slots__ = ("answers", "error", "items", "runner", "seconds", "weight")

    def __init__(self, runner: Runner, items: Sequence[object], weight: int = 1) -> None:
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


class _Queue:
    """The requests that wait for one runner, and the position of the job that made each."""

    __slots__ = ("owners", "requests", "weight")

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.owners: list[int] = []
        self.weight = 0


class _InFlight:
    """The requests that remote runners have taken."""

    def __init__(self) -> None:
        self.futures: dict[Future[Sequence[Any]], tuple[int, Request, float]] = {}
        self._done: SimpleQueue[Future[Sequence[Any]]] = SimpleQueue()

    def submit(self, position: int, request: Request) -> None:
        future = request.runner.submit(request.items)  # type: ignore[attr-defined]
        self.futures[future] = position, request, perf_counter()
        future.add_done_callback(self._done.put)

    def answered(self, wait: bool) -> Iterator[tuple[int, Request]]:
        while wait or not self._done.empty():
            with spending("model"):
                future, wait = self._done.get(), False
            position, request, start = self.futures.pop(future)
            request.seconds = perf_counter() - start
            try:
                request.answers = future.result()
            except RunError:
                raise
            except Exception as error:
                request.error = error
            yield position, request


def drive(
    jobs: Iterable[Job[T]], capacity: int = 100_000, max_live: int = 512, groups: int = 1
) -> Iterator[tuple[int, T]]:
    """Runs jobs side by side. Unless a runner is remote, the schedule depends on the requests alone, never on timing.

    Args:
        jobs: Coroutines that await `Request`s. Each is started when there is room for it.
        capacity: Jobs are admitted while the waiting requests weigh less than this.
        max_live: The most jobs in flight.
        groups: With two, one group's jobs are stepped while a device works on the other's requests.

    Yields:
        (position, result), as each job ends.
    """
    waiting = enumerate(jobs)
    turns = [_turns(waiting, math.ceil(capacity / groups), math.ceil(max_live / groups)) for _ in range(groups)]
    try:
        while turns:
            for group in list(turns):
                for ended in group:
                    if ended is None:
                        break
                    yield ended
                else:
                    turns.remove(group)
    finally:
        for group in turns:
            group.close()


def _turns(
    waiting: Iterator[tuple[int, Job[T]]], capacity: int, max_live: int
) -> Generator[tuple[int, T] | None, None, None]:
    """One group of jobs. Yields (position, result) as each ends, and None whenever it has launched a batch."""
    live: dict[int, Job[T]] = {}
    unanswered: dict[int, int] = {}
    queues: dict[Runner, _Queue] = {}
    ready: list[tuple[int, Job[T]]] = []
    weight, in_flight = 0, _InFlight()
    try:
        while True:
            answered = iter(ready)
            while True:  # Steps the jobs that have their answers, then new ones while there is room.
                entry = next(answered, None)
                if entry is None and weight < capacity and len(live) < max_live:
                    entry = next(waiting, None)
                if entry is None:
                    break
                position, job = entry
                live[position] = job
                try:
                    requests = job.send(None)
                except StopIteration as stop:
                    del live[position]
                    yield position, stop.value
                    continue
                unanswered[position] = len(requests)
                for request in requests:
                    weight += request.weight
                    if (queue := queues.get(request.runner)) is None:
                        if hasattr(request.runner, "submit"):
                            in_flight.submit(position, request)
                            continue
                        queue = queues[request.runner] = _Queue()
                    queue.requests.append(request)
                    queue.owners.append(position)
                    queue.weight += request.weight
            if not live:
                return
            owners: list[int] = []
            if queues:
                # Only the fullest queue is served. The others go on filling, which brings the jobs into step.
                runner = max(queues, key=lambda runner: (not getattr(runner, "patient", False), queues[runner].weight))
                queue = queues.pop(runner)
                owners, weight = queue.owners, weight - queue.weight
                finish = _launch(runner, queue.requests)
                yield None
                if error := finish():
                    _recover(runner, queue.requests, error)
            for position, request in in_flight.answered(wait=not owners):
                owners.append(position)
                weight -= request.weight
            ready = []
            for position in owners:
                unanswered[position] -= 1
                if not unanswered[position]:
                    del unanswered[position]
                    ready.append((position, live[position]))
    finally:
        for future in in_flight.futures:
            future.cancel()
        for job in live.values():
            job.close()


def run_all(jobs: Iterable[Job[T]]) -> list[T]:
    """The results of all the jobs, in their order."""
    return [result for _, result in sorted(drive(jobs), key=lambda entry: entry[0])]


def _launch(runner: Runner, requests: list[Request]) -> Callable[[], Exception | None]:
    """Starts one batch. The function returned hands out its answers, or gives the error that it met."""
    items = list(chain.from_iterable([request.items for request in requests]))
    category, start = getattr(runner, "category", "model"), perf_counter()
    try:
        with spending(category):
            collect = runner.launch(items) if hasattr(runner, "launch") else lambda: runner(items)
    except Exception as error:
        failure = error
        return lambda: failure
    launching = perf_counter() - start

    def finish() -> Exception | None:
        start = perf_counter()
        try:
            with spending(category):
                answers = collect()
            if len(answers) != len(items):
                raise ValueError(f"the model gave {len(answers)} answers for {len(items)} texts")
        except Exception as error:
            return error
        seconds_each = (launching + perf_counter() - start) / len(items)
        offset = 0
        for request in requests:
            size = len(request.items)
            request.answers, request.seconds, request.error = answers[offset : offset + size], seconds_each * size, None
            offset += size
        return None

    return finish


def _recover(runner: Runner, requests: list[Request], error: Exception) -> None:
    """Finds the requests that made a batch fail, so that one example's crash does not take its batch mates with it.

    A few from all over the batch are tried alone first. If they all fail, the runner is down and is spared the rest.
    """
    for request in requests:
        request.error = error
    if len(requests) == 1:
        return
    sample = requests[:: math.ceil(len(requests) / _TRIES_IN_AN_OUTAGE)]
    for tries, request in enumerate(sample):
        sleep(RETRY_PAUSE * 2**tries)
        request.error = _launch(runner, [request])()
        if request.error is None:
            _bisect(runner, [other for other in requests if other not in sample[: tries + 1]])
            return


def _bisect(runner: Runner, requests: list[Request]) -> None:
    for half in filter(None, (requests[: len(requests) // 2], requests[len(requests) // 2 :])):
        if error := _launch(runner, half)():
            if len(half) == 1:
                half[0].error = error
            else:
                _bisect(runner, half)
