"""`--parallel`: one process for each GPU."""

from __future__ import annotations

import os
import sys

from attacktrain.errors import UsageError


def launch_command(argv: list[str], processes: int) -> list[str]:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={processes}"]
    return [*launcher, "-m", "--", "attacktrain", *(word for word in argv if word != "--parallel")]


def relaunch(argv: list[str]) -> None:
    """Replaces this process with torchrun. Returns where there is nothing to share out."""
    import torch

    if not torch.cuda.is_available():
        raise UsageError(
            "--parallel starts one process for each GPU, and there is none. For CPU processes use torchrun."
        )
    if torch.cuda.device_count() > 1 and "WORLD_SIZE" not in os.environ:
        os.execv(sys.executable, launch_command(argv, torch.cuda.device_count()))
