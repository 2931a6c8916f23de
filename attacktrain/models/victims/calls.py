"""Calling a user's function on texts: in batches, side by side if it is `async`, and again if a call fails."""

from __future__ import annotations

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from attacktrain.errors import is_out_of_memory
from attacktrain.profile import count

__all__ = ["call_in_batches"]

T = TypeVar("T")
MAX_CONCURRENT_CALLS = 16
RETRY_PAUSE = 0.05


def call_in_batches(function: Callable[[list[Any]], Any], texts: list[Any], batch_size: int) -> list[Any]:
    """Calls `function` on each `batch_size` texts. A call that fails is made once more, so that the others are kept.

    Args:
        function: Takes a list of texts. If it returns an awaitable, up to 16 calls are awaited together.
        texts: What to ask about.
        batch_size: The most texts in one call.

    Returns:
        What each call returned, in order.
    """

    def call(batch: list[Any]) -> Any:
        count("texts_sent", len(batch))
        try:
            return function(batch)
        except Exception as error:
            return error

    batches = [texts[start : start + batch_size] for start in range(0, len(texts), batch_size)]
    outputs: list[Any] = []
    while len(outputs) < len(batches):
        wave = [call(batches[len(outputs)])]
        if inspect.isawaitable(wave[0]):
            wave += map(call, batches[len(outputs) + 1 : len(outputs) + MAX_CONCURRENT_CALLS])
        for output in _awaited(wave):
            if isinstance(output, Exception) and not is_out_of_memory(output):
                count("failed_calls")
                time.sleep(RETRY_PAUSE)
                (output,) = _awaited([call(batches[len(outputs)])])
            if isinstance(output, BaseException):
                count("failed_calls")
                raise output
            outputs.append(output)
    return outputs


def _awaited(outputs: list[Any]) -> list[Any]:
    """The outputs, with each awaitable replaced by its result or its error."""
    if not inspect.isawaitable(outputs[0]):
        return outputs

    async def result(output: Awaitable[Any] | Exception) -> Any:
        return await output if inspect.isawaitable(output) else output

    async def together() -> list[Any]:
        return await asyncio.gather(*map(result, outputs), return_exceptions=True)

    future = in_background(together())
    try:
        return future.result()
    finally:
        future.cancel()  # After an interrupt, the calls must not go on.


def in_background(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _event_loop())


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop for the process, since async clients bind to the first they meet. A thread lets it run in a notebook."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="attacktrain-calls", daemon=True).start()
    return loop
