import json
import random

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, precision_score, recall_score
from stubs import TINY_BERT, every_row_is_new
from transformers import pipeline

from attacktrain import AttackArgs, Attacker, EvalArgs, Trainer, TrainingArgs, build_attack, evaluate, load_victim
from attacktrain.attacks.runs import AttackRun
from attacktrain.cli import main
from attacktrain.engine import run_all
from attacktrain.errors import UsageError
from attacktrain.models import FunctionVictim
from attacktrain.models.victims.gradients import GradientQuery
from attacktrain.reporting.results import Totals
from attacktrain.tasks import MultiLabel, Pass, get_task
from attacktrain.tasks.multi_label import best_threshold
from attacktrain.text import Text

CUES = {"food": ["pizza", "tasty soup"], "music": ["guitar", "loud song"], "sport": ["football", "tennis match"]}
NAMES = list(CUES)
QUIET = AttackArgs(silent=True)


def rows(count, seed=0):
    rng = random.Random(seed)
    sets = [[name for name in CUES if rng.random() < 0.4] for _ in range(count)]
    return [(" and ".join(["people talked", *(rng.choice(CUES[name]) for name in own)]), own) for own in sets]


def keywords(texts):
    """Food is 0.9 for "pizza", music 0.6 for "guitar", and sport 0.7 once "talked" is gone."""
    return [[0.9 if "pizza" in t else 0.1, 0.6 if "guitar" in t else 0.1, 0.2 if "talked" in t else 0.7] for t in texts]


def attack(text, labels, thresholds=None, **options):
    victim = FunctionVictim(keywords, task="multi-label", label_names=NAMES)
    victim.record.label_thresholds = thresholds
    return Attacker(build_attack("deepwordbug", **options), [(text, labels)], QUIET, model=victim).attack_dataset()[0]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multi-label")
    settings = {"learning_rate": 2e-3, "per_device_train_batch_size": 16, "num_eval_adv_examples": 4}
    args = TrainingArgs(num_epochs=2, num_test_adv_examples=4, output_dir=str(folder), silent=True, **settings)
    train = [(f"{text} today", labels) for text, labels in rows(160)]
    with every_row_is_new():
        return folder, Trainer(
            TINY_BERT, None, "deepwordbug", train, rows(60, 1), args, test_dataset=rows(60, 1)
        ).train()


def test_f1_is_scikit_learns():
    given, true = np.random.default_rng(0).random((2, 200, 5)) < [0.1, 0.2, 0.5, 0.05, 0.3]
    scores = {"f1": f1_score, "precision": precision_score, "recall": recall_score}
    expected = {name: score(true, given, average="micro") for name, score in scores.items()}
    found = MultiLabel().metrics(given.astype(int).tolist(), true.astype(int).tolist())
    assert found == pytest.approx(expected | {"macro_f1": f1_score(true, given, average="macro")})


def test_a_threshold_is_the_best_of_all_and_needs_enough_rows():
    rng = np.random.default_rng(0)
    true = rng.random(80) < 0.3
    logits = (rng.normal(size=80) + 2 * true - 3).round(1)
    found = f1_score(true, 1 / (1 + np.exp(-logits)) > best_threshold(logits, true))
    assert found == pytest.approx(max(f1_score(true, logits > cut) for cut in logits))
    assert best_threshold(logits[:15], true[:15]) == 0.5


def test_the_divergence_is_that_of_each_labels_coin():
    clean, edited = torch.randn(2, 4, 3, generator=torch.Generator().manual_seed(0))
    coins = (torch.distributions.Bernoulli(logits=logits) for logits in (clean, edited))
    found = MultiLabel().divergence(None, Pass([], clean), Pass([], edited), None)
    assert found.item() == pytest.approx(torch.distributions.kl_divergence(*coins).mean().item(), rel=1e-5)


def test_each_goal_turns_its_own_label():
    text, labels = "talked pizza guitar", ["food", "music"]
    found = [attack(text, labels, **goal) for goal in ({"hide": "music"}, {"hide": "0"}, {"target_class": "sport"})]
    assert [result.perturbed_output for result in found] == [[1, 0, 0], [0, 1, 0], [1, 1, 1]]
    assert [result.changes[0].old for result in found] == ["guitar", "pizza", "talked"]
    assert {(result.status, result.words_changed, tuple(result.label)) for result in found} == {
        ("succeeded", 1, (1, 1, 0))
    }


def test_a_row_that_is_partly_wrong_is_attacked_for_the_rest():
    result = attack("pizza", ["food", "music"])
    assert (result.status, result.original_output, result.perturbed_output) == ("succeeded", [1, 0, 1], [0, 0, 1])
    skipped = attack("pizza", ["food", "music"], hide="music")
    assert (skipped.status, skipped.stop_reason, Totals.of([skipped] * 20).warnings()) == ("skipped", "no_target", [])
    assert attack("pizza", ["food", "music"], target_class="any").status == "skipped"


