import json
import struct
import sys

import pytest
import torch
from stubs import demo_rows
from toys import Bag, lines_of, logged, toy_trainer, trained_weights

from attacktrain import Trainer, UsageError, build_attack
from attacktrain.reporting.trackers import TensorBoardTracker

ROWS = [(f"<b>{text}</b>\n\n![x](x.png)", label) for text, label in demo_rows("train", 32)]
SETTINGS = {"rows": ROWS, "query_budget": 30, "checkpoint_interval_steps": 5}


class CrashesInStep7(Trainer):
    def get_optimizer_and_scheduler(self, model, num_training_steps):
        optimizer, scheduler = super().get_optimizer_and_scheduler(model, num_training_steps)

        def crash(*_):
            if scheduler.last_epoch == 6:
                raise ZeroDivisionError

        optimizer.register_step_pre_hook(crash)
        return optimizer, scheduler


def crash_and_resume(folder, **settings):
    with pytest.raises(ZeroDivisionError):
        toy_trainer(folder, Bag(dropout=0.3), CrashesInStep7, **SETTINGS, **settings).train()
    return trained_weights(folder, model=Bag(dropout=0.3), resume=True, **SETTINGS, **settings)


@pytest.fixture(scope="module")
def untracked(tmp_path_factory):
    return trained_weights(tmp_path_factory.mktemp("untracked"), model=Bag(dropout=0.3), **SETTINGS)


