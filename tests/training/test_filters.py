"""Hardening a filter, and serving what it saves."""

import json
import subprocess
import sys
from itertools import chain

import numpy as np
import pytest
from stubs import TINY_BERT, demo_rows, every_row_is_new
from toys import OwnEvaluateStep, lines_of, toy_trainer, trained_weights, weights_of

from attacktrain import EvalArgs, Trainer, TrainingArgs, UsageError, allowed_edits, build_attack, evaluate, load_victim
from attacktrain.attacks.transformations.disguises import also_in_numbers
from attacktrain.cli import main
from attacktrain.filters.windows import fit_penalty
from attacktrain.models.tokens.windows import Windows
from attacktrain.recipes.augmenters import build_augmenter
from attacktrain.training.step import Stepper

PRIZES = ["cash", "a phone", "tickets", "a holiday", "vouchers", "a car"]
SPAM = [(f"Winner! {verb} {prize} now", "spam") for verb in ("Claim", "Collect", "Get", "Grab") for prize in PRIZES]
HAM = [(" ".join(text.split()[:6]), "ham") for text, _ in demo_rows(count=64)]
TRAIN, HELD_OUT = SPAM[4:] + [row for row in HAM[24:] if row not in HAM[:24]], SPAM[:4] + HAM[:24]
TEST = [(f"Winner! Take {prize} now", "spam") for prize in PRIZES[:4]]
TEST += [(" ".join(text.split()[:6]), "ham") for text, _ in demo_rows()[-24:]]
QUICK = {"num_epochs": 2, "per_device_train_batch_size": 8, "query_budget": 8, "silent": True, "device": "cpu"}

