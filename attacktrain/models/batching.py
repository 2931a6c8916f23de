"""Cutting rows of tokens into batches, and running a model on them without leaving a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from attacktrain.errors import is_out_of_memory
from attacktrain.profile import count_batch

__all__ = ["Batcher", "evaluating", "pad"]

Lengths = Sequence[int] | np.ndarray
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

    def _next_batch(self, falling: np.ndarray, totals: np.ndarray, start: int) -> tuple[int, int, int]:
        """The end of the batch that begins at `start`, its tokens, and those plus padding.

        `falling` has the lengths, and `totals[i]` is the sum of the first `i`.
        """
        if self.packed:
            end = max(start + 1, int(totals.searchsorted(totals[start] + self.tokens, "right")) - 1)
            tokens = int(totals[end] - totals[start])
            return end, tokens, tokens
        width = int(falling[start])
        padding = (width - falling[start : start + max(1, self.tokens // max(1, width))]).cumsum()
        end = start + int(padding.searchsorted(0 if self.equal_lengths else self.most_padding, "right"))
        return end, int(totals[end] - totals[start]), width * (end - start)

    def batches(self, lengths: Lengths, run: Callable[[list[int]], Any]) -> tuple[list[int], list[Any]]:
        """Calls `run` on the positions of each batch. Returns the positions in the order run, and the outputs."""
        lengths = np.asarray(lengths, np.int64)
        ranks = np.argsort(-lengths, kind="stable")
        order, falling = ranks.tolist(), lengths[ranks]
        totals = np.concatenate([[0], falling.cumsum()])
        outputs, start = [], 0
        while start < len(order):
            end, tokens, cells = self._next_batch(falling, totals, start)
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

    def launch(self, lengths: Lengths, run: Callable[[list[int]], torch.Tensor]) -> Callable[[], np.ndarray]:
        """Starts every batch. The function returned waits for these alone, and gives a row of float32 for each row."""
        order, outputs = self.batches(lengths, run)
        stacked, copied = torch.cat(outputs).float(), None
        if stacked.is_cuda:
            stream = torch.cuda.current_stream(stacked.device)
            stacked = stacked.to("cpu", non_blocking=True)
            copied = stream.record_event()

        def collect() -> np.ndarray:
            if copied is not None:
                copied.synchronize()
            values = stacked.cpu().numpy()
            answers = np.empty_like(values)
            answers[order] = values
            return answers

        return collect

    def array(self, lengths: Lengths, run: Callable[[list[int]], torch.Tensor]) -> np.ndarray:
        """`launch`, waited for at once."""
        return self.launch(lengths, run)()

    def objects(self, lengths: Lengths, run: Callable[[list[int]], Sequence[Any]]) -> list[Any]:
        """One answer of any kind for each input row."""
        order, outputs = self.batches(lengths, run)
        answers: list[Any] = [None] * len(order)
        for position, answer in zip(order, (answer for batch in outputs for answer in batch)):
            answers[position] = answer
        return answers


def pad(rows: Sequence[Sequence[int]], value: int, device: torch.device, left: bool = False) -> torch.Tensor:
    """A tensor as wide as the longest row."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    width = max(1, int(lengths.max()))
    filled = np.arange(width) >= width - lengths[:, None] if left else np.arange(width) < lengths[:, None]
    table = np.full(filled.shape, value, np.int64)
    table[filled] = [token for row in rows for token in row]
    return torch.from_numpy(table).to(device, non_blocking=device.type == "cuda")


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Not `cudnn.flags`, which also reads the TF32 settings and raises if they were made through `fp32_precision`."""
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled


@contextmanager
def _without_tf32() -> Iterator[None]:
    """From Ampere on, cuDNN's convolutions and RNNs keep only 10 bits of an fp32 number unless told otherwise."""
    cudnn: Any = torch.backends.cudnn
    settings: list[tuple[Any, str, object]]
    if hasattr(cudnn, "rnn") and hasattr(cudnn.rnn, "fp32_precision"):
        settings = [(cudnn.conv, "fp32_precision", "ieee"), (cudnn.rnn, "fp32_precision", "ieee")]
    else:
        settings = [(cudnn, "allow_tf32", False)]
    with ExitStack() as stack:
        for owner, name, exact in settings:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, exact)
        yield


@contextmanager
def keeping_modes(module: nn.Module) -> Iterator[None]:
    """Afterwards each submodule is in its old mode, by way of its `train()`, which may do more than set a flag."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        yield
    finally:
        for part, training in modes:  # Parents come first, since they set their children too.
            if part.training != training:
                part.train(training)


@contextmanager
def evaluating(module: nn.Module, gradients: bool = False) -> Iterator[None]:
    """Dropout off. Afterwards each submodule's mode and torch's random state are as they were."""
    devices = {parameter.device for parameter in module.parameters()} if torch.cuda.is_available() else set()
    gpus = [device for device in devices if device.type == "cuda"]
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=gpus))
        stack.enter_context(torch.inference_mode(False))  # What is made here may be kept, and differentiated later.
        stack.enter_context(torch.set_grad_enabled(gradients))
        if gpus:
            # cuDNN's attention plans each new batch shape at great cost, and its RNNs have no backward in eval mode.
            stack.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
            torch.backends.cuda.enable_cudnn_sdp(False)
            stack.enter_context(without_cudnn() if gradients else _without_tf32())
        stack.enter_context(keeping_modes(module))
        if any(part.training for part in module.modules()):
            module.eval()
        yield
