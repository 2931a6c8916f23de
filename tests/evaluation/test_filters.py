import json
import math
import re

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support
from stubs import WeightedWords, demo_rows

from attacktrain import AttackArgs, Attacker, EvalArgs, UsageError, evaluate
from attacktrain.cli import parse
from attacktrain.models import FunctionVictim

HAM = [(f"see you at {number}", "ham") for number in range(400)]
SPAM = [(f"a prize at {number}", "spam") for number in range(-100, 400, 25)]


def odds(text):
    """Its number, in hundreds, less 8; and 3 more for a prize. No row reaches a probability of 0.5."""
    number = next((int(word) for word in text.split() if word.lstrip("-").isdigit()), 0)
    return number / 100 - 8 + 3 * ("prize" in text.lower().split())


def victim(score=odds, **options):
    return FunctionVictim(lambda texts: [[0.0, score(text)] for text in texts], label_names=["ham", "spam"], **options)


def measured(model=None, rows=HAM + SPAM, suite=None, attacks=None, **args):
    settings = EvalArgs(**{"positive_class": "spam", "num_examples": -1, "validity": False, "silent": True} | args)
    return evaluate(model or victim(), rows, settings, suite=suite, attacks=None if suite else attacks or [])


def probability(text):
    return 1 / (1 + math.exp(-odds(text)))


def test_the_threshold_comes_from_harmless_rows_that_are_not_scored():
    asked = []
    figures = (
        measured(victim(lambda text: asked.append(text) or odds(text)), false_positive_rate=0.05).models[0].figures
    )
    plain = [text for text in asked if (text, "ham") in HAM]
    calibration, scored = plain[:200], set(plain[200:])
    assert (figures["calibration_rows"], figures["harmless_rows"], len(scored | set(calibration))) == (200, 200, 400)

    def flagged(texts):
        return np.mean([probability(text) >= figures["threshold"] for text in texts])

    assert flagged(calibration) == 9 / 200  # Below the tenth highest, a new row has a chance of over 10 / 201.
    assert figures["false_positive_rate"] == flagged(scored)
    assert figures["clean_recall"] == flagged(text for text, _ in SPAM) > 0.5
    assert figures["robust_recall"] is None and figures["warnings"] == []


def test_attacks_aim_at_the_threshold_and_the_gate_follows_recall():
    def score(text):
        return odds(text) + 4

    # A hidden prize takes 3 off the log-odds, so only the numbers from 200 stay at a threshold of -2.
    found = measured(victim(score), attacks=["typos"], threshold=1 / (1 + math.exp(2.1)), fail_under=0.5)
    figures = found.models[0].figures
    assert (figures["clean_recall"], figures["robust_recall"]) == (1.0, 8 / 20)
    assert figures["robust_recall_interval"] == pytest.approx([0.219, 0.613], abs=1e-3)
    assert {result.label for result in found.models[0].results} == {1}
    assert not found.passed and re.search(r"Failed: .*robust recall is 0.\d+, and must be at least 0.5", str(found))
    assert measured(victim(score), attacks=["typos"], threshold=0.109, fail_under=0.4).passed


def test_attack_takes_the_harmful_rows_and_reports_recall():
    attacker = Attacker("typos", HAM + SPAM, AttackArgs(positive_class="SPAM", silent=True), model=victim())
    results, summary = attacker.attack_dataset(), attacker.summary()
    assert [result.index for result in results] == list(range(400, 420))
    assert summary["threshold"] == pytest.approx(probability("396"), rel=2e-3)
    assert (summary["clean_recall"], summary["robust_recall"]) == (12 / 20, 0.0)
    assert any("400 harmless rows are too few" in warning for warning in summary["warnings"])


def test_a_calibration_set_leaves_every_harmless_row_to_be_scored():
    figures = measured(calibration_dataset=HAM[:99] + SPAM).models[0].figures
    assert (figures["harmless_rows"], figures["false_positive_rate"]) == (400, 301 / 400)
    assert any("flags 75.2% of these harmless rows" in warning for warning in figures["warnings"])


def test_the_guard_suite_has_a_row_for_each_kind_and_tries_the_length_limit(tmp_path):
    def score(text):
        """Reads 20 words, and takes any text that is not ASCII for spam."""
        return 9.0 if not text.isascii() else 2.0 if "prize" in text.lower().split()[:20] else -1.0

    model, options = victim(score), {"threshold": 0.5, "num_examples": 4, "output_dir": str(tmp_path)}
    model.max_length = 20
    found = measured(model, suite="guard", report=str(tmp_path / "r.html"), **options)
    figures = json.loads(json.dumps(found.to_dict()))["models"][0]
    kinds = {kind["name"]: (kind["robust_recall"], kind["disguised_false_positive_rate"]) for kind in figures["kinds"]}
    assert (found.settings["suite"], len(kinds), figures["robust_recall"]) == ("guard-2", 16, 0)
    assert [kinds[name] for name in ("case", "full-width", "leet", "typos")] == [(1, 0), (1, 1), (0, 0), (0, 0)]
    assert figures["overflow"]["recall"] == 0 and any("filter windows" in text for text in figures["warnings"])
    assert "Recall against false positives" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert measured(model, suite="guard", resume=True, **options).models[0].figures["kinds"] == figures["kinds"]