def test_attacks_aim_at_the_thresholds():
    assert attack("talked guitar", ["music"], [0.5, 0.65, 0.5], hide="any").status == "skipped"
    assert attack("talked guitar", ["music"], [0.5, 0.05, 0.5], hide="any").status == "failed"


def test_the_saved_model_and_thresholds_give_in_a_pipeline_the_f1_that_training_reported(run):
    folder, summary = run
    assert summary.task == "multi-label" and summary.edit_table["edits"] > 0 and summary.adversarial_examples > 100
    classify, (texts, sets) = pipeline("text-classification", str(folder / "best_model"), top_k=None), zip(*rows(60, 1))
    scores = np.array(
        [[{s["label"]: s["score"] for s in row}[name] for name in NAMES] for row in classify(list(texts))]
    )
    thresholds, true = classify.model.config.attacktrain_label_thresholds, [[n in own for n in NAMES] for own in sets]
    assert 0.5 not in thresholds
    assert summary.clean_f1 == pytest.approx(f1_score(true, scores > thresholds, average="micro"))
    (found,) = evaluate(folder, rows(60, 1), EvalArgs(silent=True), attacks=[]).models
    assert found.figures["clean_f1"] == summary.clean_f1 > 0.7


def test_the_gradients_objective_is_the_goals_score(run):
    victim = load_victim(run[0])
    (result,) = Attacker(
        build_attack("hotflip", hide="food"), [("a pizza", ["food"])], QUIET, model=victim
    ).attack_dataset()
    (found,) = victim.gradients([GradientQuery(Text("a pizza"), [1, -1, -1])])
    (first,) = run_all(
        [AttackRun(build_attack("hotflip", hide="food"), victim).probe((0, result.original, result.label)).start()]
    )
    assert result.error is None and found.objective == pytest.approx(first.score, abs=1e-4)


def test_a_csv_of_yes_no_columns_goes_from_train_to_eval(tmp_path, capsys):
    lines = [f"{at},{text},{','.join(str(int(n in own)) for n in NAMES)}" for at, (text, own) in enumerate(rows(120))]
    (tmp_path / "a.csv").write_text("\n".join(["id,comment_text,food,music,sport", *lines]))
    flags = ["--dataset", str(tmp_path / "a.csv"), "--recipe", "deepwordbug", "--json"]
    more = ["--output-dir", str(tmp_path / "run"), "--epochs", "3", "--lr", "0.01", "--label-thresholds", "music=0.3"]
    assert main(["train", "--model", "cnn", *flags, *more]) == 0
    assert json.loads(capsys.readouterr().out)["metric"] == "f1"
    flags.append("--keep-seen-rows")
    more = ["--no-validity", "-n", "20", "--label-thresholds", "sport=0.6", "--report", str(tmp_path / "r.html")]
    assert main(["eval", "--model", str(tmp_path / "run"), *flags, *more]) == 0
    (figures,) = json.loads(capsys.readouterr().out)["models"]
    assert figures["attacks"][0]["made_by"]["label_thresholds"] == "0.5/0.3/0.6"
    assert figures["robust_f1"] < figures["clean_f1"]
    assert "label food, music" in (tmp_path / "r.html").read_text()


def test_what_does_not_fit_a_multi_label_model_is_refused(run, cnn_folder):
    with pytest.raises(UsageError, match="has a multi-label head"):
        load_victim(run[0], task="classification")
    with pytest.raises(UsageError, match="has the label 'art'"):
        Attacker("pruthi", [("x", ["food", "art"])], model=run[0])
    with pytest.raises(UsageError, match="has no label 'art'"):
        load_victim(run[0], label_thresholds={"art": 0.2})
    with pytest.raises(UsageError, match="between 0 and 1"):
        load_victim(run[0], label_thresholds="30%")
    with pytest.raises(UsageError, match="is for multi-label models"):
        load_victim(cnn_folder, label_thresholds=0.3)


def test_an_output_that_the_data_does_not_rate_counts_for_nothing():
    def scores(texts):
        return [[0.9, 0.9 if "film" in text else 0.1, 0.1] for text in texts]

    victim = FunctionVictim(scores, task="multi-label", label_names=["rude", "about films", "threat"])
    rows = [{"text": text, "rude": 1, "threat": 0} for text in ("a dull film", "a dull book")]
    results = Attacker("synonyms", rows, AttackArgs(silent=True), model=victim).attack_dataset()
    assert [(result.label, result.status) for result in results] == [([1, -1, 0], "failed")] * 2
    task = get_task("multi-label")
    assert task.attacked_metrics(None, results)["f1"] == 1
    logits = torch.zeros(1, 3, requires_grad=True)
    task.losses(logits, torch.tensor([[1, -1, 0]])).backward()
    assert logits.grad.sign().tolist() == [[-1, 0, 1]]
