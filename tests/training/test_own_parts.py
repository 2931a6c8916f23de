"""Methods, adversaries and tasks of a user's own, and the options that every method shares."""

import json
import runpy
import shutil
from pathlib import Path

import pytest
import stored
import torch
from stubs import TINY_BERT, demo_rows
from toys import Bag, hashed_ids, lines_of, logged, toy_trainer, trained_weights, weights_of

from attacktrain import Trainer, UsageError, load_weights
from attacktrain.cli import main
from attacktrain.tasks import Classification, Forward
from attacktrain.training.methods import PGD, Consistency, Method

EXAMPLES = Path(__file__).parents[2] / "examples"
PARTS = {
    "own_method.py": lambda found: {"method": found["MeanTeacher"]()},
    "own_adversary.py": lambda found: {"keywords": {"adversary": found["WordDropout"]()}},
    "own_task.py": lambda found: {"keywords": {"task_type": found["Focal"]()}},
}


def crash_in_pass(trainer, number):
    passes = []

    def hook(module, _):
        passes.extend([1] * (module.training and module is trainer.model))
        if len(passes) == number and module is trainer.model:
            raise ZeroDivisionError

    trainer.model.register_forward_pre_hook(hook)
    with pytest.raises(ZeroDivisionError):
        trainer.train()


@pytest.mark.parametrize("example", PARTS)
def test_each_example_is_short_changes_the_run_and_resumes_bit_for_bit(tmp_path, example):
    def settings():
        return {"model": Bag(dropout=0.3), "checkpoint_interval_steps": 1, **PARTS[example](found)}

    found = runpy.run_path(str(EXAMPLES / example))
    assert len((EXAMPLES / example).read_text().splitlines()) < 40
    unbroken = trained_weights(tmp_path / "unbroken", **settings())
    assert not torch.allclose(unbroken, trained_weights(tmp_path / "default", model=Bag(dropout=0.3)))
    crash_in_pass(toy_trainer(tmp_path / "run", **settings()), 9)
    assert torch.equal(trained_weights(tmp_path / "run", resume=True, **settings()), unbroken)
    assert lines_of(tmp_path / "run/attack-train-2.jsonl") == lines_of(tmp_path / "unbroken/attack-train-2.jsonl")


class OnRows(Method):
    search = "gradient"

    def losses(self, step):
        assert step.adversarial_texts is None or type(step.adversarial_texts) is list
        yield step.loss(step.rows)


def test_a_method_that_saves_no_state_is_warned_of_on_resume(tmp_path, caplog):
    crash_in_pass(toy_trainer(tmp_path, method=OnRows()), 6)
    assert toy_trainer(tmp_path, method=OnRows(), resume=True).train()["adversarial_examples"] > 24
    assert "OnRows has no state_dict" in caplog.text


def test_state_that_cannot_be_stored_and_an_unknown_search_are_refused_before_training(tmp_path):
    holds_module = type("Holds", (OnRows,), {"state_dict": lambda self: {"teacher": Bag()}})
    with pytest.raises(UsageError, match="cannot store"):
        toy_trainer(tmp_path / "a", method=holds_module()).train()
    with pytest.raises(UsageError, match="greedy"):
        toy_trainer(tmp_path / "b", method=type("Odd", (OnRows,), {"search": "greedy"})())


def test_a_run_with_a_method_from_a_file_is_repeated_by_its_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = [
        "train",
        "--model=cnn",
        "-n=24",
        "--recipe=synonyms",
        "--num-eval-adv-examples=0",
        "--epochs=2",
        "--silent",
    ]
    assert main([*command, f"--method={EXAMPLES / 'own_method.py'}:MeanTeacher^decay=0.5", "--output-dir=a"]) == 0
    assert main(["train", "--config=a", "--output-dir=b"]) == 0
    assert json.loads(Path("b/summary.json").read_text())["method"] == "mean-teacher^decay=0.5"
    assert Path("a/last_model/model.safetensors").read_bytes() == Path("b/last_model/model.safetensors").read_bytes()


