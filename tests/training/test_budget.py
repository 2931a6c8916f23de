from copy import deepcopy

import pytest
import torch
from stubs import demo_rows
from toys import Bag, hashed_ids, toy_trainer, trained_weights, weights_of

from attacktrain import Trainer, load_weights
from attacktrain.measures import Figures
from attacktrain.tasks import Classification
from attacktrain.training import budget
from attacktrain.training.scoring import Scores


def scores_with(wrong, rows):
    return Scores(Figures(metric="accuracy"), {}, [], rows, ([int(row >= wrong) for row in range(rows)], [1] * rows))


@pytest.mark.parametrize(("limit", "share"), [(5, 1.0), (1.01, 0.5), (0.26, 0.25), (0, 0)])
def test_the_share_is_the_largest_whose_drop_is_within_the_budget(limit, share):
    """The drop is 4 points at the hardened model, and grows with the square of its share."""
    assert (
        budget.choose_share(
            Classification(), limit, scores_with(0, 1600), lambda at: scores_with(round(64 * at**2), 1600)
        )
        == share
    )


@pytest.mark.parametrize(("wrong", "share"), [({1.0: 3, 0.9: 3, 0.8: 2, 0.7: 1, 0.5: 2}, 0.7), ({1.0: 1, 0.5: 3}, 1)])
def test_on_few_rows_the_budget_holds_for_the_measured_drop_and_one_noisy_share_costs_nothing(wrong, share):
    def clean_at(at):
        return scores_with(wrong.get(at, 0), 100)

    assert budget.choose_share(Classification(), 1, scores_with(0, 100), clean_at) == share


def test_on_many_rows_a_share_that_the_curve_allows_must_keep_the_budget_too():
    def clean_at(at):
        return scores_with(30 if at == 0.45 else round(64 * at**2) + (at == 0.5), 1600)

    assert budget.choose_share(Classification(), 1, scores_with(0, 1600), clean_at) == 0.4


def test_the_budget_is_kept_on_a_handful_of_validation_rows(tmp_path):
    class Spoiling(Trainer):
        def training_step(self, model, tokenizer, batch):
            if batch[2].any():
                model.head.weight.data = -trained.head.weight.data
            return super().training_step(model, tokenizer, batch)

    trained, rows = Bag(), demo_rows(count=12)
    trained.head.bias.data.zero_()
    rows = [(text, trained(hashed_ids([text])).argmax().item()) for text, _ in rows]
    summary = toy_trainer(tmp_path, deepcopy(trained), Spoiling, held_out=rows, learning_rate=0).train()
    assert (summary.trade_off["rows"], summary.trade_off["clean_drop"], summary.clean_accuracy) == (6, 0, 1)
    assert summary.trade_off["curve"][-1]["clean_accuracy"] == 0


def test_the_baseline_is_the_clean_run_and_leaves_the_hardened_one_as_it_was(tmp_path, monkeypatch):
    def settings():
        return {"model": Bag(dropout=0.3), "num_epochs": 3, "held_out": demo_rows(count=100), "learning_rate": 0.02}

    monkeypatch.setattr(budget, "choose_share", lambda *_: 0.25)
    clean = trained_weights(tmp_path / "clean", attack=None, **settings())
    alone = trained_weights(tmp_path / "alone", baseline=False, **settings())
    trainer = toy_trainer(tmp_path / "run", load_best_model_at_end=True, num_eval_adv_examples=0, **settings())
    rising = iter(range(3))
    monkeypatch.setattr(trainer.task, "quality", lambda _: next(rising))
    summary = trainer.train()
    last, best = (weights_of(load_weights(Bag(), tmp_path / f"run/{name}_model")) for name in ("last", "best"))
    assert torch.equal(last, alone)
    torch.testing.assert_close(best, 0.75 * clean + 0.25 * alone)
    assert torch.equal(weights_of(trainer.model), best)
    curve = {point["share"]: point["clean_accuracy"] for point in summary.trade_off["curve"]}
    assert list(curve) == [0, 0.25, 1]
    texts, labels = zip(*trainer.eval_dataset)
    assert curve[0.25] == (trainer.model.eval()(hashed_ids(texts)).argmax(1).numpy() == labels).mean()
    assert summary.trade_off["clean_drop"] == pytest.approx(100 * (curve[0] - curve[0.25]))
    assert "From the baseline to the hardened model" in (tmp_path / "run/report.html").read_text()


def test_a_run_with_nothing_within_its_budget_gives_the_baseline_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "drop_of", lambda *_: (30.0, [30.0, 30.0]))  # Every blend costs as much.
    raised = toy_trainer(tmp_path / "raised", held_out=demo_rows(count=100), max_clean_drop=30).train()
    assert raised.trade_off["share"] == 1
    summary = toy_trainer(tmp_path / "run", held_out=demo_rows(count=100)).train()
    assert summary["trained_against"] == []
    assert any("is the baseline" in warning for warning in summary["warnings"])
