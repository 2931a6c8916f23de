import json
import random
import subprocess
import sys

import pytest
import torch
from stubs import TINY_BERT, demo_rows
from toys import (
    Bag,
    OwnEvaluateStep,
    OwnTrainingStep,
    OwnTrainLoader,
    hashed_ids,
    lines_of,
    logged,
    toy_trainer,
    trained_weights,
    weights_of,
)
from transformers import AutoModelForSequenceClassification

from attacktrain import Trainer, UsageError, load_weights

METHODS = pytest.mark.parametrize("method", [None, "plain"])


class OwnOptimizer(Trainer):
    def get_optimizer_and_scheduler(self, model, num_training_steps):
        return torch.optim.SGD(model.parameters(), lr=0.5), None


class OwnEvalLoader(Trainer):
    def get_eval_dataloader(self, dataset, batch_size):
        return [(texts, 1 - targets) for texts, targets in super().get_eval_dataloader(dataset, batch_size)]


@METHODS
@pytest.mark.parametrize("kind", [OwnOptimizer, OwnTrainLoader, OwnTrainingStep])
def test_each_training_hook_changes_the_weights(tmp_path, kind, method):
    default = trained_weights(tmp_path / "a", method=method)
    assert torch.equal(default, trained_weights(tmp_path / "b", method=method))
    assert not torch.allclose(default, trained_weights(tmp_path / "c", kind=kind, method=method), atol=1e-5)


@pytest.mark.parametrize("kind", [OwnEvalLoader, OwnEvaluateStep])
def test_each_evaluation_hook_changes_the_figures(tmp_path, kind):
    default, own = (
        toy_trainer(tmp_path / k.__name__, kind=k, held_out=demo_rows(count=7)).train() for k in (Trainer, kind)
    )
    assert own["epochs"][0]["clean_accuracy"] == pytest.approx(1 - default["epochs"][0]["clean_accuracy"])


@METHODS
def test_alpha_changes_the_weights_and_the_two_losses_are_logged_apart(tmp_path, method):
    light, heavy = (trained_weights(tmp_path / str(alpha), alpha=alpha, method=method) for alpha in (0, 5))
    assert not torch.allclose(light, heavy, atol=1e-5)
    clean, attacked = logged(tmp_path / "5", "epoch")
    assert (clean["clean_rows"], clean["adversarial_rows"], "adversarial_loss" in clean) == (32, 0, False)
    assert attacked["adversarial_rows"] == attacked["filled_share"] * 32 > 0
    # A round's rows are misclassified, so their loss is over log 2. The others are edited to raise theirs.
    assert attacked["adversarial_loss"] > (0.693 if method else attacked["clean_loss"])


def test_a_step_is_the_weighted_mean_of_its_rows_however_it_is_cut(tmp_path):
    rows, model = demo_rows("train", 18), Bag()
    texts, labels = zip(*rows)
    torch.nn.functional.cross_entropy(model(hashed_ids(texts)), torch.tensor(labels)).backward()
    expected = torch.cat([(p - 0.5 * p.grad).detach().flatten() for p in model.parameters()])
    # The stale gradients above must play no part. Five batches, the last of two rows, make one step.
    settings = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 8, "max_grad_norm": 0, "num_epochs": 1}
    summary = toy_trainer(tmp_path, model, OwnOptimizer, rows=rows, attack=None, **settings).train()
    assert summary["steps"] == 1
    torch.testing.assert_close(weights_of(model), expected)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_gradients_are_clipped(tmp_path):
    settings = {"attack": None, "per_device_train_batch_size": 32, "num_epochs": 1, "max_grad_norm": 0.01}
    moved = trained_weights(tmp_path, kind=OwnOptimizer, **settings) - weights_of(Bag())
    assert moved.norm().item() == pytest.approx(0.5 * 0.01, rel=1e-2)


class Recording(Trainer):
    def training_step(self, model, tokenizer, batch):
        assert model.training
        self.__dict__.setdefault("seen", []).append(list(zip(batch[0], batch[1].tolist(), batch[2].tolist())))
        return super().training_step(model, tokenizer, batch)