@pytest.mark.parametrize("settings", [{}, {"attack_every": 2}, {"method": "plain"}])
def test_a_logged_row_has_its_index_in_the_source(tmp_path, settings):
    toy_trainer(tmp_path, **settings).train()
    lines, rows = lines_of(tmp_path / "attack-train-2.jsonl"), demo_rows("train", 32)
    assert sorted((line["index"], line["original"]) for line in lines) == [(at, row[0]) for at, row in enumerate(rows)]


@pytest.mark.parametrize("method", ["pgd", "freelb", "freelb++"])
def test_alpha_sets_how_far_an_embedding_method_climbs(tmp_path, method):
    none, some = (trained_weights(tmp_path / str(alpha), attack=None, method=method, alpha=alpha) for alpha in (0, 1))
    torch.testing.assert_close(none, trained_weights(tmp_path / "clean", attack=None), atol=1e-5, rtol=0)
    assert not torch.allclose(none, some, atol=1e-4)


def test_default_steps_follow_the_embeddings_norm_and_given_ones_do_not(tmp_path):
    seen = {}

    class Watched(PGD):
        def losses(self, step):
            seen[self.step_size] = float(self.lengths(step)[0])
            return super().losses(step)

    for size in (0.15, 0.2):
        model = Bag()
        model.embedding.weight.data = 0.7 * torch.nn.functional.normalize(torch.ones(500, 8))
        toy_trainer(tmp_path / str(size), model, attack=None, method=Watched(step_size=size), learning_rate=0).train()
    assert seen == pytest.approx({0.15: 0.15 * 0.7 / 2.8, 0.2: 0.2})


def test_fgm_weights_each_adversarial_term_by_alpha_once(tmp_path):
    def moved(alpha):
        sgd = {"get_optimizer_and_scheduler": lambda _, model, __: (torch.optim.SGD(model.parameters(), 1.0), None)}
        settings = {"num_epochs": 1, "num_clean_epochs": 0, "per_device_train_batch_size": 64, "max_grad_norm": 0}
        kind = type("Descent", (Trainer,), sgd)
        return trained_weights(tmp_path / str(alpha), kind=kind, method="fgm", alpha=alpha, **settings)

    one, two, three = map(moved, (1, 2, 3))
    torch.testing.assert_close(three - two, two - one)  # A weight that counted twice would bend this line.


def test_the_default_hooks_run_the_model_that_they_are_given(tmp_path):
    trainer, teacher = toy_trainer(tmp_path), Bag(seed=5)
    texts, labels = zip(*demo_rows(count=8))
    logits, batch = teacher(hashed_ids(texts)), (texts, torch.tensor(labels))
    loss, predictions, _ = trainer.training_step(teacher, hashed_ids, batch)
    torch.testing.assert_close(loss, torch.nn.functional.cross_entropy(logits, batch[1]))
    assert (
        predictions.tolist()
        == trainer.evaluate_step(teacher, hashed_ids, batch)[0].tolist()
        == logits.argmax(1).tolist()
    )


def test_early_stopping_waits_for_the_attacks(tmp_path):
    scores = iter([0.9, 0.5, 0.4, 0.3])
    kind = type("Scripted", (Trainer,), {"evaluate": lambda _: next(scores)})
    summary = toy_trainer(tmp_path, kind=kind, num_epochs=6, num_clean_epochs=3, early_stopping_epochs=1).train()
    assert [epoch["adversarial_rows"] > 0 for epoch in summary["epochs"]] == [False, False, False, True]


