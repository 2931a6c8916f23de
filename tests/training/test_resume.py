import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from stubs import demo_rows
from toys import Bag, hashed_ids, toy_trainer, weights_of

from attacktrain import RunError, Trainer, UsageError
from attacktrain.cli import main
from attacktrain.reporting.files import write_folder
from attacktrain.training.adversaries import SearchAdversary
from attacktrain.training.run.checkpoints import Checkpoints, read_checkpoint

KILL_SCRIPT = Path(__file__).parents[2] / "benchmarks" / "kill_and_resume.py"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, fork and resource limits")


def trainer_in(folder, kind=Trainer, **settings):
    settings = {"model": Bag(dropout=0.3), "query_budget": 20, **settings}
    if settings.get("method") == "plain":
        settings.setdefault("query_budget_train", 20)
    return toy_trainer(folder, kind=kind, **settings)


def outcome(trainer):
    trainer.train()
    logs = {path.name: path.read_text(encoding="utf-8") for path in trainer.output_dir.glob("*.jsonl")}
    return weights_of(trainer.model).tolist(), logs, (trainer.output_dir / "best_model/model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return outcome(trainer_in(tmp_path_factory.mktemp("unbroken")))


def at_pass(trainer, number, action, when=lambda module, ids: module.training):
    """Calls `action` in the model's forward pass of that number, of those for which `when` holds. Returns them all."""
    passes = []

    def hook(module, inputs):
        if when(module, inputs[0]):
            passes.append(len(inputs[0]))
            if len(passes) == number:
                action()

    trainer.model.register_forward_pre_hook(hook)
    return passes


def crash():
    raise ZeroDivisionError


def crashed(folder, number=9, **settings):
    """A run that ends in step 7 of 8, with the checkpoints of steps 5 and 6."""
    trainer = trainer_in(folder, checkpoint_interval_steps=1, **settings)
    at_pass(trainer, number, crash)
    with pytest.raises(ZeroDivisionError):
        trainer.train()
    return sorted(folder.glob("checkpoint-*"))


@posix
def test_killed_runs_end_with_the_bytes_of_unbroken_ones():
    done = subprocess.run([sys.executable, KILL_SCRIPT, "--kills=3", "--rows=16"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall("3 kills .*: identical", done.stdout)) == 4


@posix
@pytest.mark.parametrize(
    ("number", "settings"), [(signal.SIGINT, {"attack_every": 3}), (signal.SIGTERM, {"method": "plain"})]
)
def test_a_signal_in_a_step_saves_after_it_and_says_how_to_go_on(tmp_path, number, settings):
    handler, trainer = signal.getsignal(number), trainer_in(tmp_path / "my run", **settings)
    at_pass(trainer, 5, lambda: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt, match=r"Stopped at step 5\. To go on, add: --output-dir '.*my run' --resume"):
        trainer.train()
    assert signal.getsignal(number) is handler
    resumed = trainer_in(tmp_path / "my run", resume=True, **settings)
    assert outcome(resumed) == outcome(trainer_in(tmp_path / "unbroken", **settings))


@posix
@pytest.mark.parametrize("phase", ["round", "gradients", "validation", "test"])
def test_a_signal_does_not_wait_for_an_attack_or_an_evaluation(tmp_path, monkeypatch, phase):
    monkeypatch.setattr(SearchAdversary, "chunk_size", 16)
    held_out, test = ([(f"{text} {mark}", label) for text, label in demo_rows(count=4)] for mark in ("zzval", "zztest"))
    settings = {"method": None if phase == "gradients" else "plain", "held_out": held_out, "edit_table": False}
    settings |= {"learning_rate": 0.05, "baseline": False, "keywords": {"test_dataset": test}}
    trainer = trainer_in(tmp_path / "a", **settings)

    def is_in_phase(module, ids):
        if phase in ("validation", "test"):
            return hashed_ids([{"validation": "zzval", "test": "zztest"}[phase]]).item() in ids
        return not module.training and (tmp_path / "a/attack-train-2.jsonl").exists()

    passes = at_pass(trainer, 2, lambda: signal.raise_signal(signal.SIGTERM), is_in_phase)
    with pytest.raises(KeyboardInterrupt, match="--resume"):
        trainer.train()
    assert len(passes) == 2
    contents = read_checkpoint(max((tmp_path / "a").glob("checkpoint-*")))
    assert contents["state"]["steps"] == {"round": 4, "gradients": 5, "validation": 4, "test": 12}[phase]
    assert phase != "round" or len(contents["adversary"]["texts"]) == 16
    resumed = trainer_in(tmp_path / "a", resume=True, **settings)
    assert outcome(resumed) == outcome(trainer_in(tmp_path / "b", **settings))


@posix
def test_a_second_ctrl_c_stops_at_once(tmp_path):
    trainer = trainer_in(tmp_path)
    at_pass(trainer, 2, lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    with pytest.raises(KeyboardInterrupt, match="The last checkpoint is intact"):
        trainer.train()
    assert not any(tmp_path.glob("checkpoint-*"))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "a flipped bit": lambda folder: flip_a_bit(folder / "tensors.safetensors"),
    "a short file": lambda folder: os.truncate(folder / "state.json", 100),
    "a lost file": lambda folder: (folder / "tensors.safetensors").unlink(),
    "a strange manifest": lambda folder: (folder / "manifest.json").write_text('{"format_version": "x", "crc32": {}}'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_reported_and_the_one_before_it_is_used(tmp_path, caplog, unbroken, damage):
    _, newest = crashed(tmp_path)
    DAMAGE[damage](newest)
    trainer = trainer_in(tmp_path, resume=True)
    passes = at_pass(trainer, 0, None)
    assert outcome(trainer) == unbroken
    assert len(passes) == 2 * 3  # A row and its twin, in steps 6 to 8.
    assert f"{newest} is damaged" in caplog.text


def test_with_no_checkpoint_yet_resume_starts_afresh(tmp_path, unbroken):
    assert outcome(trainer_in(tmp_path / "new", resume=True)) == unbroken
    assert crashed(tmp_path / "begun", number=1) == []
    assert outcome(trainer_in(tmp_path / "begun", resume=True)) == unbroken


def test_a_finished_run_gives_its_summary_and_weights_without_training(tmp_path, capsys, caplog, unbroken):
    summary = trainer_in(tmp_path).train()
    again = trainer_in(tmp_path, resume=True)
    again.verbose = True
    at_pass(again, 1, crash)
    assert again.train() == json.loads(json.dumps(summary))
    assert weights_of(again.model).tolist() == unbroken[0]
    assert "robust accuracy" in capsys.readouterr().err
    assert "checkpoint is gone" not in caplog.text
    shutil.rmtree(max(tmp_path.glob("checkpoint-*")))
    trainer_in(tmp_path, resume=True).train()
    assert "checkpoint is gone" in caplog.text


def frozen(seed):
    model = Bag(seed=seed)
    model.embedding.requires_grad_(False)
    return model


def test_changed_data_and_settings_are_refused_by_name(tmp_path):
    before = crashed(tmp_path, model=frozen(0))
    rows = demo_rows("train", 32)
    changes = {
        "learning_rate was None and is now 0.1": {"learning_rate": 0.1},
        "num_epochs was 2 and is now 3": {"num_epochs": 3},
        "data.train.content": {"rows": [(rows[0][0], 1 - rows[0][1]), *rows[1:]]},
        "data.validation.rows was 8 and is now 7": {
            "held_out": demo_rows(count=7),
            "keywords": {"test_dataset": demo_rows()[-4:]},
        },
        "attack.name was synonyms and is now pruthi": {"attack": "pruthi"},
        "model.layout": {"model": Bag(3)},
        "frozen_weights": {"model": frozen(1)},
        "tokenizer was": {
            "keywords": {"tokenizer": lambda texts: hashed_ids([text.replace("e", "") for text in texts])}
        },
    }
    for message, change in changes.items():
        with pytest.raises(UsageError, match=f"Cannot resume .*{message}"):
            trainer_in(tmp_path, resume=True, **{"model": frozen(0), **change}).train()
    assert sorted(tmp_path.glob("checkpoint-*")) == before
    trainer_in(tmp_path, resume=True, model=frozen(0), max_checkpoints=1, logging_interval_step=5).train()
    assert len(list(tmp_path.glob("checkpoint-*"))) == 1


def test_a_weight_that_was_trained_and_then_frozen_is_restored(tmp_path):
    class Freezing(Trainer):
        def evaluate(self):
            self.model.hidden.requires_grad_(False)
            return super().evaluate()

    trainer = trainer_in(tmp_path, Freezing)
    trainer.train()
    again = trainer_in(tmp_path, Freezing, resume=True)
    again.train()
    assert torch.equal(weights_of(again.model), weights_of(trainer.model))


@contextmanager
def disk_that_fills():
    """Gives a function after which no file can grow past 20 kB. A checkpoint's tensors are 65 kB."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@posix
def test_a_full_disk_is_a_clear_error_and_keeps_the_last_checkpoint(tmp_path, unbroken):
    trainer = trainer_in(tmp_path, checkpoint_interval_steps=1, max_checkpoints=1)
    with pytest.raises(RunError, match=r"Cannot write .*step-3.*Free some space"), disk_that_fills() as fill:
        at_pass(trainer, 3, fill)
        trainer.train()
    assert [path.name for path in tmp_path.glob("*checkpoint*")] == ["checkpoint-0002-step-2"]
    assert outcome(trainer_in(tmp_path, resume=True)) == unbroken


@posix
def test_a_full_disk_under_a_tokenizer_keeps_the_old_model(tmp_path):
    from tokenizers import Tokenizer, models

    tokenizer = Tokenizer(models.WordLevel({str(number): number for number in range(5000)}, "0"))
    write_folder(tmp_path / "model", lambda folder: (folder / "old").touch())
    with pytest.raises(RunError, match="Free some space"), disk_that_fills() as fill:
        fill()
        write_folder(tmp_path / "model", lambda folder: tokenizer.save(str(folder / "tokenizer.json")))
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "old"]


def test_two_live_runs_cannot_share_a_folder(tmp_path, unbroken):
    def start_another():
        with pytest.raises(UsageError, match="Another run is writing"):
            second.train()

    first, second = trainer_in(tmp_path), trainer_in(tmp_path, resume=True)
    passes = at_pass(first, 6, start_another)
    assert outcome(first) == unbroken
    assert len(passes) > 6


def test_checkpoints_are_limited_in_number_and_hold_only_data(tmp_path):
    trainer_in(tmp_path, method="plain", checkpoint_interval_minutes=0, max_checkpoints=3).train()
    kept = sorted(tmp_path.glob("checkpoint-*"))
    assert [folder.name.split("-")[-1] for folder in kept] == ["11", "12", "12"]
    assert {path.suffix for path in kept[0].iterdir()} == {".json", ".safetensors"}


def test_a_checkpoint_keeps_the_types_of_an_optimizers_state(tmp_path):
    state = {0: {"betas": (0.9, 0.99), "best": float("inf"), "history": np.arange(3.0), "step": torch.tensor(2)}}
    Checkpoints(tmp_path, 1).save(state, 1)
    found = read_checkpoint(tmp_path / "checkpoint-0001-step-1")
    assert repr(found) == repr(state)


@pytest.mark.parametrize("name", ["training_args.json", "checkpoint-*/manifest.json"])
def test_a_newer_format_is_refused_and_left_alone(tmp_path, name):
    before = crashed(tmp_path)
    max(tmp_path.glob(name)).write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match="newer attacktrain"):
        trainer_in(tmp_path, resume=True).train()
    assert sorted(tmp_path.glob("checkpoint-*")) == before


@posix
def test_the_command_exits_130_and_its_hint_resumes_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["train", "--model=cnn", "-n=16", "--recipe=synonyms", "--epochs=1", "--num-clean-epochs=0", "--json"]
    command += ["--num-eval-adv-examples=0", "--device=cpu"]
    with monkeypatch.context() as patched:
        patched.setattr(Trainer, "evaluate", lambda _: signal.raise_signal(signal.SIGTERM))
        assert main(command) == 130
    hint = capsys.readouterr().err.split("To go on, add:")[1].split()
    assert main([*command, *hint]) == 0
    printed = capsys.readouterr()
    assert "Resuming from" in printed.err
    assert json.loads(printed.out)["steps"] == 1
