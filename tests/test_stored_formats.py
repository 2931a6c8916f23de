"""Files that earlier releases wrote still open. tests/stored.py made them; the lexicon's is in test_lexicon.py."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import stored
import torch
from safetensors.torch import load_file

from attacktrain import UsageError, load_weights, read_results
from attacktrain.data import load_examples
from attacktrain.data.copies import row_hashes
from attacktrain.evaluation.lineage import Lineage
from attacktrain.models import load_network
from attacktrain.models.store.records import StoredModel

VERSIONS = sorted(Path(__file__).with_name("fixtures").glob("v[0-9]*"))
SUCCESSES = ["fine film", "poor film", "fine plot", "poor plot"]


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name, autouse=True)
def in_a_copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))


def test_a_stopped_run_resumes_to_the_weights_that_its_release_reached(caplog):
    trainer, passes = stored.trainer(stored.stored_args("stopped")), []
    trainer.model.register_forward_pre_hook(lambda module, _: passes.append(module.training))
    summary = trainer.train()
    assert (sum(passes), summary["steps"], summary["adversarial_examples"]) == (3, 6, 4)
    expected = load_weights(stored.Toy(), "finished/last_model")
    torch.testing.assert_close(trainer.model.state_dict(), expected.state_dict())
    assert "damaged" not in caplog.text


@pytest.mark.parametrize("kind", ["wrapped", "new-head"])
def test_a_stopped_run_keeps_the_model_that_it_began_with(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSIONS[0].with_name("unusual-v1"), tmp_path / "unusual"))
    stored.unusual_trainer(kind, stored.stored_args(kind)).train()
    torch.testing.assert_close(load_file(f"{kind}/last_model/model.safetensors"), load_file(f"{kind}.safetensors"))
    if kind == "wrapped":
        module = load_weights(torch.nn.DataParallel(stored.Toy()), "wrapped/last_model")
        torch.testing.assert_close(dict(module.state_dict()), load_file("wrapped.safetensors"))


def test_a_stopped_regression_run_keeps_its_margin_of_one(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSIONS[0].with_name("regression-v2"), tmp_path / "regression"))
    summary = stored.regression_trainer(stored.stored_args("stopped")).train()
    assert (summary.adversarial_examples, summary.split, summary.trade_off) == (4, "validation", None)
    torch.testing.assert_close(load_file("stopped/last_model/model.safetensors"), load_file("finished.safetensors"))


def test_a_finished_run_prints_its_summary(capsys):
    trainer = stored.trainer(stored.stored_args("finished"))
    trainer.verbose, trainer.args = True, replace(trainer.args, verbose=True)
    assert trainer.train()["steps"] == 6
    assert "[good → fine] film" in capsys.readouterr().err


def test_a_saved_model_knows_its_labels_and_its_training():
    assert load_weights(stored.Toy(), "finished").label_names == ["no", "yes"]
    lineage = Lineage.of(StoredModel.of("finished").record)
    # The best epoch here is the clean one, which since format 2 has not seen the attack.
    last = Lineage.of(StoredModel.of("finished/last_model").record)
    assert (lineage.method, last.has_seen(stored.ATTACK)) == ("plain", True)
    assert lineage.rows.hashes.tolist() == row_hashes(load_examples(stored.ROWS)).tolist()


def test_a_built_in_model_gives_the_logits_that_it_gave():
    network = load_network("built_in", device="cpu")
    logits = network.logits(network.tokenize(["good film", "a bad plot"]))
    torch.testing.assert_close(logits, torch.tensor(json.loads(Path("built_in/logits.json").read_text())))
    assert network.label_names == ["no", "yes"]


@pytest.mark.parametrize("name", ["results.jsonl", "results.csv"])
def test_a_result_file_opens_and_resumes(name):
    results = list(read_results(name))
    assert [(result.status, result.perturbed) for result in results] == [("succeeded", text) for text in SUCCESSES]
    assert results[0].changes == [(0, 0, 4, "good", "fine")]
    assert stored.attacker(name, resume=True).attack_dataset() == results
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    assert [result.perturbed for result in stored.attacker(name, resume=True).attack_dataset()] == SUCCESSES
    assert len(list(read_results(name))) == 4


@pytest.mark.parametrize(("content", "message"), [('{"format_version": 99}', "newer attacktrain"), ("{", "damaged")])
def test_a_result_file_with_unreadable_settings_is_refused(content, message):
    Path("results.jsonl.settings.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        stored.attacker("results.jsonl", resume=True).attack_dataset()


def test_an_augmented_file_resumes():
    assert len(load_examples("augmented.csv")) == 4
    assert stored.augment(resume=True)["rows_out"] == 8
    expected = [(text, label) for (row, label), new in zip(stored.ROWS, SUCCESSES) for text in (row, new)]
    assert list(load_examples("augmented.csv")) == expected