@pytest.fixture(scope="module")
def wandb(tmp_path_factory):
    """Offline, with its caches in a temporary folder and its probes of the machine off."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("SILENT", "_DISABLE_STATS", "_DISABLE_META", "_DISABLE_MACHINE_INFO", "DISABLE_GIT"):
            patch.setenv(f"WANDB_{name}", "true")
        for name in ("DATA", "CACHE", "CONFIG"):
            patch.setenv(f"WANDB_{name}_DIR", str(tmp_path_factory.mktemp("wandb")))
        import wandb

        yield wandb
        wandb.teardown()


def wandb_records(path):
    """The file is a LevelDB log: blocks of 32 kB, and records in pieces that each have a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, pieces = path.read_bytes(), 7, b""
    while (at := at + (room if (room := -at % 32768) < 7 else 0)) + 7 <= len(content):
        _, size, kind = struct.unpack_from("<IHB", content, at)
        pieces, at = pieces + content[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_wandb_gets_curves_examples_and_settings_in_one_run_across_a_resume(
    tmp_path, wandb, untracked, caplog, monkeypatch
):
    monkeypatch.setenv("ATTACKTRAIN_WANDB_TEXTS", "1")
    assert torch.equal(crash_and_resume(tmp_path, log_to_wandb=True, wandb_project="reviews"), untracked)
    assert "failed" not in caplog.text
    wandb.teardown()  # Its service may still be writing.
    files = sorted(tmp_path.glob("wandb/offline-*/*.wandb"))
    records = [record for path in files for record in wandb_records(path)]
    runs = [(record.run.project, record.run.run_id) for record in records if record.HasField("run")]
    assert set(runs) == {("reviews", json.loads((tmp_path / "wandb_run.json").read_text())["id"])}
    assert [record.exit.exit_code for record in records if record.HasField("exit")] == [1, 0]
    config = as_dict(item for record in records for item in record.config.update)
    assert (config["num_epochs"], config["attack"]["name"]) == (2, "synonyms")
    history = [as_dict(record.history.item) for record in records if record.HasField("history")]
    for group, kind, name in (("train", "step", "learning_rate"), ("epoch", "epoch", "quick_accuracy")):
        curve = {row["optimizer_step"]: row[f"{group}/{name}"] for row in history if f"{group}/{name}" in row}
        assert curve == {record["step"]: record[name] for record in logged(tmp_path, kind)}
    table = json.loads(max(files[-1].parent.rglob("*.table.json")).read_text(encoding="utf-8"))
    rows = [dict(zip(table["columns"], row)) for row in table["data"]]
    edited = [line["perturbed"] for line in lines_of(tmp_path / "attack-train-2.jsonl") if line["words_changed"]]
    assert [row["perturbed"] for row in rows if row["split"] == "train"] == edited[:25] != []


def test_wandb_gets_no_text_unless_that_is_asked_for(tmp_path, wandb, caplog):
    rows = [(f"{text} Zanzibar", label) for text, label in demo_rows("train", 32)]
    attack = build_attack("synonyms", protect="Zanzibar")
    toy_trainer(tmp_path, attack=attack, rows=rows, query_budget=30, log_to_wandb=True).train()
    wandb.teardown()
    sent = b"".join(path.read_bytes() for path in (tmp_path / "wandb").rglob("*") if path.is_file())
    assert b"clean_accuracy" in sent and b"Zanzibar" not in sent and "failed" not in caplog.text


def test_the_callers_own_wandb_run_is_used_and_left_open(tmp_path, wandb):
    with wandb.init(dir=str(tmp_path), config={"num_epochs": 99}) as own:
        summary = toy_trainer(tmp_path / "run", attack=None, log_to_wandb=True).train()
        assert wandb.run is own
        assert (own.config["num_epochs"], own.config["attacktrain"]["num_epochs"]) == (99, 2)
        assert own.summary["best/clean_accuracy"] == summary["clean_accuracy"]


def test_tensorboard_gets_one_curve_across_a_resume_and_texts_stay_text(tmp_path, untracked):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugin_util import markdown_to_safe_html

    assert torch.equal(crash_and_resume(tmp_path, log_to_tb=True), untracked)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    curve = events.Scalars("train/loss")
    assert [point.step for point in curve] == list(range(1, 9))
    assert [point.value for point in curve] == pytest.approx([record["loss"] for record in logged(tmp_path, "step")])
    settings, examples = (
        events.Tensors(f"{name}/text_summary")[-1].tensor_proto.string_val[0]
        for name in ("settings", "adversarial_examples")
    )
    assert json.loads(settings)["num_epochs"] == 2
    page = markdown_to_safe_html(examples)
    assert "&lt;b&gt;" in page and "<b>" not in page and "<img" not in page


@pytest.mark.parametrize("failing", ["start", "numbers", "examples", "close"])
def test_a_tracker_that_fails_is_warned_of_once_and_the_run_goes_on(tmp_path, monkeypatch, caplog, untracked, failing):
    if failing == "start":
        (tmp_path / "logs").write_text("a file where the folder should be")
    else:
        monkeypatch.setattr(TensorBoardTracker, failing, lambda *_, **__: 1 / 0)
    settings = {"log_to_tb": True, "tb_log_dir": str(tmp_path / "logs"), **SETTINGS}
    assert torch.equal(trained_weights(tmp_path / "run", model=Bag(dropout=0.3), **settings), untracked)
    assert caplog.text.count("TensorBoard failed") == 1


@pytest.mark.parametrize(("option", "library"), [("log_to_wandb", "wandb"), ("log_to_tb", "tensorboard")])
def test_a_missing_library_is_refused_before_anything_is_written(tmp_path, monkeypatch, option, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UsageError, match=rf"pip install 'attacktrain\[{library}\]'"):
        toy_trainer(tmp_path / "run", **{option: True})
    assert not (tmp_path / "run").exists()


def test_a_run_without_trackers_opens_no_connection(tmp_path, monkeypatch):
    attempts = []
    for name in ("socket.socket.connect", "socket.getaddrinfo"):
        monkeypatch.setattr(name, lambda *arguments, **_: attempts.append(arguments))
    (tmp_path / "rows.csv").write_text("text,label\n" + "a good film,1\na bad film,0\n" * 4)
    toy_trainer(tmp_path / "run", "cnn", rows=tmp_path / "rows.csv", query_budget=20).train()
    assert attempts == []
