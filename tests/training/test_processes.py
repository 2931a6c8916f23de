import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import launched
import pytest
import torch
from toys import lines_of, toy_trainer

from attacktrain import UsageError

TOLERANCE = 1e-5
# The bias of attention's keys cannot affect the output. Its gradient is rounding error, which Adam scales up.
KEY_BIASES, KEY_BIAS_TOLERANCE = ("key.bias", "c_attn.bias"), 1e-3
ON_THIS_MACHINE = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}


def launch(command, **options):
    """The timeout is for a hang, which would otherwise last for hours."""
    environment = os.environ | ON_THIS_MACHINE | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, **options)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, tiny_gpt):
    """Every scenario in one launch, since starting a process costs more than all of them."""
    base = tmp_path_factory.mktemp("processes")
    for part in launched.transformer("bert", tiny_gpt):
        part.save_pretrained(base / "victim")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    done = launch([*torchrun, f"--master-port={free_port()}", launched.__file__, base, tiny_gpt])
    assert (base / "rank-1.json").exists(), done.stderr
    (base / "alone").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(base / "alone")
        alone = {"weights": launched.train_all(tiny_gpt), **launched.run_commands(base / "victim")}
    first, second = (json.loads((base / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    return SimpleNamespace(base=base, done=done, alone=alone, first=first, second=second)


def assert_same_lines(runs, pattern):
    names = [
        sorted(path.relative_to(folder) for path in folder.glob(pattern))
        for folder in (runs.base / "alone", runs.base / "rank-0")
    ]
    assert names[0] == names[1] != []
    for name in names[0]:
        for one, two in zip(*(lines_of(runs.base / side / name) for side in ("alone", "rank-0")), strict=True):
            rough = [
                key
                for key in one
                if key.endswith(("loss", "score", "perplexity", "norm", "threshold")) and one[key] is not None
            ]
            assert two == one | {key: pytest.approx(one[key], abs=TOLERANCE, rel=TOLERANCE) for key in rough}, name


def test_two_processes_match_one(runs):
    """One test, so that several pytest workers do not each make the launch."""
    for name in launched.TRAINING:
        alone, first, second = (side["weights"][name] for side in (runs.alone, runs.first, runs.second))
        assert first == second, name
        for key in alone:
            gap = (torch.tensor(first[key]) - torch.tensor(alone[key])).abs().max()
            assert gap <= (KEY_BIAS_TOLERANCE if key.endswith(KEY_BIASES) else TOLERANCE), (name, key)
        assert_same_lines(runs, f"{name}/*.jsonl")  # The rate at each step, each epoch's figures, each attack's result.
    check_commands(runs)
    check_stops(runs)
    assert list((runs.base / "rank-1").iterdir()) == []
    assert runs.done.returncode != 0
    assert "the second process's own error" in runs.done.stderr


def check_commands(runs):
    assert_same_lines(runs, "attack/*.jsonl")
    assert_same_lines(runs, "eval/*/*.jsonl")
    first, second = runs.first["attacked"], runs.second["attacked"]
    assert sorted(first + second) == sorted(runs.alone["attacked"])
    assert abs(len(first) - len(second)) <= 3
    figures = {
        "attack": lambda out: (out["succeeded"], out["queries"]),
        "eval": lambda out: out["models"][0]["interval"],
    }
    for name, figure in figures.items():
        printed = [*runs.alone["printed"][name], *runs.first["printed"][name]]
        assert [figure(json.loads(out)) for out in printed] == [figure(json.loads(printed[0]))] * 4


def check_stops(runs):
    for side in (runs.first, runs.second):
        assert side["stops"]["in a step"] == side["stops"]["in the round"] == "stopped"
        assert side["stops"]["resumed"] == side["stops"]["unbroken"]
    assert runs.first["stops"]["checkpoints seen in the round"] == 3  # It saved without waiting for the chunk's end.


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["accelerate", "parallel"])
def test_the_command_runs_unchanged_under_other_launchers(tmp_path, launcher):
    command = ["train", "--model=cnn", "-n", "64", "-r", "synonyms", "--epochs=2", "--batch-size=8", "--json"]
    command += ["--num-eval-adv-examples=4", "--output-dir=run"]
    accelerate = [Path(sys.executable).with_name("accelerate"), "launch", "--multi_gpu", "--num_processes=2"]
    accelerate += [f"--main_process_port={free_port()}", "-m", "attacktrain", *command]
    script = "import sys; from attacktrain.cli.parallel import launch; sys.exit(launch(sys.argv[1:], 2))"
    ours = [sys.executable, "-c", script, sys.executable, "-m", "attacktrain", *command]
    done = launch(accelerate if launcher == "accelerate" else ours, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["steps"] == 2 * 64 // 16
    assert json.loads((tmp_path / "run/training_args.json").read_text())["processes"] == 2


def test_a_sharded_model_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    with pytest.raises(UsageError, match="FSDP and DeepSpeed are not supported"):
        toy_trainer(tmp_path)
