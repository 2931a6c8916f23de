"""Spelling repair as part of how a model reads."""

import json

import numpy as np
import pytest
import transformers
from offline_models import random_bert
from stubs import demo_rows
from toys import Bag, hashed_ids, lines_of, toy_trainer, trained_weights

from attacktrain import AttackArgs, Attacker, UsageError, load_victim, load_weights, pipeline, save_model
from attacktrain.cli import main
from attacktrain.text.spelling import SpellingRepair

SLIPS, MEANT = "A wondreful and delicous dinner.", "A wonderful and delicious dinner."
ROWS = demo_rows("train", 64)


def repairing(head="SequenceClassification", **settings):
    victim = load_victim(*random_bert(head, **settings), device="cpu")
    victim.record.spelling = SpellingRepair()
    return victim


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, (model, tokenizer) = tmp_path_factory.mktemp("repair"), random_bert()
    rows = [*ROWS, ("Ask Zbigniewa for hunter2secret, said my qwertzuiop.", 1)]
    settings = {"rows": rows, "held_out": demo_rows(count=100), "keywords": {"tokenizer": tokenizer}}
    return folder, toy_trainer(folder, model, attack="typos", repair_spelling=True, **settings).train()


def test_the_saved_model_repairs_and_its_baseline_and_plain_loading_do_not(run):
    folder, summary = run
    whole, alone, baseline = (
        pipeline(folder),
        pipeline(folder, repair_spelling=False),
        pipeline(folder / "baseline_model"),
    )
    plain = transformers.pipeline("text-classification", str(folder / "best_model"), device="cpu")
    scores = [[served(text)[0]["score"] for text in (SLIPS, MEANT)] for served in (whole, alone, plain, baseline)]
    assert scores[0] == pytest.approx([scores[2][1]] * 2) and scores[1] == pytest.approx(scores[2])
    assert scores[2][0] != scores[2][1] and scores[3][0] != scores[3][1]
    card = (folder / "best_model/README.md").read_text()
    assert f"the weights alone: clean accuracy {summary.weights_alone['clean_accuracy']:.3f}" in card
    stored = json.dumps(json.loads((folder / "best_model/config.json").read_text())["attacktrain_spelling"]).lower()
    assert not any(word in stored for word in ("zbigniewa", "hunter2secret", "qwertzuiop"))


