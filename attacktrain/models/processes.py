"""The processes of one run, as `torchrun` or `accelerate launch` started them. Alone, every call is a no-op."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import distributed

from attacktrain.errors import UsageError

__all__ = ["Processes"]

T = TypeVar("T")


class Processes:
    def __init__(self, rank: int = 0, count: int = 1, device: torch.device | None = None) -> None:
        self.rank = rank
        self.count = count
        self.device = device

    @classmethod
    def join(cls, device: str | None = None) -> Processes:
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        for variable in ("ACCELERATE_USE_FSDP", "ACCELERATE_USE_DEEPSPEED"):
            if os.environ.get(variable, "").lower() == "true":
                raise UsageError(
                    "FSDP and DeepSpeed are not supported: each process attacks on its own, so it needs the whole "
                    "model. Launch with plain data parallelism."
                )
        from accelerate import PartialState

        # Without `cpu=True`, accelerate lets each CPU process run alone.
        state = PartialState(cpu=device == "cpu" or not torch.cuda.is_available())
        return cls(state.process_index, state.num_processes, state.device if state.device.type != "cpu" else None)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def device_name(self, asked: str | None) -> str | None:
        """This process's own GPU when there are several processes, else what was asked for."""
        return asked if self.count == 1 else str(self.device or "cpu")

    def stripe(self, items: Sequence[T]) -> Sequence[T]:
        return items if self.count == 1 else items[self.rank :: self.count]

    def gather(self, value: T) -> list[T]:
        """Every process's value, on every process."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value)
        return values

    def unstripe(self, items: Sequence[T]) -> list[T]:
        """The whole list of which each process holds a `stripe`."""
        stripes = self.gather(list(items))
        return [stripes[i % self.count][i // self.count] for i in range(sum(map(len, stripes)))]

    def on_main(self, action: Callable[[], T]) -> T:
        """Runs `action` on the first process. All get its result, or raise its error, so that none is left waiting."""
        if self.count == 1:
            return action()
        outcome: tuple[Any, Exception | None] = (None, None)
        if self.is_main:
            try:
                outcome = (action(), None)
            except Exception as raised:
                outcome = (None, raised)
        result, error = self.gather(outcome)[0]
        if error:
            raise error
        return result

    def share(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrites the tensors with the first process's."""
        if self.count > 1:
            for tensor in tensors:
                distributed.broadcast(tensor.data, 0)

    def sum_gradients(self, parameters: Sequence[torch.Tensor]) -> None:
        """One reduction for each optimizer step, however many backward passes made the gradients."""
        if self.count == 1:
            return
        used = torch.tensor([p.grad is not None for p in parameters], dtype=torch.int32, device=parameters[0].device)
        distributed.all_reduce(used)
        pending = []
        for parameter, users in zip(parameters, used.tolist()):
            if users:
                parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.contiguous()
                pending.append(distributed.all_reduce(parameter.grad, async_op=True))
        for work in pending:
            work.wait()
