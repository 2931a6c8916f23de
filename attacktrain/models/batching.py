"""Cutting rows of tokens into batches, and running a model on them without leaving a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from attacktrain.profile import count_batch

__all__ = ["Batcher", "evaluating", "pad"]

# A CPU is fastest while a batch's activations fit its cache; a GPU wants far more work for each launch.
_TOKENS_PER_BATCH = {"cpu": 2048, "mps": 8192, "cuda": 65_536}


class Batcher:
    """Sorts rows by length and cuts them by a token budget. Out of memory halves the budget for good."""

    def __init__(
        self,
        device: torch.device,
        *,
        tokens: int | None = None,
        equal_lengths: bool = False,
        packed: bool = False,
        counted: bool = True,
    ) -> None:
        self.tokens = tokens or _TOKENS_PER_BATCH.get(device.type, 8192)
        self.equal_lengths = equal_lengths
        self.packed = packed
        self.counted = counted
        # Padding costs a CPU as much as real tokens do; on a GPU another launch costs more.
        self.most_padding = 256 if device.type == "cpu" else self.tokens

    def _next_batch(self, lengths: list[int], start: int) -> tuple[int, int, int]:
        """The end of the batch that begins at `start` in the falling `lengths`, its tokens, and those plus padding."""
        width = lengths[start]
        end, tokens, cells = start + 1, width, width
        while end < len(lengths):
            length = lengths[end]
            grown = cells + (length if self.packed else width)
            padding = grown - tokens - length
            if grown > self.tokens or padding > self.most_padding or (self.equal_lengths and length != width):
                break
            end, tokens, cells = end + 1, tokens + length, grown
        return end, tokens, cells

    def batches(self, lengths: Sequence[int], run: Callable[[list[int]], Any]) -> tuple[list[int], list[Any]]:
        """Calls `run` on the positions of each batch. Returns the positions in the order run, and the outputs."""
        order = np.argsort(np.negative(lengths), kind="stable").tolist()
        falling = [lengths[position] for position in order]
        outputs, start = [], 0
        while start < len(order):
            end, tokens, cells = self._next_batch(falling, start)
            try:
                outputs.append(run(order[start:end]))
            except (RuntimeError, MemoryError) as error:
                if end - start == 1 or not is_out_of_memory(error):
                    raise
                self.tokens = max(1, cells // 2)
                continue
            if self.counted:
                count_batch(tokens, cells, self.tokens)
            start = end
        return order, outputs

    def array(self, lengths: Sequence[int], run: Callable[[list[int]], torch.Tensor]) -> np.ndarray:
        """One row of float32 for each input row. The device is read once, after every batch has been launched."""
        order, outputs = self.batches(lengths, run)
        stacked = torch.cat(outputs).float().cpu().numpy()
        answers = np.empty_like(stacked)
        answers[order] = stacked
        return answers

    def objects(self, lengths: Sequence[int], run: Callable[[list[int]], Sequence[Any]]) -> list[Any]:
        """One answer of any kind for each input row."""
        order, outputs = self.batches(lengths, run)
        answers: list[Any] = [None] * len(order)
        for position, answer in zip(order, (answer for batch in outputs for answer in batch)):
            answers[position] = answer
        return answers


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an exception of its own; the CPU and MPS allocators and cuBLAS raise a plain RuntimeError.
    known = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return known or any(sign in str(error) for sign in ("out of memory", "can't allocate memory", "_ALLOC_FAILED"))


def pad(rows: Sequence[Sequence[int]], value: int, device: torch.device, left: bool = False) -> torch.Tensor:
    """A tensor as wide as the longest row."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    width = max(1, int(lengths.max()))
    filled = np.arange(width) >= width - lengths[:, None] if left else np.arange(width) < lengths[:, None]
    table = np.full(filled.shape, value, np.int64)
    table[filled] = [token for row in rows for token in row]
    return torch.from_numpy(table).to(device, non_blocking=device.type == "cuda")


@contextmanager
def evaluating(module: nn.Module, gradients: bool = False) -> Iterator[None]:
    """Dropout off. Afterwards each submodule's mode and torch's random state are as they were."""
    modes = [(part, part.training) for part in module.modules()]
    devices = {parameter.device for parameter in module.parameters()} if torch.cuda.is_available() else set()
    gpus = [device for device in devices if device.type == "cuda"]
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=gpus))
        stack.enter_context(torch.set_grad_enabled(gradients))
        if gpus:
            # cuDNN's attention plans each new batch shape at great cost, and its RNNs have no backward in eval mode.
            stack.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
            torch.backends.cuda.enable_cudnn_sdp(False)
            if gradients:
                stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        try:
            if any(training for _, training in modes):
                module.eval()
            yield
        finally:
            for part, training in modes:
                if part.training != training:
                    part.training = training