def test_eval_can_score_the_weights_alone(run, tmp_path, capsys):
    rows = [{"text": SLIPS, "label": label} for label in (0, 1)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, flags in (("whole", []), ("alone", ["--no-repair-spelling"])):
        shared = ["--model", str(run[0]), "--dataset", str(tmp_path / "rows.jsonl"), "-q", "2", "--recipe", "typos"]
        assert main(["attack", *shared, "--output", str(tmp_path / f"{name}.jsonl"), *flags]) == 0
    whole, alone = (lines_of(tmp_path / f"{name}.jsonl")[0]["original_score"] for name in ("whole", "alone"))
    expected = load_victim(run[0], repair_spelling=False).scores([MEANT, SLIPS])
    assert [whole, alone] == pytest.approx((expected[:, 1] - expected[:, 0]).tolist(), abs=1e-5)


@pytest.mark.parametrize("recipe", ["typos", "synonyms", "swift"])
def test_every_attack_goes_through_the_repair(recipe):
    victim, texts = repairing(), [f"{SLIPS} {text}" for text, _ in demo_rows(count=6)]
    alone, rows = load_victim(*random_bert(), device="cpu"), list(zip(texts, victim.scores(texts).argmax(1).tolist()))
    for result in Attacker(recipe, rows, AttackArgs(silent=True, query_budget=60), model=victim).attack_dataset():
        (logits,) = alone.scores([SpellingRepair().repair(result.perturbed)])
        assert result.perturbed_score == pytest.approx(logits[1 - result.label] - logits[result.label], abs=1e-4)


def test_a_tagger_gives_places_in_the_text_as_it_was_written(tmp_path):
    victim = repairing("TokenClassification", id2label=dict(enumerate(["O", "B-PER", "B-LOC"])))
    save_model(victim, tmp_path)
    written = "A wondrful dinner withfriends , and a delicous des sert"
    meant = "A wonderful dinner withfriends , and a delicious des sert"
    found, expected = pipeline(tmp_path)(written), pipeline(tmp_path, repair_spelling=False)(meant)
    assert [entity["entity_group"] for entity in found] == [entity["entity_group"] for entity in expected] != []
    place = {word: at for at, word in enumerate(written.split())}
    assert [meant.split()[place[written[e["start"] : e["end"]]]] for e in found] == [e["word"] for e in expected]


def test_only_a_tagger_reads_a_misspelt_name_as_the_name():
    text = "We met Robet in Berkely today"
    tagger = repairing("TokenClassification", id2label=dict(enumerate(["O", "B-PER"])))
    assert tagger.record.repaired([text]) == ["We met Robert in Berkeley today"]
    assert repairing().record.repaired([text]) == [text]


def test_the_weights_train_on_slips_as_they_are_written(tmp_path):
    settings = {"rows": [(f"{SLIPS} {text}", label) for text, label in ROWS[:16]], "attack": "typos"}
    with_repair, without = (trained_weights(tmp_path / str(on), repair_spelling=on, **settings) for on in (True, False))
    assert np.array_equal(with_repair, without)


def test_repair_that_costs_clean_accuracy_is_turned_off(tmp_path):
    rows = [("the film was wondreful", 0), ("the film was wonderful", 1)]
    settings = {"held_out": rows * 10, "attack": None, "learning_rate": 0.1, "num_epochs": 12}
    settings["keywords"] = {"test_dataset": [(text.removeprefix("the "), label) for text, label in rows]}
    summary = toy_trainer(tmp_path, rows=rows * 4, repair_spelling=True, **settings).train()
    assert (summary.repair_spelling, summary.clean_accuracy) == (False, 1.0)
    assert any("Spelling repair is off, since it cost 50.0" in warning for warning in summary.warnings)
    assert not load_victim(load_weights(Bag(), tmp_path), hashed_ids).record.spelling


def test_repair_that_costs_as_few_rows_as_chance_would_stays_on(tmp_path):
    rows = [("the film was wondreful", 0), ("the film was wonderful", 1), ("the film was dull", 0)]
    held_out = [rows[0]] * 2 + rows[1:] * 30
    settings = {"held_out": held_out, "attack": None, "learning_rate": 0.1, "num_epochs": 12}
    assert toy_trainer(tmp_path, rows=rows * 4, repair_spelling=True, **settings).train().repair_spelling


def test_a_filters_repair_is_judged_at_one_threshold(tmp_path):
    """Mending the harmless rows raises the threshold past the mild harmful rows, none of which repair touches."""
    rows = [("wonderful prize", 1)] * 6 + [("mild offer", 1), ("mild offer", 0), ("wondreful prize", 0)] * 2
    held_out = [("offer mild", 1)] * 20 + [("prize wondreful", 0)] * 20
    settings = {"attack": None, "learning_rate": 0.1, "num_epochs": 12, "positive_class": 1, "repair_spelling": True}
    settings["keywords"] = {"test_dataset": [("so good", 1), ("so bad", 0)]}
    assert toy_trainer(tmp_path, rows=rows * 3, held_out=held_out, **settings).train().repair_spelling


def test_it_is_on_by_default_only_where_it_can_help(tmp_path):
    german = [("Der Film war wirklich sehr schön und wir haben viel gelacht.", at % 2) for at in range(8)]
    assert toy_trainer(tmp_path, attack="disguise").network.record.spelling
    assert not toy_trainer(tmp_path, attack="synonyms").network.record.spelling
    foreign = toy_trainer(tmp_path, attack="disguise", rows=german).network
    assert not foreign.record.spelling and "only English" in foreign.notes[-1]


def test_a_model_that_writes_text_is_refused(tmp_path):
    from generative_models import tiny_model, tiny_trainer

    with pytest.raises(UsageError, match="writes text"):
        tiny_trainer(tmp_path, *tiny_model("t5"), repair_spelling=True)
