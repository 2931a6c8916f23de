"""`--parallel`: one process for each GPU.

torchrun would turn every exit status into 1 with a traceback, and kill a worker 30 s into its last checkpoint.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

from attacktrain.errors import UsageError

_SECONDS_TO_NOTICE = 10
"""How long the others have, after one worker fails, to say so themselves before they are asked to stop."""


def run_on_each_gpu(argv: Sequence[str]) -> int | None:
    """The workers' exit status. None where there is nothing to share out, or this is a worker."""
    import torch

    if not torch.cuda.is_available():
        raise UsageError(
            "--parallel starts one process for each GPU, and there is none. For CPU processes use torchrun."
        )
    if torch.cuda.device_count() == 1 or "WORLD_SIZE" in os.environ:
        return None
    command = [sys.executable, "-m", "attacktrain", *(word for word in argv if word != "--parallel")]
    return launch(command, torch.cuda.device_count())


def launch(command: Sequence[str], processes: int) -> int:
    """Runs workers as torchrun sets them up, passes signals on, and gives the status of the first to fail."""
    import socket

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        rendezvous = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(unused.getsockname()[1])}
    shared = {"OMP_NUM_THREADS": "1", **os.environ, **rendezvous}
    shared |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(processes))
    # In sessions of their own, so that Ctrl-C reaches each once: a second one would cut its checkpoint short.
    workers = [
        subprocess.Popen(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}, start_new_session=True)
        for rank in map(str, range(processes))
    ]

    def pass_on(number: int, _: object = None) -> None:
        for worker in workers:
            worker.send_signal(signal.SIGINT if number == signal.SIGINT else signal.SIGTERM)

    stops = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handlers = {number: signal.signal(number, pass_on) for number in stops}
    try:
        status, failed_at = 0, 0.0
        while True:
            statuses = [worker.poll() for worker in workers]
            if not status and (failures := [code for code in statuses if code]):
                # A worker that has only lost its peer exits 1, so any other status is nearer the cause.
                status, failed_at = max(failures, key=lambda code: code != 1), time.monotonic()
            if None not in statuses:
                return status if status >= 0 else 128 - status
            if status not in (0, 130) and time.monotonic() > failed_at + _SECONDS_TO_NOTICE:
                for worker in workers:
                    if time.monotonic() > failed_at + 60 * _SECONDS_TO_NOTICE:
                        worker.kill()  # A worker that waits in NCCL for the dead one ignores SIGTERM.
                    else:
                        worker.terminate()
            time.sleep(0.1)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
