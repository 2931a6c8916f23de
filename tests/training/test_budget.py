import pytest
import torch
from stubs import demo_rows
from toys import Bag, toy_trainer, trained_weights, weights_of

from attacktrain import load_weights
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
    assert summary.clean_accuracy == curve[0.25]
    assert summary.trade_off["clean_drop"] == pytest.approx(100 * (curve[0] - curve[0.25]))
    assert "From the baseline to the hardened model" in (tmp_path / "run/report.html").read_text()


def test_a_run_with_nothing_within_its_budget_gives_the_baseline_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "drop_of", lambda *_: (30.0, [30.0, 30.0]))  # Every blend costs as much.
    raised = toy_trainer(tmp_path / "raised", held_out=demo_rows(count=100), max_clean_drop=30).train()
    assert raised.trade_off["share"] == 1
    summary = toy_trainer(tmp_path / "run", held_out=demo_rows(count=100)).train()
    assert summary["trained_against"] == []
    assert any("is the baseline" in warning for warning in summary["warnings"])
