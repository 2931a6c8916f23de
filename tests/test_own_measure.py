"""A new kind of measure works in training, evaluation and their reports, with no change to the package."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.metrics import recall_score
from stubs import demo_rows
from toys import hashed_ids, toy_trainer

from attacktrain import EvalArgs, evaluate, pipeline
from attacktrain.measures import Figures, Measure


@dataclass(kw_only=True)
class WeakestFigures(Figures):
    def tables(self):
        return {"What the weakest class loses": [["lost"], [self.main("clean").value - self.main("robust").value]]}


class WeakestClass(Measure):
    metric = "weakest_recall"

    def metrics(self, predictions, targets):
        right = np.equal(predictions, targets)
        return {self.metric: min(float(right[np.equal(targets, label)].mean()) for label in set(targets))}

    def attacked_metrics(self, victim, results):
        return self.metrics([r.perturbed_output for r in results], [r.label for r in results])

    def score(self, trial):
        return WeakestFigures(**vars(super().score(trial)))

    def read(self, stored):
        return WeakestFigures(**vars(super().read(stored)))


def test_it_chooses_the_epoch_keeps_the_budget_gates_and_is_reported(tmp_path):
    settings = {"learning_rate": 0.05, "load_best_model_at_end": True, "held_out": demo_rows()}
    trainer = toy_trainer(tmp_path / "run", keywords={"measure": WeakestClass()}, **settings)
    summary, rows = trainer.train(), list(trainer.test_dataset)

    def weakest_on(rows):
        answers = pipeline(trainer.model, hashed_ids)([text for text, _ in rows])
        return recall_score([label for _, label in rows], [int(a["label"][-1]) for a in answers], average=None).min()

    weakest = weakest_on(rows)
    assert (summary.metric, summary.clean_weakest_recall) == ("weakest_recall", pytest.approx(weakest))
    best = summary.epochs[summary.best_epoch - 1]
    assert best["score"] == (best["clean_weakest_recall"] + best["quick_weakest_recall"]) / 2
    baseline = summary.trade_off["curve"][0]["clean_weakest_recall"]
    assert summary.trade_off["clean_drop"] == pytest.approx(100 * (baseline - weakest_on(trainer.eval_dataset)))

    args = EvalArgs(validity=False, silent=True, fail_under=weakest, report=tmp_path / "eval.html")
    found = evaluate(trainer.model, rows, args, attacks=["typos"], tokenizer=hashed_ids, measure=WeakestClass())
    figures = found.to_dict()["models"][0]
    assert figures["robust_weakest_recall"] < figures["clean_weakest_recall"] == pytest.approx(weakest)
    assert not found.passed and "Failed: Bag: robust weakest recall is 0." in str(found)
    for page in (tmp_path / "run/report.html", tmp_path / "eval.html"):
        assert all(words in page.read_text() for words in ("clean weakest recall", "What the weakest class loses"))
