import json
from pathlib import Path

import pytest
from toys import toy_trainer

from attacktrain.cli import main, parse

OPTIONS = {"model": "cnn", "text_column": ["a", "no"], "lr": 1e-4, "label-guard": False, "protect": ["x", "y"]}
YAML = "model: cnn\ntext_column: [a, no]\nlr: 1e-4\nlabel-guard: no\nprotect:\n- x\n- y\nsubset:\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("name", "content"), [("a.yaml", YAML), ("a.json", json.dumps(OPTIONS))])
def test_a_file_means_what_its_flags_mean_and_flags_win(name, content):
    Path(name).write_text(content, encoding="utf-8-sig")
    flags = "train --model cnn --text-column a,no --lr 1e-4 --no-label-guard --protect x --protect y"
    assert parse(["train", "--config", name]).options == parse(flags.split()).options
    args = parse(f"train --protect z --config {name} --learning-rate=1 --model-from-file f.py".split())
    assert (args.protect, args.learning_rate, args.model) == (["z"], 1, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("num-epoch: 3", "Did you mean num-epochs"),
        ("resume: maybe", "true or false"),
        ("model: {name: cnn}", "not nested"),
        ("- a list", "must map"),
        ("model: [", "Cannot read"),
        ("model: !!python/object/apply:os.mkdir [made]\nepochs: 0", "--num-epochs"),
    ],
)
def test_a_bad_file_gets_one_message(content, message, capsys):
    Path("a.yaml").write_text(content)
    assert main(["train", "--config", "a.yaml"]) == 2 and message in capsys.readouterr().err
    assert not Path("made").exists()


def test_a_runs_own_file_repeats_it_and_resumes_it(capsys):
    flags = (
        "--model cnn -r synonyms -n 16 --epochs 2 --num-eval-adv-examples 0 --max-words-changed 1 --lr 0.01 --silent"
    )
    assert main(f"train {flags} --output-dir first".split()) == 0
    assert main(["train", "--config", "first/training_args.json", "--output-dir", "again"]) == 0
    first, again = (Path(run, "last_model/model.safetensors").read_bytes() for run in ("first", "again"))
    assert first == again and "not those" not in capsys.readouterr().err
    assert main(["train", "--config", "first", "--resume", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["output_dir"] == "first"
    assert main(["train", "--config", "first", "--resume", "-n", "17"]) == 2
    assert "train rows are not those" in capsys.readouterr().err


def test_a_run_from_python_needs_its_model_and_data_named(capsys):
    toy_trainer("run", attack=None, num_epochs=1).train()
    assert main(["train", "--config", "run"]) == 2 and "from Python" in capsys.readouterr().err
    args = parse(["train", "--config", "run", "--model", "cnn", "--dataset", "demo", "-r", "none"])
    assert (args.num_epochs, args.per_device_train_batch_size) == (1, 8) and "output_dir" not in args
