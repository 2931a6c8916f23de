import re

import pytest
from stubs import WeightedWords
from toys import toy_trainer

from attacktrain import AttackArgs, Attacker, AttackResult, Results, read_results
from attacktrain.models import FunctionVictim

HOSTILE = "<script>alert(1)</script>"
ROWS = [({"a": f"{HOSTILE} $5 or $6", "b": "good film"}, 1), ({"a": "dull", "b": "plot"}, 1)]


def attacker(rows=ROWS, model=None, **args):
    victim = FunctionVictim(model or WeightedWords({"good": 2.0}, -1.0), label_names=["<i>", "fine"], name=HOSTILE)
    return Attacker("deepwordbug", rows, AttackArgs(silent=True, **args), model=victim)


def test_edits_are_marked_and_no_text_becomes_markup(tmp_path):
    run = attacker()
    results = run.attack_dataset()
    summary = toy_trainer(tmp_path / "<i>", num_epochs=1, num_clean_epochs=0, num_eval_adv_examples=8).train()
    pages = [thing._repr_html_() for thing in (results[0], results, summary, run.summary())]
    ours = {"table", "thead", "tbody", "tr", "th", "td", "p", "br", "del", "ins", "span"}
    assert {tag for page in pages for tag in re.findall(r"<(\w+)", page)} <= ours
    (change,) = results[0].changes
    assert re.search(f">good</del> <ins [^>]*>{change.new}</ins> film", pages[0]) and "$5" not in pages[0]
    assert "&lt;script&gt;" in pages[1] and "fine → &lt;i&gt;" in pages[1]
    assert "<ins" in pages[2] and f"{summary['robust_accuracy']:.3f}" in pages[2] and len(summary.to_pandas()) == 1


def test_results_become_a_frame_and_a_data_set(tmp_path):
    results = attacker(output=str(tmp_path / "a.jsonl")).attack_dataset()
    assert results.to_pandas().status.tolist() == ["succeeded", "skipped"]
    dataset = results.to_dataset()
    assert list(dataset) == [{"a": ROWS[0][0]["a"], "b": results[0].perturbed[1], "label": 1}]
    assert dataset.features["label"].names == ["<i>", "fine"]
    assert Results(read_results(tmp_path / "a.jsonl")).to_pandas().equals(results.to_pandas())
    assert len(Results().to_dataset()) == len(Results().to_pandas()) == 0


def test_a_label_that_the_data_does_not_rate_is_no_label_of_the_data_set():
    success = AttackResult(0, "succeeded", "goal_reached", "you idiot", "you idoit", [1, 0, -1])
    dataset = Results([success], label_names=["insult", "spam", "threat"]).to_dataset()
    assert list(dataset) == [{"text": "you idoit", "labels": ["insult"]}]


@pytest.mark.parametrize("in_notebook", [True, False])
def test_an_interrupt_keeps_rows_that_ended_ahead_of_the_first(in_notebook, monkeypatch):
    class Interrupted(WeightedWords):
        def __call__(self, texts):
            if len(self.batches) == 4:
                raise KeyboardInterrupt
            return super().__call__(texts)

    monkeypatch.setattr("attacktrain.reporting.notebook.in_notebook", lambda: in_notebook)
    run = attacker([("good good good good", 1), ("good", 1)], Interrupted({"good": 2.0}, -1.0))
    if in_notebook:
        assert run.attack_dataset() is run.results
    else:
        with pytest.raises(KeyboardInterrupt):
            run.attack_dataset()
    assert [(result.index, result.status) for result in run.results] == [(1, "succeeded")]
    assert run.results.interrupted and "Interrupted" in run.results._repr_html_()
