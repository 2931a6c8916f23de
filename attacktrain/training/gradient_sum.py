"""Sums gradients over processes, bucket by bucket while the last backward pass of a step is still running."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import distributed, nn

from attacktrain.models.networks.network import reruns_layers
from attacktrain.models.processes import Processes, collective

__all__ = ["GradientSum"]

_BUCKET_BYTES = 25 << 20


class GradientSum:
    """Unlike DDP, it wraps nothing and allows any number of backward passes.

    Each step sends every bucket once and in one order, whatever passes a process ran, so none can be left waiting.
    """

    def __init__(self, processes: Processes, module: nn.Module, parameters: Sequence[torch.Tensor]) -> None:
        # A reentrant checkpoint can add to one weight's gradient several times in a pass.
        self._may_overlap = processes.count > 1 and not reruns_layers(module)
        self._buckets: list[list[torch.Tensor]] = []
        self._sent: list[tuple[torch.Tensor, Any]] = []
        if processes.count == 1:
            return
        size = _BUCKET_BYTES
        for parameter in reversed(parameters):
            if size >= _BUCKET_BYTES or parameter.dtype != self._buckets[-1][0].dtype:
                self._buckets.append([])
                size = 0
            self._buckets[-1].append(parameter)
            size += parameter.nbytes

    @contextmanager
    def overlapping(self, is_last_pass: bool) -> Iterator[None]:
        if not (is_last_pass and self._may_overlap):
            yield
            return
        waiting = [{id(p) for p in bucket if p.requires_grad} for bucket in self._buckets]

        def done(number: int, parameter: torch.Tensor) -> None:
            waiting[number].discard(id(parameter))
            while len(self._sent) < len(waiting) and not waiting[len(self._sent)]:
                self._send()

        with ExitStack() as hooks:
            for number, bucket in enumerate(self._buckets):
                for parameter in (p for p in bucket if p.requires_grad):
                    hooks.enter_context(parameter.register_post_accumulate_grad_hook(lambda p, n=number: done(n, p)))
            yield

    def _send(self) -> None:
        bucket = self._buckets[len(self._sent)]
        # After the gradients comes a count for each weight: one that no process used must keep no gradient.
        used = torch.tensor([p.grad is not None for p in bucket], dtype=bucket[0].dtype)
        parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in bucket]
        flat = torch.cat([*(part.reshape(-1) for part in parts), used.to(bucket[0].device, non_blocking=True)])
        with collective():
            self._sent.append((flat, distributed.all_reduce(flat, async_op=True)))

    def finish(self) -> None:
        """Sends what is left, and puts the sums in place."""
        while len(self._sent) < len(self._buckets):
            self._send()
        sent, self._sent = self._sent, []
        for bucket, (flat, work) in zip(self._buckets, sent):
            with collective():
                work.wait()
            *sums, used = flat.split([*(p.numel() for p in bucket), len(bucket)])
            users = used.tolist() if any(p.grad is None for p in bucket) else [1] * len(bucket)
            for parameter, total, count in zip(bucket, sums, users):
                if count:
                    parameter.grad = torch.empty_like(parameter) if parameter.grad is None else parameter.grad
                    parameter.grad.copy_(total.view(parameter.shape))
