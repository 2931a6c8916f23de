import html
import random

import peft
import pytest
import torch
import transformers
from stubs import TINY_BERT, demo_rows
from toys import Bag, hashed_ids, toy_trainer, trained_weights

from attacktrain import RunError, UsageError, load_victim, load_weights
from attacktrain.cli import main
from attacktrain.reporting.trackers import WandbTracker

QUICK = {"attack": None, "num_epochs": 1}


def bert(**settings):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes, **settings))
    return model, transformers.AutoTokenizer.from_pretrained(TINY_BERT)


def saved(folder, **settings):
    for part in bert(**settings):
        part.save_pretrained(folder)
    return str(folder)


def test_what_is_known_beforehand_is_said_then_and_stands_beside_the_figure(tmp_path, caplog):
    rows = [(f"Die Handlung war leider ziemlich langweilig Teil{i}", i % 2) for i in range(8)]
    keywords = {"max_length": 4, "test_dataset": [("Ganz anders", 0), ("Noch etwas", 2)]}
    trainer = toy_trainer(tmp_path, "cnn", rows=rows, held_out=rows[:2], keywords=keywords, num_epochs=1)
    before = caplog.text
    trainer.train()
    kept = [(tmp_path / name).read_text("utf-8") for name in ("summary.json", "report.html", "best_model/README.md")]
    for message in (
        "does not look like English",
        "8 of the 8 training texts are cut at 4 tokens",
        "2 of the 2 validation rows are in the training data",
        "have a label that no training row has",
    ):
        assert [message in html.unescape(text) for text in (before, *kept)] == [True] * 4, message


def test_rows_that_are_held_out_take_their_variants_with_them(tmp_path):
    rng = random.Random(0)
    texts = [" ".join(f"w{rng.randrange(10**6)}" for _ in range(15)) for _ in range(40)]
    rows = [(f"{text} v{variant}", number % 2) for number, text in enumerate(texts) for variant in range(3)]
    trainer = toy_trainer(tmp_path, rows=rows, attack=None, held_out=False)
    assert len(trainer.eval_dataset) == 12
    assert not set(trainer.train_dataset.row_ids // 3) & set(trainer.eval_dataset.row_ids // 3)


def test_labels_spelt_differently_in_two_splits_are_refused(tmp_path):
    worded = [(text, ("neg", "pos")[label]) for text, label in demo_rows(count=8)]
    with pytest.raises(UsageError, match=r"no training row has: '[01]', '[01]', against '(neg|pos)'"):
        toy_trainer(tmp_path, "cnn", rows=worded, **QUICK)
    with pytest.raises(UsageError, match="Training needs two classes"):
        toy_trainer(tmp_path, "cnn", rows=[(text, 1) for text, _ in worded], **QUICK)


@pytest.mark.parametrize("kind", ["bert", "cnn"])
def test_a_head_for_other_labels_is_replaced_by_the_advised_flag(tmp_path, cnn_folder, capsys, kind):
    model = cnn_folder if kind == "cnn" else saved(tmp_path / "model", id2label={0: "sad", 1: "calm", 2: "glad"})
    (tmp_path / "rows.csv").write_text("text,label\n" + "my bill,billing\nmy parcel,post\nmy name,login\n" * 4)
    command = [
        "train",
        "--model",
        model,
        "--dataset",
        str(tmp_path / "rows.csv"),
        "--output-dir",
        str(tmp_path / "run"),
    ]
    command += ["-r", "synonyms", "--epochs", "1"]
    assert main(command) == 2 and "pass --new-head" in capsys.readouterr().err
    assert main([*command, "--new-head"]) == 0
    assert load_victim(tmp_path / "run").label_names == ["billing", "login", "post"]


def test_one_logit_is_trained_by_binary_cross_entropy_and_stays_one(tmp_path):
    model, rows = Bag(outputs=1), demo_rows("train", 8)
    texts, labels = zip(*rows)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(
        model(hashed_ids(texts))[:, 0], torch.tensor(labels).float()
    )
    summary = toy_trainer(tmp_path, model, rows=rows, **QUICK).train()
    assert (summary["task"], summary["epochs"][0]["loss"]) == ("classification", pytest.approx(loss.item()))
    assert load_victim(load_weights(Bag(outputs=1), tmp_path), hashed_ids).num_outputs == 2


def test_a_stored_one_logit_head_is_kept_for_two_classes(tmp_path):
    toy_trainer(tmp_path / "run", saved(tmp_path / "model", num_labels=1), num_eval_adv_examples=2).train()
    victim = load_victim(tmp_path / "run")
    assert (victim.task, victim.network.module.classifier.out_features) == ("classification", 1)


def test_16_bit_weights_train_as_their_32_bit_copy_does(tmp_path, caplog):
    half, full = (
        trained_weights(tmp_path / name, model=model, learning_rate=1e-5, **QUICK)
        for name, model in (("half", Bag().bfloat16()), ("full", Bag().bfloat16().float()))
    )
    assert torch.equal(half, full) and "from bfloat16 to float32" in caplog.text


def test_weights_that_cannot_train_are_named(tmp_path, caplog):
    with pytest.raises(UsageError, match=r"Every weight of Bag is frozen"):
        toy_trainer(tmp_path, Bag().requires_grad_(False), **QUICK)
    for task_type, frozen in (("SEQ_CLS", False), (None, True)):
        model, tokenizer = bert()
        model = peft.get_peft_model(model, peft.LoraConfig(r=2, task_type=task_type))
        toy_trainer(tmp_path, model, keywords={"tokenizer": tokenizer}, **QUICK)
        assert ("The head of" in caplog.text) == frozen


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_loss_that_is_no_number_ends_the_run_and_saves_no_model(tmp_path, precision):
    model = Bag()
    model.head.bias.data[0] = torch.nan
    with pytest.raises(RunError, match="no longer a number"):
        toy_trainer(tmp_path, model, precision=precision, **QUICK).train()
    assert not (tmp_path / "best_model").exists()


def test_a_gradient_that_is_no_number_is_never_passed_over(tmp_path):
    model = Bag()
    model.head.bias.register_hook(lambda gradient: gradient * torch.nan)
    summary = toy_trainer(tmp_path / "half", model, precision="fp16", **QUICK).train()
    assert "skipped 100% of the steps" in " ".join(summary["warnings"])
    with pytest.raises(RunError, match="no longer a number"):
        toy_trainer(tmp_path / "full", model, precision="fp32", **QUICK).train()


def test_an_output_that_is_no_number_is_never_a_right_answer(tmp_path):
    trainer = toy_trainer(tmp_path, held_out=[("film", 0)], **QUICK)
    trainer.model.head.bias.data[:] = torch.nan
    assert trainer.evaluate() == 0


@pytest.mark.parametrize(("given", "expected"), [({}, "from-shell"), ({"wandb_project": "typed"}, "typed")])
def test_the_wandb_project_comes_from_the_environment_unless_it_is_given(tmp_path, monkeypatch, given, expected):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_PROJECT", "from-shell")
    monkeypatch.setattr(wandb, "init", lambda project, **_: {}[project])
    with pytest.raises(KeyError, match=expected):
        WandbTracker(tmp_path, {}, toy_trainer(tmp_path / "run", **QUICK, **given).args.wandb_project)
