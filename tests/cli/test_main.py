import json
import os
import subprocess
import sys

import pytest
from stubs import TINY_BERT, demo_rows

from attacktrain.cli import main

QUICK = ["--model", "cnn", "--recipe", "synonyms", "--epochs", "2", "--num-eval-adv-examples", "4", "--silent"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Twenty rows whose columns have to be named."""
    monkeypatch.chdir(tmp_path)
    rows = (
        f'"{text}";"note on {text}";{("negative", "positive")[label]};{label}' for text, label in demo_rows(count=20)
    )
    (tmp_path / "rows.csv").write_text("\n".join(["body;aside;mood;other", *rows]), encoding="utf-8-sig")
    return ["--dataset", "rows.csv", "--text-column", "body", "--label-column", "mood"]


def printed(capsys, *argv):
    assert main([*argv, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_one_file_and_one_set_of_options_serve_every_command(table, tmp_path, capsys):
    assert printed(capsys, "peek-dataset", *table)["text_columns"] == ["body"]
    trained = printed(capsys, "train", *QUICK, *table, "--output-dir", "run")
    assert trained["steps"] == 2 and trained["adversarial_examples"] > 0
    assert set(trained["seconds"]) == {"train", "baseline", "attack", "eval"} and 0 <= trained["robust_accuracy"] <= 1
    kept = {"best_model", "last_model", "training_args.json", "metrics.jsonl", "attack-train-2.jsonl", "report.html"}
    assert kept <= {path.name for path in (tmp_path / "run").iterdir()}
    table = [*table, "--keep-seen-rows"]
    attacked = printed(capsys, "attack", "--model", "run/best_model", "-r", "synonyms", *table, "--output", "a.jsonl")
    assert len((tmp_path / "a.jsonl").read_text().splitlines()) == attacked["rows"] == 20
    (model,) = printed(capsys, "eval", "--model", "run", "-r", "synonyms", "--no-validity", *table)["models"]
    assert (model["clean_accuracy"], model["robust_accuracy"]) == (
        1 - attacked["skipped"] / 20,
        attacked["failed"] / 20,
    )


def test_an_existing_run_is_never_overwritten(table, tmp_path, capsys):
    argv = ["train", *QUICK, *table, "--output-dir", "run"]
    first = printed(capsys, *argv)
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}
    assert main(argv) == 2 and "--resume" in capsys.readouterr().err
    assert printed(capsys, *argv, "--resume") == first
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("train --model cnn -r none --encoder x --dataset missing.csv", "Cannot load the sentence encoder"),
        ("train --model cnn -r synonyms --dataset missing.csv", "missing.csv"),
        ("train --model cnn -r synonyms --dataset rows.csv --text-column nope --label-column mood", "nope"),
        ("train --model cnn -r textfoooler", "textfooler"),
        ("train --model ./nowhere -r synonyms", "Cannot load the model"),
        ("train --model cnn -r synonyms --epochs 0", "--num-epochs"),
        ("train --model cnn -r synonyms --masked-lm x", "no use for --masked-lm"),
        (f"attack --model {TINY_BERT} -r synonyms", "no trained classification head"),
        ("attack -r synonyms", "--model"),
        ("eval --model cnn --suite standard -r pwws", "not both"),
        ("eval --model cnn --fail-under 40", "fraction"),
        ("eval --model cnn --report rows.csv/r.html", "Cannot write"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(table, tmp_path, capsys, argv, message):
    assert main(argv.replace("--encoder x", "--encoder ./x").split()) == 2
    out, err = capsys.readouterr()
    assert out == "" and message in err and "Traceback" not in err and err.count("attacktrain: error:") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_help_imports_nothing_heavy_and_writes_nothing(tmp_path):
    script = (
        "import sys, attacktrain.cli\n"
        "attacktrain.cli.build_parser().format_help()\n"
        "print([name for name in ('torch', 'numpy', 'transformers', 'pyarrow', 'socket') if name in sys.modules])"
    )
    env = os.environ | {"HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "[]" and not list(tmp_path.iterdir())


def test_a_run_goes_on_with_the_recipe_that_it_began_with_whatever_the_default_is(tmp_path, capsys):
    flags = [
        "train",
        "--model",
        "cnn",
        "-n",
        "8",
        "--epochs",
        "1",
        "--num-eval-adv-examples",
        "1",
        "--json",
        "--resume",
    ]
    recipes = []
    for folder, named in (("named", ["--recipe", "synonyms"]), ("named", []), ("default", [])):
        assert main([*flags, *named, "--output-dir", str(tmp_path / folder)]) == 0
        recipes.append(json.loads(capsys.readouterr().out)["scored_by"]["recipe"])
    assert recipes == ["synonyms", "synonyms", "everyday"]
