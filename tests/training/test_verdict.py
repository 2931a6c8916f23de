"""What a run says: little, and a verdict that follows its figures."""

import re
import subprocess
import sys

import pytest
from stubs import TINY_BERT

from attacktrain.evaluation.findings import BeforeAndAfter
from attacktrain.training.report.verdict import _change, in_words


def lines(*changes):
    return [BeforeAndAfter("", where, 9, 0.5, 0.5, change) for where, change in zip(("at a", "at b", "at c"), changes)]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            ("no clear change", "better"),
            "This model does better than a plain fine-tune at b. Nothing got clearly worse.",
        ),
        (("worse",) * 3, "This model does worse than a plain fine-tune at a, at b and at c."),
        (("worse", "better"), "This model does worse than a plain fine-tune at a. It does better at b."),
        (("no clear change",) * 2, "This model is neither clearly better nor clearly worse than a plain fine-tune."),
        ((None, None), "No verdict: there is no baseline to compare this model with."),
    ],
)
def test_the_verdict_names_a_loss_first(changes, words):
    assert in_words(lines(*changes), continued=False) == words


def test_a_change_is_clear_only_if_its_whole_interval_and_the_figure_agree():
    cases = [([0.01, 0.2], 0.1), ([-0.01, 0.2], 0.1), ([-0.2, -0.01], -0.1), ([0.01, 0.2], -0.1), (None, 0.3)]
    assert [_change(*case)[:5] for case in cases] == ["bette", "no cl", "worse", "no cl", "no cl"]


def test_a_redirected_default_run_is_thirty_whole_lines_at_most(tmp_path):
    """Only the masked model's swaps are left out, which take a minute and print nothing."""
    kinds = "slip,informal,case,punctuation,contraction,name,number,aside"
    command = [sys.executable, "-m", "attacktrain", "train", "--model", TINY_BERT, "--perturbation", kinds]
    done = subprocess.run([*command, "--output-dir", "run"], cwd=tmp_path, capture_output=True, check=True)
    said = (done.stdout + done.stderr).decode()
    assert len(said.splitlines()) <= 30 and "\r" not in said, said
    assert said.splitlines()[-1].startswith("Next, test it against other attacks: attacktrain eval --model ")
    (verdict,) = re.findall(
        r"^This model does better than a plain fine-tune .*against the everyday attack.*", said, re.MULTILINE
    )
    assert f'<h1>Robustness report</h1>\n<p id="verdict">{verdict}</p>' in (tmp_path / "run/report.html").read_text()
