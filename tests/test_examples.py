import runpy
from pathlib import Path

import pytest
import torch

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_and_shows_its_result(path, tmp_path, monkeypatch, capsys, caplog, request):
    monkeypatch.chdir(tmp_path)
    # An example that takes a model's name gets a tiny one.
    takes_model = "sys.argv" in path.read_text(encoding="utf-8")
    monkeypatch.setattr("sys.argv", [str(path), *([request.getfixturevalue("cnn_folder")] if takes_model else [])])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        runpy.run_path(str(path), run_name="__main__")
    shown = capsys.readouterr()
    assert shown.out.strip() or "succeeded" in shown.err
    assert "ended in an error" not in shown.err + caplog.text
