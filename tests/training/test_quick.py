import numpy as np
from stubs import attack_rows, demo_rows, every_row_is_new
from toys import Bag, hashed_ids, lines_of, toy_trainer

from attacktrain import build_attack, load_victim, load_weights
from attacktrain.attacks.searches.exhaustive import with_second_search
from attacktrain.tasks import MultiLabel, Task


def test_epochs_are_ranked_quickly_and_only_the_full_search_calls_a_row_robust(tmp_path):
    rows, attack = demo_rows(count=100), build_attack("synonyms", max_words_changed=1)
    settings = {"rows": rows, "held_out": rows, "num_eval_adv_examples": -1, "learning_rate": 0.05, "num_epochs": 4}
    with every_row_is_new():
        summary = toy_trainer(tmp_path, attack=attack, keywords={"test_dataset": rows}, **settings).train()
    assert all("quick_accuracy" in epoch and "robust_accuracy" not in epoch for epoch in summary["epochs"][1:])
    victim = load_victim(load_weights(Bag(), tmp_path), hashed_ids)
    slow = [
        result.index for result in attack_rows(with_second_search(attack), victim, rows) if result.status == "failed"
    ]
    found = [line["index"] for line in lines_of(tmp_path / "attack-test.jsonl") if line["status"] == "failed"]
    assert sorted(found) == slow and summary["robust_accuracy"] == len(slow) / 100 > 0
    assert "robust_accuracy" in summary["trade_off"]["baseline"]
    assert summary["epochs"][summary["best_epoch"] - 1]["quick_accuracy"] > summary["robust_accuracy"]


def test_micro_f1_of_samples_is_that_of_their_rows():
    rng, task = np.random.default_rng(0), MultiLabel()
    given, true = (rng.integers(2, size=(9, 4)).tolist() for _ in range(2))
    samples = rng.integers(9, size=(5, 9))
    assert task.resampled(given, true, samples) == Task.resampled(task, given, true, samples)
