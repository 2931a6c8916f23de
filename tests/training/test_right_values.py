"""The labels that a run trains on and the figures that it reports, each against an answer worked out apart from it."""

import pytest
import torch
from stubs import demo_rows
from toys import Bag, hashed_ids, lines_of, toy_trainer

from attacktrain import build_attack, load_weights
from attacktrain.training.adversaries import table
from attacktrain.training.adversaries.balanced import BalancedAdversary
from attacktrain.training.adversaries.edit_table import Edit, Group


def test_a_disguised_row_keeps_the_label_of_its_original(tmp_path, monkeypatch):
    # No disguise makes a short text as long as the long ones, or the other way round.
    rows = [(f"win {at} now", 1) for at in range(8)] + [(f"{at} " + "see you " * 200, 0) for at in range(24)]
    original, seen = BalancedAdversary.rows_of, []

    def rows_of(self, step):
        found = original(self, step)
        seen.extend(zip(*found))
        return found

    monkeypatch.setattr(BalancedAdversary, "rows_of", rows_of)
    attack = build_attack("disguise", perturbation="leet")
    toy_trainer(
        tmp_path, attack=attack, rows=rows, held_out=rows[4:12], positive_class="1", false_positive_rate=0.25
    ).train()
    assert {(len(text) < 200, label) for text, label in seen} == {(True, 1), (False, 0)}


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_doubtful_swaps_are_trained_on_only_in_their_share_of_rows(tmp_path, monkeypatch, share):
    original, usable = table.TableAdversary._spliced, set()

    def spliced(self, rows, inputs, edits, gains, trims):
        if self.epoch:  # Before the first, the table checks all its edits.
            usable.update(edits.edits[:-1, Edit.GROUP][gains.numpy() != 0].tolist())
        return original(self, rows, inputs, edits, gains, trims)

    monkeypatch.setattr(table.TableAdversary, "_spliced", spliced)
    rows = demo_rows("train", 16)
    toy_trainer(
        tmp_path,
        "cnn",
        attack="textfooler",
        rows=rows,
        doubtful_share=share,
        num_clean_epochs=0,
        num_eval_adv_examples=0,
    ).train()
    assert usable & {Group.FITTING, Group.DOUBTFUL} == ({Group.FITTING, Group.DOUBTFUL} if share else {Group.FITTING})


def test_hardening_a_filter_catches_more_disguised_rows(tmp_path):
    harmful = [(f"{verb} {prize}", 1) for verb in ("get", "take", "see") for prize in ("cash", "gold", "loot", "cars")]
    harmless = [(f"{verb} {thing}", 0) for verb in ("get", "take", "see") for thing in ("mum", "lunch", "tea", "Bob")]
    attack, rows = build_attack("disguise", perturbation="leet"), harmful + harmless
    settings = {"positive_class": "1", "false_positive_rate": 0.1, "learning_rate": 0.05, "num_epochs": 4}
    test = [(" ".join(text.split()[::-1]), label) for text, label in rows]  # The same to a bag of words.
    settings |= {"attack": attack, "rows": rows * 4, "held_out": rows, "query_budget": 20, "num_eval_adv_examples": 24}
    settings["keywords"] = {"test_dataset": test}
    plain, hardened = (
        toy_trainer(tmp_path / str(clean), num_clean_epochs=clean, **settings).train() for clean in (4, 0)
    )
    assert hardened["clean_recall"] == plain["clean_recall"] == 1
    assert hardened["robust_recall"] > plain["robust_recall"] + 0.2


def test_the_final_figures_are_those_of_the_saved_model_on_the_test_rows(tmp_path):
    rows = demo_rows(count=23)
    validation, test = rows[:8], rows[8:]
    summary = toy_trainer(tmp_path, held_out=validation, keywords={"test_dataset": test}, query_budget=10).train()
    model = load_weights(Bag(), tmp_path).eval()
    texts, labels = zip(*test)
    right = model(hashed_ids(texts)).argmax(1) == torch.tensor(labels)
    assert (summary["rows"], summary["clean_accuracy"]) == (15, pytest.approx(right.float().mean().item()))
    assert {row["original"] for row in lines_of(tmp_path / "attack-test.jsonl")} <= set(texts)
