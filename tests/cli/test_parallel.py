import os
import signal
import sys
from functools import partial

import pytest
import torch

from attacktrain.cli import main, parallel


def workers(script):
    return parallel.launch(
        [sys.executable, "-c", f"import os, signal, sys, time\nrank = int(os.environ['RANK'])\n{script}"], 2
    )


def test_parallel_starts_one_process_for_each_gpu(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert main(["train", "--parallel"]) == 2
    assert "there is none" in capsys.readouterr().err
    started = []
    monkeypatch.setattr(parallel, "launch", lambda *arguments: started.append(arguments) or 130)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    assert main(["train", "--parallel", "--epochs=1"]) == 130
    assert started == [([sys.executable, "-m", "attacktrain", "train", "--epochs=1"], 4)]


@pytest.mark.parametrize(
    ("script", "status"), [("pass", 0), ("sys.exit(2)", 2), ("sys.exit(2) if rank else time.sleep(60)", 2)]
)
def test_the_first_failure_is_the_exit_status(monkeypatch, script, status):
    monkeypatch.setattr(parallel, "_SECONDS_TO_NOTICE", 0.1)
    assert workers(script) == status


@pytest.mark.skipif(os.name != "posix", reason="signals")
def test_an_interrupted_worker_has_as_long_as_it_needs_to_save(tmp_path, monkeypatch, request):
    monkeypatch.setattr(parallel, "_SECONDS_TO_NOTICE", 0.001)
    monkeypatch.chdir(tmp_path)
    # A shell starts a background job with SIGINT ignored, and the workers would inherit that.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    script = """
try:
    open(f"ready{rank}", "w").close()
    while not os.path.exists("ready1"):
        time.sleep(0.01)
    if rank == 0:
        os.kill(os.getppid(), signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.5 * (rank == 0))
    open(f"saved{rank}", "w").close()
    sys.exit(130)
"""
    assert workers(script) == 130 and (tmp_path / "saved0").exists()
