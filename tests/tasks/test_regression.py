import json

import numpy as np
import pytest
from stubs import attack_rows, demo_rows
from toys import lines_of

from attacktrain import AttackArgs, Attacker, UsageError, build_attack, load_victim
from attacktrain.cli import main
from attacktrain.tasks import get_task


def test_metrics_on_a_worked_example():
    metrics = get_task("regression").metrics([[1.0], [2.0], [6.0]], [1.0, 3.0, 2.0])
    assert metrics == pytest.approx({"pearson": 1 / 28**0.5, "spearman": 0.5, "mean_absolute_error": 5 / 3})
    assert get_task("regression").metrics([[1.0], [1.0]], [1.0, 3.0])["pearson"] == 0


@pytest.mark.parametrize(("margin", "status"), [(0.25, "skipped"), (1.0, "succeeded"), (2.5, "failed")])
def test_success_is_an_error_beyond_the_margin(margin, status):
    victim = load_victim(lambda texts: [3.0 if "good" in text else 1.0 for text in texts], task="regression")
    (result,) = attack_rows(build_attack("synonyms", margin=margin), victim, [("a good film", 3.5)])
    assert result.status == status


def test_a_margin_is_refused_for_a_classifier():
    with pytest.raises(UsageError, match="margin"):
        build_attack("synonyms", margin=1.0).against(load_victim(lambda texts: [[0, 1]] * len(texts)))


def test_the_cnn_trains_with_adafactor_and_is_scored_and_attacked(tmp_path, capsys):
    def run(*words):
        shared = ["--dataset", tmp_path, "--recipe", "synonyms", "--margin", 2, "--query-budget", 20, "--json"]
        assert main(list(map(str, [*words, *shared]))) == 0
        return json.loads(capsys.readouterr().out)

    rows = [(text, 0.5 + 3 * label + len(text) / 200) for text, label in demo_rows("train", 64)]
    train, validation, test = rows[:32], rows[32:48], rows[48:]
    for split, part in {"train": train, "validation": validation, "test": test}.items():
        (tmp_path / f"{split}.jsonl").write_text("".join(json.dumps({"text": t, "score": s}) + "\n" for t, s in part))
    folder = tmp_path / "runs/one"
    summary = run(
        "train", "--model", "cnn", "--optimizer", "adafactor", "--batch-size", 8, "--epochs", 3, "--output-dir", folder
    )
    texts, scores = zip(*test)
    victim = load_victim(folder)
    assert summary["clean_pearson"] == pytest.approx(
        np.corrcoef(victim.scores(list(texts))[:, 0], scores)[0, 1], abs=1e-3
    )
    assert summary["epochs"][-1]["clean_loss"] < summary["epochs"][0]["clean_loss"]
    attacked = victim.scores([row["perturbed"] for row in lines_of(folder / "attack-test.jsonl")])
    assert summary["robust_pearson"] == pytest.approx(np.corrcoef(attacked[:, 0], scores)[0, 1], abs=1e-3)
    assert all(
        row["label"] == pytest.approx(dict(rows)[row["original"]]) for row in lines_of(folder / "attack-train-2.jsonl")
    )
    totals = run("attack", "--model", folder)
    assert (totals["rows"], totals["errored"], totals["made_by"]["goal"]) == (16, 0, "RegressionError")


@pytest.mark.parametrize("scale", [0.01, 1, 1000])
def test_the_default_margin_follows_the_labels_scale(scale):
    def model(texts):
        return [scale * (5 if "good" in text else 0 if "dull" in text else 3.5) for text in texts]

    rows = [("a good film", 5 * scale), ("dull", 0.0), ("it is", 2.7 * scale), ("it is", 2.3 * scale)]
    attacker = Attacker("synonyms", rows, AttackArgs(silent=True), model=model, task="regression")
    statuses = [result.status for result in attacker.attack_dataset()]
    assert attacker.attack.goal.margin == scale and statuses == ["succeeded", "succeeded", "failed", "skipped"]