def test_epochs_between_rounds_reuse_the_last_rows_with_their_clean_rows_labels(tmp_path):
    model = Bag()
    model.label_names = ["positive", "negative"]  # The reverse of the sorted order.
    rows = [(text, ["negative", "positive"][label]) for text, label in demo_rows("train", 32)]
    settings = {"num_epochs": 4, "attack_epoch_interval": 2, "per_device_train_batch_size": 64, "rows": rows}
    trainer = toy_trainer(tmp_path, model, Recording, held_out=rows[:4], baseline=False, **settings)
    trainer.train()
    _, second, third, _ = ({row[:2] for row in batch if row[2]} for batch in trainer.seen)
    found = [line for line in lines_of(tmp_path / "attack-train-2.jsonl") if line["status"] == "succeeded"]
    assert (
        second == third == {(line["perturbed"], int(rows[line["index"]][1] == "negative")) for line in found} != set()
    )
    assert sorted(path.name for path in tmp_path.glob("attack-train*")) == [
        "attack-train-2.jsonl",
        "attack-train-4.jsonl",
    ]


def test_a_partial_round_takes_other_rows_under_another_seed_and_in_another_epoch(tmp_path):
    samples = []
    for seed in (1, 2):
        toy_trainer(
            tmp_path / str(seed), method="plain", num_train_adv_examples=8, random_seed=seed, num_epochs=3
        ).train()
        samples += [
            tuple(line["index"] for line in lines_of(tmp_path / f"{seed}/attack-train-{e}.jsonl")) for e in (2, 3)
        ]
    assert len(set(samples)) == 4


def test_a_round_in_which_every_row_is_misclassified_trains_on_clean_rows(tmp_path):
    model = Bag()
    model.head.bias.data = torch.tensor([100.0, -100.0])
    rows = [(text, 1) for text, _ in demo_rows(count=16)]
    summary = toy_trainer(tmp_path, model, rows=rows, method="plain").train()
    assert (summary["steps"], summary["adversarial_examples"], summary["epochs"][1]["filled_share"]) == (2 + 4, 0, 0)


def test_keep_worst_fills_the_slots_of_failed_attacks(tmp_path):
    settings = {"method": "plain", "query_budget_train": 12}
    strict, lenient = (toy_trainer(tmp_path / str(keep), keep_worst=keep, **settings).train() for keep in (False, True))
    assert lenient["adversarial_examples"] > strict["adversarial_examples"]


def test_attack_every_attacks_each_window_on_the_weights_of_its_first_step(tmp_path):
    model, order = Bag(), []
    model.register_forward_hook(lambda module, *_: order.append("T" if module.training else "a"))
    settings = {
        "method": "plain",
        "attack_every": 2,
        "num_epochs": 1,
        "num_clean_epochs": 0,
        "num_eval_adv_examples": 0,
    }
    assert toy_trainer(tmp_path, model, **settings).train()["attacked_training_rows"] == 32
    assert [len(run) for run in "".join(order).split("a") if run] == [2, 2]


def test_evaluation_and_discarded_attacks_leave_the_weights_bit_identical(tmp_path):
    def run(name, **settings):
        return trained_weights(tmp_path / name, model=Bag(dropout=0.5), attack=None, **settings)

    assert torch.equal(run("quiet"), run("attacked", keywords={"eval_attack": "swift"}))


def test_robustness_is_measured_on_one_held_out_sample_and_the_test_rows_only_once(tmp_path):
    def marked(marker, start):
        return [(f"{text} {marker}", label) for text, label in demo_rows("train")[start : start + 16]]

    model, test_rows_seen = Bag(), []
    test_id = hashed_ids(["testmark"]).item()
    model.register_forward_hook(
        lambda _, inputs, __: test_rows_seen.append(bool((inputs[0] == test_id).any())) and None
    )
    settings = {
        "rows": marked("trainmark", 0),
        "held_out": marked("evalmark", 16),
        "keywords": {"test_dataset": marked("testmark", 32)},
        "baseline": False,
    }
    summary = toy_trainer(tmp_path, model, **settings).train()
    first, second = ([line["original"] for line in lines_of(tmp_path / f"attack-eval-{e}.jsonl")] for e in (1, 2))
    assert first == second
    assert len(first) == 4
    assert all(text.endswith("evalmark") for text in first)
    tested = lines_of(tmp_path / "attack-test.jsonl")
    assert summary["split"] == "test"
    assert summary["robust_accuracy"] == sum(line["status"] == "failed" for line in tested) / 16


