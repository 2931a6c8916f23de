"""Each method's gradients against a version that loops over rows and perturbs embeddings by hand."""

import pytest
import torch
from stubs import TINY_BERT, demo_rows
from torch.nn.functional import cross_entropy
from toys import Bag, hashed_ids, lines_of, toy_trainer, trained_weights, weights_of

from attacktrain import Trainer, UsageError
from attacktrain.training.methods import FGM, METHODS, PGD, Consistency, Flooding, FreeLB, FreeLBPlus, build_method

ROWS = demo_rows("train", 6)


class Descent(Trainer):
    def get_optimizer_and_scheduler(self, model, num_training_steps):
        return torch.optim.SGD(model.parameters(), lr=1.0), None


class TimeFirst(Bag):
    def forward(self, ids):
        return self.head(self.hidden(self.embedding(ids.T).sum(0) / 3).tanh())


def gradient_of_one_step(folder, method, model=None, attack=None, **args):
    settings = {"num_epochs": 1, "num_clean_epochs": 0, "max_grad_norm": 0, "num_eval_adv_examples": 0}
    after = trained_weights(
        folder, model=model, kind=Descent, rows=ROWS, method=method, attack=attack, **settings | args
    )
    return weights_of(Bag()) - after


def logits(model, text, delta=0):
    return model.head(model.hidden((model.embedding(hashed_ids([text])) + delta).sum(1) / 3).tanh())


def row_loss(model, row, delta=0):
    return cross_entropy(logits(model, row[0], delta), torch.tensor([row[1]]))


def climb(model, row, steps, step_size, max_norm=None):
    """δ before each step, and after the last."""
    path = [torch.zeros(1, len(row[0].split()), 8)]
    for _ in range(steps):
        delta = path[-1].clone().requires_grad_()
        (gradient,) = torch.autograd.grad(row_loss(model, row, delta), delta)
        delta = path[-1] + step_size * gradient / gradient.norm()
        path.append(delta * min(1, max_norm / delta.norm()) if max_norm else delta)
    return path


def gradient_of(loss_of_row, finish=lambda loss: loss):
    model = Bag()
    finish(sum(loss_of_row(model, row) for row in ROWS) / len(ROWS)).backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def divergence(clean, twin):
    return (clean.softmax(1) * (clean.log_softmax(1) - twin.log_softmax(1))).sum()


@pytest.mark.parametrize("model", [Bag, TimeFirst])
@pytest.mark.parametrize(
    ("method", "loss_of_row"),
    [
        ("plain", row_loss),
        (FGM(0.7), lambda m, r: row_loss(m, r) + row_loss(m, r, climb(m, r, 1, 0.7)[1])),
        ("paired", lambda m, r: row_loss(m, r) + row_loss(m, r, climb(m, r, 1, 1.0)[1])),
        (PGD(3, 0.3, 0.5, noise=0), lambda m, r: row_loss(m, r, climb(m, r, 3, 0.3, 0.5)[3])),
        (FreeLB(3, 0.3, 0.5, noise=0), lambda m, r: sum(row_loss(m, r, d) for d in climb(m, r, 2, 0.3, 0.5)) / 3),
        (FreeLBPlus(10, 0.2, noise=0), lambda m, r: sum(row_loss(m, r, d) for d in climb(m, r, 9, 0.2)) / 10),
        (
            Consistency(weight=3, ramp=0, anchor=False, epsilon=0.7),
            lambda m, r: row_loss(m, r) + 3 * divergence(logits(m, r[0]), logits(m, r[0], climb(m, r, 1, 0.7)[1])),
        ),
    ],
    ids=["plain", "fgm", "paired", "pgd", "freelb", "freelb++", "consistency"],
)
def test_methods_without_a_recipe(tmp_path, model, method, loss_of_row):
    found = gradient_of_one_step(
        tmp_path, method, model(), per_device_train_batch_size=4, gradient_accumulation_steps=2
    )
    torch.testing.assert_close(found, gradient_of(loss_of_row), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("level", "sign"), [(0.01, 1), (5.0, -1)])
def test_flooding_climbs_below_its_level(tmp_path, level, sign):
    torch.testing.assert_close(gradient_of_one_step(tmp_path, Flooding(level)), sign * gradient_of(row_loss))


def twins_in(folder):
    twins = {line["original"]: line["perturbed"] for line in lines_of(folder / "attack-train-1.jsonl")}
    assert all(text != twin for text, twin in twins.items())
    return twins


@pytest.mark.parametrize("anchor", [False, True])
def test_consistency_with_a_recipe(tmp_path, anchor):
    found = gradient_of_one_step(tmp_path, Consistency(weight=3, ramp=0, anchor=anchor), attack="synonyms", alpha=0.5)
    twins = twins_in(tmp_path)

    def loss_of_row(model, row):
        clean = logits(model, row[0])
        return row_loss(model, row) + 1.5 * divergence(
            clean.detach() if anchor else clean, logits(model, twins[row[0]])
        )

    torch.testing.assert_close(found, gradient_of(loss_of_row))


def test_paired_adds_the_loss_on_the_twins_weighted_by_alpha(tmp_path):
    found = gradient_of_one_step(tmp_path, "paired", attack="synonyms", alpha=3)
    twins = twins_in(tmp_path)
    expected = gradient_of(lambda model, row: row_loss(model, row) + 3 * row_loss(model, (twins[row[0]], row[1])))
    torch.testing.assert_close(found, expected)


def test_random_substitution_trains_on_the_twins_alone(tmp_path):
    found = gradient_of_one_step(tmp_path, "random")
    twins = twins_in(tmp_path)
    torch.testing.assert_close(found, gradient_of(lambda model, row: row_loss(model, (twins[row[0]], row[1]))))


def test_plain_adds_the_twins_as_rows_weighted_by_alpha(tmp_path):
    found = gradient_of_one_step(tmp_path, "plain", attack="synonyms", attack_every=1, train_search="gradient", alpha=3)
    twins = twins_in(tmp_path)
    expected = gradient_of(lambda model, row: (row_loss(model, row) + 3 * row_loss(model, (twins[row[0]], row[1]))) / 2)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("attack", [None, "synonyms"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_a_hugging_face_model(tmp_path, method, attack):
    settings = {"num_epochs": 1, "num_clean_epochs": 0, "num_warmup_steps": 0, "num_eval_adv_examples": 0}
    trainer = toy_trainer(tmp_path, TINY_BERT, rows=ROWS, method=method, attack=attack, save_last=False, **settings)
    before = weights_of(trainer.model)
    assert trainer.train()["method"].startswith(method)
    assert 0 < (weights_of(trainer.model) - before).abs().max() < 0.01


def test_a_methods_settings_are_read_as_literals():
    assert build_method("FreeLB^steps=5, max_norm=None") == FreeLB(steps=5, max_norm=None)
    for spec in ("freelb^steps=__import__('os')", "freelb^stpes=2", "freelb^steps=0"):
        with pytest.raises(UsageError, match=r"Its defaults are freelb\^steps=3"):
            build_method(spec)
