import io
import json
import shutil

import pytest

from attacktrain.cli import main
from attacktrain.decisions import OperatingPoint

MODEL = """
from attacktrain.models import FunctionVictim

model = FunctionVictim(lambda texts: ["yes" if "good" in str(t) else "no" for t in texts], label_names=["no", "yes"])
"""


@pytest.mark.parametrize(
    ("kind", "member"),
    [
        ("recipes", "pwws"),
        ("attack-recipes", "a2t-mlm"),
        ("augmenters", "eda"),
        ("methods", "freelb"),
        ("searches", "BeamSearch"),
        ("transformations", "MaskedSwap"),
        ("constraints", "Protect"),
        ("goals", "Targeted"),
    ],
)
def test_list(kind, member, capsys):
    assert main(["list", kind, "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert member in listed["names"]
    assert all(text and not text.startswith(f"{name}(") for name, text in listed["descriptions"].items())
    assert main(["list", kind]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == listed["names"]


def test_interactive_attacks_each_line_until_q(tmp_path, monkeypatch, capsys):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "words.tsv").write_text("good\tfine\tgreat\n")
    monkeypatch.setattr("sys.stdin", io.StringIO("A good film\x1b[2J\n\ngood\tplot\ndull\nq\ngood\n"))
    options = ["--model-from-file", str(tmp_path / "model.py"), "--lexicon", str(tmp_path / "words.tsv")]
    assert main(["attack", "--interactive", "-r", "synonyms", "--successes-per-example", "2", *options]) == 0
    lines = [line.partition("  (")[0] for line in capsys.readouterr().out.splitlines()]
    assert lines == [
        "yes → no: A [good → great] film\\x1b[2J",
        "  also: A fine film\\x1b[2J",
        "yes → no: [good → great] | plot",
        "  also: fine | plot",
        "failed (no_candidates): dull",
    ]


def test_interactive_aims_at_the_threshold_that_is_saved_with_a_filter(cnn_folder, tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(cnn_folder, tmp_path / "filter")
    for log_odds, outcome in ((1000.0, "skipped"), (-1000.0, "failed")):
        OperatingPoint("positive", 1, log_odds, "this test").save(folder)
        monkeypatch.setattr("sys.stdin", io.StringIO("A wonderful stay.\n"))
        assert main(["attack", "--interactive", "-r", "deepwordbug", "--model", str(folder)]) == 0
        assert capsys.readouterr().out.startswith(outcome)


def test_interactive_goes_on_after_a_line_that_the_model_cannot_take(bert_folder, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("a\tb\tc\nA wonderful stay.\n"))
    options = ["--model", bert_folder, "--text-column", "text", "--json"]
    assert main(["attack", "--interactive", "-r", "deepwordbug", *options]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["rows"] == 1
    assert "Warning" in printed.err