SERVE = """
import json, sys
sys.modules["attacktrain"] = None
from tokenizers import Tokenizer
from transformers import pipeline
folder, texts = sys.argv[1], json.load(sys.stdin)
scores = pipeline("text-classification", folder, device="cpu")(texts, top_k=None, truncation=True, batch_size=4)
ids = [row.ids for row in Tokenizer.from_file(folder + "/tokenizer.json").encode_batch(texts)]
print(json.dumps([[next(s["score"] for s in row if s["label"] == "spam") for row in scores], ids]))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filter") / "run"
    args = TrainingArgs(output_dir=folder, positive_class="spam", false_positive_rate=0.1, learning_rate=2e-3, **QUICK)
    with every_row_is_new():
        trainer = Trainer(TINY_BERT, None, "disguise", TRAIN, HELD_OUT, args, max_length=48, test_dataset=TEST)
    return folder, trainer.train()


def spam_probabilities(victim, texts):
    logits = np.asarray(victim.exact_scores(texts), dtype=np.float64)
    return 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))


def test_both_classes_are_disguised_and_padded_with_harmless_rows(run):
    rows = lines_of(run[0] / "attack-train-2.jsonl")
    harmless_words = {word for text, label in TRAIN if label == "ham" for word in text.split()}
    for label in (0, 1):
        changes = [change for row in rows if row["label"] == label for change in row["changes"]]
        padding = {word for *_, old, new in changes if not old for word in new.split()}
        assert padding and padding <= harmless_words and any(old for *_, old, _ in changes)


def test_training_disguises_numbers_too_and_the_attack_does_not():
    attack, text = build_attack("disguise", perturbation="grouped"), "Call 09061701461 now"
    spared, broken = (
        {text[start:end] for start, end, _ in chain(*allowed_edits(one, [text] * 4))}
        for one in (attack, also_in_numbers(attack))
    )
    assert broken - spared == {"09061701461"}


@pytest.mark.parametrize("power", [0.4, 0.8])
def test_the_penalty_keeps_false_positives_at_every_length(power):
    """Most harmless windows lie far below, and one in fifty thins out towards the harmful ones."""
    rng, rate = np.random.default_rng(0), 0.01

    def harmless(*shape):
        return np.where(rng.random(shape) < 0.02, 6 - 10 * rng.random(shape) ** power, rng.normal(-6, 0.3, shape))

    scores = harmless(20_000)
    windows = Windows(16, 1, 1.0, *fit_penalty(scores, rng.normal(6, 0.1, 200), rate))
    for count in (5, 40):
        flagged = harmless(4000, count).max(1) - windows.penalty(count) > np.quantile(scores, 1 - rate)
        assert rate / 2 < flagged.mean() < 2 * rate


@pytest.mark.parametrize(
    ("attack", "noisy", "times"), [("disguise", False, 10), ("disguise", True, 1), (None, False, 1)]
)
def test_a_hardened_filters_embeddings_learn_faster_unless_its_labels_are_noisy(attack, noisy, times):
    args = TrainingArgs(positive_class="spam", learning_rate=1e-4, num_warmup_steps=0, **QUICK)
    held_out = [(text, "spam" if noisy and at % 3 == 0 else label) for at, (text, label) in enumerate(HELD_OUT)]
    trainer = Trainer(TINY_BERT, None, attack, TRAIN, held_out, args)
    optimizer, _ = trainer.get_optimizer_and_scheduler(trainer.model, 10)
    rates = {id(weights): group["lr"] for group in optimizer.param_groups for weights in group["params"]}
    assert rates.pop(id(trainer.model.get_input_embeddings().weight)) == pytest.approx(times * 1e-4)
    assert list(rates.values()) == [1e-4] * (len(list(trainer.model.parameters())) - 1)


def test_each_saved_model_has_its_own_threshold_and_eval_takes_it(run):
    folder, summary = run
    for name in ("best_model", "last_model"):
        stored = json.loads((folder / name / "operating_point.json").read_text())
        scores = spam_probabilities(load_victim(folder / name), [text for text, _ in HAM[:24]])
        assert (scores >= stored["threshold"]).sum() == 1  # A new row passes the second highest of 24 in 2 of 25.
    figures = evaluate(folder, TEST, EvalArgs(silent=True), attacks=[]).models[0].figures
    assert (figures["threshold"], figures["clean_recall"]) == (summary["threshold"], summary["clean_recall"])
    assert figures["harmless_rows"] == 24 and summary["false_positive_rate"] == figures["false_positive_rate"]
    plain = evaluate(folder, TEST, EvalArgs(silent=True, positive_class="none"), attacks=[])
    assert "threshold" not in plain.models[0].figures


def test_the_best_epoch_the_card_and_the_report_follow_recall(run):
    folder, summary = run
    for epoch in summary["epochs"][1:]:  # The baseline stands in for the clean one.
        excess = max(0, epoch["disguised_false_positive_rate"] - 0.1)
        assert epoch["score"] == pytest.approx((epoch["clean_recall"] + epoch["robust_recall"]) / 2 - excess, abs=1e-3)
    card = (folder / "best_model/README.md").read_text(encoding="utf-8")
    assert "attacked recall" in card and f"{summary['threshold']:.6g}" in card
    assert "Recall against false positives" in (folder / "report.html").read_text(encoding="utf-8")
    assert any("24 harmless rows are too few" in warning for warning in summary["warnings"])


def test_the_card_names_the_library(run):
    assert (run[0] / "best_model/README.md").read_text().startswith("---\nlibrary_name: transformers\n")


def test_the_gate_exits_1_below_a_recall(run, tmp_path, capsys):
    rows = [*TEST, *((f"{text} too", "spam") for text, _ in TEST[-3:])]
    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps({"text": t, "label": y}) for t, y in rows))
    argv = ["eval", "--model", str(run[0]), "--dataset", str(tmp_path / "rows.jsonl"), "-r", "none", "--json"]
    assert main([*argv, "--fail-under", "0.8"]) == 1
    figures = json.loads(capsys.readouterr().out)["models"][0]
    assert figures["clean_recall"] < 0.8 < figures["clean_accuracy"]


def test_transformers_and_tokenizers_alone_give_the_scores_and_ids_of_the_weights_alone(run):
    folder = run[0] / "best_model"
    made = build_augmenter("disguise", transformations_per_example=3).augment_many(text for text, _ in HELD_OUT[:8])
    texts = ["Ｗｉｎｎｅｒ c.l.a.i.m саsh", "Winner claim cash", "long " * 99, *(text for own in made for text in own)]
    command = [sys.executable, "-c", SERVE, str(folder)]
    scores, ids = json.loads(subprocess.check_output(command, input=json.dumps(texts), text=True))
    victim = load_victim(folder)
    with victim.network.as_plainly_loaded():
        assert ids == [row.ids for row in victim.network.encode(texts)] and ids[0] == ids[1]
        assert scores == pytest.approx(spam_probabilities(victim, texts), abs=1e-5)


def test_folding_is_a_choice(tmp_path):
    def folds(attack, **options):
        args = TrainingArgs(output_dir=tmp_path, **options, **QUICK)
        return Trainer(TINY_BERT, None, attack, TRAIN, HELD_OUT, args).tokenizer.tokenize("ｃａｓｈ") == ["cash"]

    assert [folds("disguise", fold_characters=False), folds(None, fold_characters=True)] == [False, True]


def test_a_model_that_cannot_fold_says_so(tmp_path, caplog):
    toy_trainer(tmp_path, attack="disguise")
    assert "without folding" in caplog.text
    with pytest.raises(UsageError, match="fast tokenizer"):
        toy_trainer(tmp_path, attack="disguise", fold_characters=True)


@pytest.mark.parametrize("attack", ["charmer", "disguise,synonyms"])
def test_sampled_recipes_train_and_repeat(attack, tmp_path):
    settings = {"attack": attack, "positive_class": 1, "query_budget": 5}
    first, second = (trained_weights(tmp_path / name, **settings) for name in "ab")
    assert first.equal(second)
    assert sum(row["words_changed"] > 0 for row in lines_of(tmp_path / "a/attack-train-2.jsonl")) >= 16


def test_rows_that_cannot_set_a_threshold_are_refused(tmp_path):
    with pytest.raises(UsageError, match="None of the validation rows is harmless"):
        toy_trainer(tmp_path, held_out=[("A good film", 1)], positive_class=1)


def test_an_overridden_evaluate_step_gives_a_filters_clean_figures(tmp_path):
    settings = {"positive_class": 1, "false_positive_rate": 0.5, "attack": None, "held_out": demo_rows(count=21)}
    settings["keywords"] = {"test_dataset": demo_rows()[-8:]}
    usual, flipped = (toy_trainer(tmp_path, kind=kind, **settings) for kind in (Trainer, OwnEvaluateStep))
    usual.evaluate(), flipped.evaluate()
    assert flipped.scores.clean["recall"] == pytest.approx(1 - usual.scores.clean["recall"]) != 0.5
    victim, harmful = load_victim(usual.network), [text for text, label in usual.eval_dataset if label]
    assert usual.scores.clean["recall"] == victim.record.operating_point.flags(victim.logits(harmful)).mean()


def test_a_filter_that_is_trained_further_stays_one_unless_told_otherwise(run, tmp_path):
    def further(name, **options):
        args = TrainingArgs(output_dir=tmp_path / name, **options, **QUICK | {"num_epochs": 1})
        Trainer(run[0], None, None, TRAIN, HELD_OUT, args).train()
        return load_victim(tmp_path / name).record.operating_point

    point = further("kept")
    assert (point.positive_class, point.target_false_positive_rate) == ("spam", 0.1)
    assert point.threshold == 0.5 and further("plain", positive_class="none") is None


def test_a_filter_resumes_to_the_same_weights_and_threshold(tmp_path, monkeypatch):
    def trainer(name, **more):
        return toy_trainer(tmp_path / name, attack="disguise", positive_class=1, query_budget=5, **more)

    whole, broken, step = trainer("whole"), trainer("run", checkpoint_interval_steps=1), Stepper.step
    expected, steps = whole.train(), iter(range(6))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Stepper, "step", lambda *given: step(*given) if next(steps, None) is not None else 1 / 0)
        broken.train()
    resumed = trainer("run", resume=True)
    assert resumed.train().epochs == expected.epochs and weights_of(resumed.model).equal(weights_of(whole.model))
    assert resumed.network.record == whole.network.record


@pytest.mark.parametrize(("attack", "grown"), [("disguise", "kinds"), ("faithful", "proposes")])
def test_a_run_of_a_release_with_another_form_of_its_recipe_goes_on(attack, grown, tmp_path):
    def trainer(**settings):
        return toy_trainer(tmp_path, attack=attack, num_eval_adv_examples=0, repair_spelling=False, **settings)

    steps = trainer().train().steps
    stored = json.loads((tmp_path / "training_args.json").read_text())
    del stored["repair_spelling"], stored["attack"]["transformation"][grown]
    (tmp_path / "training_args.json").write_text(json.dumps(stored))
    assert trainer(resume=True).train().steps == steps