def test_only_edited_rows_count_as_adversarial(tmp_path):
    toy_trainer(tmp_path / "none", num_train_adv_examples=0).train()
    assert json.loads((tmp_path / "none/last_model/attacktrain_training.json").read_text())["trained_against"] == []
    toy_trainer(tmp_path / "some", num_train_adv_examples=0.5, learning_rate=0).train()
    edited = [line for line in lines_of(tmp_path / "some/attack-train-2.jsonl") if line["words_changed"]]
    logits = Bag()(hashed_ids([line["perturbed"] for line in edited]))
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor([line["label"] for line in edited]))
    assert 8 < len(edited) < 24
    assert logged(tmp_path / "some", "epoch")[1]["adversarial_loss"] == pytest.approx(expected.item())


def test_a_search_at_each_step_keeps_its_victim_and_sees_the_present_weights(tmp_path):
    trainer = toy_trainer(
        tmp_path, TINY_BERT, rows=demo_rows("train", 16), train_search="recipe", query_budget_train=20
    )
    victim, texts = trainer.plan.adversary.runs[0].victim, ["a fine film"]
    trainer.train()
    assert trainer.plan.adversary.runs[0].victim is victim
    expected = trainer.network.logits(trainer.network.tokenize(texts)) if trainer.model.eval() else None
    torch.testing.assert_close(torch.as_tensor(victim.exact_scores(texts)), expected, atol=1e-5, rtol=0)


def test_a_run_of_the_first_formats_default_method_resumes_to_the_weights_that_its_release_reached(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "fixtures/default-method-v1", tmp_path / "copy"))
    data = (stored.ATTACK, stored.ROWS * 2, stored.ROWS, stored.stored_args("stopped"))
    trainer = Trainer(stored.Toy(), None, *data, tokenizer=stored.tokenize)
    assert trainer.train()["steps"] == 12
    torch.testing.assert_close(weights_of(trainer.model), weights_of(load_weights(stored.Toy(), "last_model")))


@pytest.mark.parametrize("settings", [{"method": "random"}, {"method": "random", "edit_table": False}])
def test_copies_of_a_row_keep_their_indexes_and_get_their_own_edits(tmp_path, settings):
    seen = set()

    class Watching(Trainer):
        def training_step(self, model, tokenizer, batch):
            seen.update(batch.texts)
            return super().training_step(model, tokenizer, batch)

    rows = [("a good film with a fine plot and a great cast", at % 2) for at in range(8)]
    toy_trainer(tmp_path, kind=Watching, rows=rows, **settings).train()
    lines = lines_of(tmp_path / "attack-train-2.jsonl")
    assert sorted((line["index"], line["label"]) for line in lines) == [(at, at % 2) for at in range(8)]
    assert seen == {rows[0][0]} | {line["perturbed"] for line in lines} and len(seen) > 4


def test_a_loader_that_changes_our_texts_in_place_gets_edits_of_its_own_texts(tmp_path):
    class Reversing(Trainer):
        def get_train_dataloader(self, dataset, adv_dataset, batch_size):
            for batch in super().get_train_dataloader(dataset, adv_dataset, batch_size):
                batch.texts.reverse()
                yield batch.texts, batch.targets.flip(0)

    toy_trainer(tmp_path, kind=Reversing).train()
    lines, rows = lines_of(tmp_path / "attack-train-2.jsonl"), demo_rows("train", 32)
    assert sorted((line["index"], line["original"]) for line in lines) == [(at, row[0]) for at, row in enumerate(rows)]


def test_a_users_method_and_a_task_without_logits_train_as_ours_do(tmp_path):
    class WithoutLogits(Classification):
        def forward(self, network, texts, targets):
            return Forward(*super().forward(network, texts, targets)[:2])

    settings = {"model": TINY_BERT, "rows": demo_rows("train", 16), "num_eval_adv_examples": 0}
    ours = trained_weights(tmp_path / "ours", **settings)
    users = {"method": type("Users", (Consistency,), {})(), "keywords": {"task_type": WithoutLogits()}}
    assert torch.equal(trained_weights(tmp_path / "users", **settings, **users), ours)