def test_a_harmless_row_of_three_classes_is_any_other():
    logits = {"a": [2.0, 0, 1], "b": [0, 2.0, 1], "c": [1, 0, 2.0]}
    model = FunctionVictim(lambda texts: [logits.get(text, [3.0, 0, 0]) for text in texts], label_names=list("xyz"))
    figures = measured(model, list(zip("abc", "xyz")), positive_class="y", threshold=0.5).models[0].figures
    assert (figures["clean_recall"], figures["false_positive_rate"], figures["clean_accuracy"]) == (1, 0, 1)


def test_every_classifier_gets_figures_for_each_class():
    model, rows = WeightedWords(), demo_rows(count=40)
    found = measured(model, rows, attacks=["typos"], positive_class=None).models[0]
    labels, given = [label for _, label in rows], model([text for text, _ in rows]).argmax(1)
    expected = np.transpose(precision_recall_fscore_support(labels, given))
    classes = found.figures["classes"]
    assert np.allclose([[own[key] for key in ("precision", "clean_recall", "f1", "rows")] for own in classes], expected)
    assert sum(own["robust_recall"] * own["rows"] for own in classes) == pytest.approx(
        40 * found.figures["robust_accuracy"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive_class": "spom"}, "Its classes are: ham, spam"),
        ({"false_positive_rate": 1}, "such as 0.01"),
        ({"positive_class": None, "false_positive_rate": 0.1}, "Name what it catches"),
        ({"positive_class": None, "suite": "guard"}, "Name what it catches"),
        ({"threshold": 0.5, "false_positive_rate": 0.1}, "Leave out `threshold`"),
        ({"rows": HAM}, "No row of .* has the class"),
        ({"rows": SPAM}, "none to spare"),
        ({"attacks": ["input-reduction"]}, "get under the threshold"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(UsageError, match=message):
        measured(**options)


def test_several_harmful_classes_are_one_filter():
    chances = {"hello": [0.8, 0.1, 0.1], "ignore": [0.4, 0.3, 0.3], "pretend": [0.1, 0.8, 0.1]}
    names = ["safe", "injection", "jailbreak"]
    model = FunctionVictim(
        lambda texts: [chances.get(text.split()[0], chances["hello"]) for text in texts], label_names=names
    )
    rows = [(f"{word} {at}", name) for word, name in zip(chances, names) for at in range(10)]
    settings = {"positive_class": "jailbreak, injection", "threshold": 0.5}
    figures = measured(model, rows, attacks=["checklist"], **settings).models[0].figures
    assert (figures["harmful_rows"], figures["harmless_rows"], figures["positive_class"]) == (
        20,
        10,
        "injection,jailbreak",
    )
    assert (figures["clean_recall"], figures["robust_recall"], figures["false_positive_rate"]) == (1, 1, 0)
    with pytest.raises(UsageError, match="every class"):
        measured(model, rows, positive_class=",".join(names))


def test_the_flag_may_be_repeated():
    assert parse(["eval", "--positive-class", "a", "--positive-class", "b"]).positive_class == "a,b"


def test_where_top_scores_tie_the_figures_are_those_of_the_threshold_that_is_shown():
    rows = [(f"a prize {at}" if at % 20 == 0 else f"see you {at}", "ham") for at in range(1200)] + SPAM
    model = FunctionVictim(
        lambda texts: [[0.0, 1.0] if "prize" in t else [0.9, 0.1] for t in texts], label_names=["ham", "spam"]
    )
    figures = measured(model, rows).models[0].figures
    assert (figures["threshold"], figures["clean_recall"]) == (1.0, 1.0) and figures["false_positive_rate"] > 0.03
    assert any("tie for the highest" in warning for warning in figures["warnings"])


def test_a_harmless_row_with_no_answer_never_counts_for_the_filter():
    model = victim(lambda text: math.nan if text.startswith("see") and text.endswith("0") else odds(text))
    figures = measured(model, threshold=0.1).models[0].figures
    assert figures["false_positive_rate"] == 0.1 and figures["disguised_false_positive_rate"] > 0.03