def test_without_validation_rows_a_stratified_tenth_is_held_out(tmp_path):
    rows = [(f"row {index}", int(index < 20)) for index in range(100)]
    trainer = Trainer(Bag(), tokenizer=hashed_ids, train_dataset=rows)
    assert sorted(trainer.eval_dataset.labels) == sorted(trainer.test_dataset.labels) == [0] * 8 + [1] * 2
    assert sorted([*trainer.train_dataset, *trainer.eval_dataset, *trainer.test_dataset]) == sorted(rows)


@pytest.mark.parametrize("model", [None, TINY_BERT])
def test_the_best_epochs_weights_come_back_in_the_same_object(tmp_path, model):
    class Scripted(Trainer):
        snapshots = ()

        def evaluate(self):
            self.snapshots += (weights_of(self.model),)
            return [0.9, 0.6, 0.5][len(self.snapshots) - 1]

    settings = {"num_epochs": 9, "early_stopping_epochs": 2, "load_best_model_at_end": True, "attack": None}
    trainer = toy_trainer(tmp_path, model, Scripted, **settings)
    held = trainer.model
    assert trainer.train()["best_epoch"] == 1
    assert torch.equal(weights_of(held), trainer.snapshots[0])
    reload = AutoModelForSequenceClassification.from_pretrained if model else lambda path: load_weights(Bag(), path)
    assert torch.equal(weights_of(reload(tmp_path / "best_model")), trainer.snapshots[0])
    assert torch.equal(weights_of(reload(tmp_path / "last_model")), trainer.snapshots[2])


def test_a_best_model_from_a_clean_epoch_does_not_claim_to_have_been_attacked(tmp_path):
    scores = iter([0.9, 0.1])
    summary = toy_trainer(tmp_path, kind=type("Scripted", (Trainer,), {"evaluate": lambda _: next(scores)})).train()
    best, last = (json.loads((tmp_path / f"{n}_model/attacktrain_training.json").read_text()) for n in ("best", "last"))
    assert best["trained_against"] == summary["trained_against"] == [] != last["trained_against"]
    assert "from a clean epoch" in summary["warnings"][-1]


@pytest.mark.parametrize(("method", "warned"), [("freelb", True), ("consistency", True), ("plain", False)])
def test_a_clean_best_epoch_is_warned_of_when_only_embeddings_were_attacked(tmp_path, method, warned):
    scores = iter([0.9, 0.1])
    scripted = type("Scripted", (Trainer,), {"evaluate": lambda _: next(scores)})
    summary = toy_trainer(tmp_path, kind=scripted, attack=None, method=method).train()
    assert any("from a clean epoch" in warning for warning in summary["warnings"]) == warned


def test_a_constant_model_gets_no_credit_for_robustness(tmp_path):
    model, held_out = (
        Bag(),
        [(f"{word} film {at}", int(word == "good")) for at in range(12) for word in ("good", "bad")],
    )
    model.head.bias.data = torch.tensor([0.0, 100.0])
    trainer = toy_trainer(tmp_path, model, held_out=held_out, num_eval_adv_examples=-1)
    assert (trainer.evaluate(), trainer.scores.robust["accuracy"]) == (0.25, 0.5)
    assert any("one class to most rows" in warning for warning in trainer.train()["warnings"])


def test_the_best_model_is_chosen_by_clean_and_robust_accuracy(tmp_path):
    for record in toy_trainer(tmp_path, learning_rate=0.05).train()["epochs"]:
        assert record["score"] == (record["clean_accuracy"] + record["quick_accuracy"]) / 2


