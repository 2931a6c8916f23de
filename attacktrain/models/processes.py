"""The processes of one run, as `torchrun` or `accelerate launch` started them. Alone, every call is a no-op."""

from __future__ import annotations

import atexit
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from attacktrain.errors import RunError, UsageError

__all__ = ["Processes"]

T = TypeVar("T")
# One process may attack long after another has finished its rows. NCCL's own limit is ten minutes.
_LONGEST_WAIT = timedelta(hours=12)
_BYTES_SENT_AT_ONCE = 1 << 26


@contextmanager
def collective() -> Iterator[None]:
    """Around a call that all processes make together."""
    try:
        yield
    except RuntimeError as error:
        if not any(sign in str(error) for sign in ("by peer", "Broken pipe", "remote process exited")):
            raise
        raise RunError("Another process of this run has ended. The cause is in that process's output.") from error


def _leave() -> None:
    """gloo's threads can abort a process that exits under them. NCCL would wait here for a peer that has died."""
    if distributed.is_initialized() and distributed.get_backend() == "gloo":
        distributed.destroy_process_group()


class Processes:
    def __init__(self, rank: int = 0, count: int = 1, device: torch.device | None = None) -> None:
        self.rank = rank
        self.count = count
        self.device = device
        self._host_group: Any = None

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

        if not distributed.is_initialized():
            atexit.register(_leave)
        # Without `cpu=True`, accelerate lets each CPU process run alone.
        cpu = device == "cpu" or not torch.cuda.is_available()
        # Several processes may share a GPU, to give an attack's searches more cores. NCCL refuses that.
        shared = not cpu and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > torch.cuda.device_count()
        state = PartialState(cpu=cpu, timeout=_LONGEST_WAIT, **({"backend": "gloo"} if shared else {}))
        if state.num_processes == 1:
            raise UsageError(
                "Several processes were launched, but accelerate was already set up to run each alone. "
                "Create your Accelerator with cpu=True, or after the Trainer."
            )
        return cls(state.process_index, state.num_processes, state.device if state.device.type != "cpu" else None)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def device_name(self, asked: str | None) -> str | None:
        """This process's own GPU when there are several processes, else what was asked for."""
        return asked if self.count == 1 else str(self.device or "cpu")

    def shard(self, items: Sequence[T]) -> Sequence[T]:
        return items if self.count == 1 else items[self.rank :: self.count]

    def gather(self, value: T) -> list[T]:
        """Every process's value, on every process."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        with collective():
            distributed.all_gather_object(values, value)
        return values

    def any(self, *flags: bool) -> list[bool]:
        """Whether each flag is set on any process. It goes from host to host, so it waits for no GPU."""
        if self.count == 1:
            return list(flags)
        votes = torch.tensor(flags, dtype=torch.int32)
        with collective():
            if self._host_group is None and distributed.get_backend() != "gloo":
                self._host_group = distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
            distributed.all_reduce(votes, group=self._host_group)
        return [count > 0 for count in votes.numpy().tolist()]

    def unshard(self, items: Sequence[T]) -> list[T]:
        """The whole list of which each process holds a `shard`."""
        shards = self.gather(list(items))
        return [shards[i % self.count][i // self.count] for i in range(sum(map(len, shards)))]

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
        result, error = self._from_main(outcome)
        if error:
            raise error
        return result

    def _from_main(self, value: T) -> T:
        """In pieces, since NCCL sends through GPU memory and the value may be a checkpoint."""
        whole = pickle.dumps(value) if self.is_main else b""
        received = bytearray()
        for start in range(0, self.gather(len(whole))[0], _BYTES_SENT_AT_ONCE):
            piece = [whole[start : start + _BYTES_SENT_AT_ONCE]]
            with collective():
                distributed.broadcast_object_list(piece, 0)
            if not self.is_main:
                received += piece[0]
        return value if self.is_main else pickle.loads(received)

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrites the tensors with the first process's."""
        if self.count > 1:
            for tensor in tensors:
                dense = tensor.data.contiguous()
                with collective():
                    distributed.broadcast(dense, 0)
                if not tensor.is_contiguous() and not torch.equal(dense, tensor):
                    tensor.data.copy_(dense)