def test_batches_are_as_wide_as_their_longest_text(tmp_path):
    rows = [(f"the good film was very {word}", i % 2) for i, word in enumerate(["long", "short"] * 4)]
    trainer = toy_trainer(tmp_path, TINY_BERT, rows=rows, held_out=rows[:2])
    spare = []

    def note(_, args, kwargs):
        spare.append(kwargs["input_ids"].shape[1] - kwargs["attention_mask"].sum(1).max().item())

    trainer.model.register_forward_pre_hook(note, with_kwargs=True)
    trainer.train()
    assert set(spare) == {0}


def test_training_hands_back_the_callers_random_state_and_modes(tmp_path):
    model = Bag(dropout=0.5).eval()
    before = (torch.get_rng_state().tolist(), random.getstate())
    toy_trainer(tmp_path, model).train()
    assert (torch.get_rng_state().tolist(), random.getstate()) == before
    assert not model.dropout.training


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_computes_in_16_bits_and_keeps_float32_weights(tmp_path, precision):
    model, types = Bag(), set()
    model.register_forward_hook(lambda module, _, output: types.add((module.training, output.dtype)))
    halved = trained_weights(tmp_path / "half", model=model, attack=None, precision=precision)
    assert types == {(True, torch.bfloat16 if precision == "bf16" else torch.float16), (False, torch.float32)}
    torch.testing.assert_close(halved, trained_weights(tmp_path / "full", attack=None), atol=1e-2, rtol=0)


@pytest.mark.parametrize("labels", [(0, 1, 2), (1, 2)])
def test_labels_that_do_not_fit_the_head_are_refused_before_anything_is_written(tmp_path, labels):
    with pytest.raises(UsageError, match=r"label '?2.*2 outputs"):
        toy_trainer(tmp_path / "run", rows=[("text", label) for label in labels] * 4)
    assert not (tmp_path / "run").exists()


def test_an_unlabelled_row_is_dropped_and_counted(tmp_path):
    rows = [(text, -1 if index == 40 else label) for index, (text, label) in enumerate(demo_rows(count=50))]
    assert toy_trainer(tmp_path, rows=rows).train_dataset.dropped == {"labelled -1": 1}


@pytest.mark.parametrize("model", ["lstm", "cnn"])
def test_a_built_in_model_trains_on_pairs_and_reloads_in_a_new_process(tmp_path, model):
    rows = [((text, f"it is {name}"), name) for (text, _), name in zip(demo_rows(), ["good", "bad", "big", "old"] * 10)]
    trainer = toy_trainer(tmp_path, model, rows=rows, held_out=rows[:8], num_epochs=6, learning_rate=0.02)
    assert trainer.train()["epochs"][-1]["clean_accuracy"] == 1
    script = (
        "import json, sys; from attacktrain.models import load_network; network = load_network(sys.argv[1]);"
        "print(json.dumps([network.label_names, network.logits(network.tokenize([('a film', 'it is big')])).tolist()]))"
    )
    names, logits = json.loads(subprocess.check_output([sys.executable, "-c", script, tmp_path / "last_model"]))
    assert names == ["bad", "big", "good", "old"]
    expected = trainer.model.eval()(trainer.network.tokenize([("a film", "it is big")])["input_ids"])
    torch.testing.assert_close(torch.tensor(logits), expected)
    (tmp_path / "last_model/attacktrain_model.json").unlink()
    with pytest.raises(UsageError, match="holds no model"):
        Trainer(str(tmp_path / "last_model"), train_dataset=rows)


def test_of_several_splits_the_test_rows_never_choose_the_model(tmp_path):
    splits = {"validation": demo_rows(count=5), "test": demo_rows(count=9)}
    assert len(toy_trainer(tmp_path, held_out=splits).eval_dataset) == 5
    with pytest.raises(UsageError, match="has no split 'validation'"):
        toy_trainer(tmp_path, held_out={"test": splits["test"]})


@pytest.mark.parametrize("name", ["./hardened", "/nowhere/run", "runs/mr/best_model"])
def test_a_mistyped_folder_is_not_taken_for_a_hub_name(tmp_path, name):
    with pytest.raises(UsageError, match=f"there is no folder {name}"):
        toy_trainer(tmp_path, name)
