import html

import pytest
from stubs import WeightedWords
from toys import Bag, hashed_ids

from attacktrain import AttackArgs, Attacker, EvalArgs, evaluate

LONG = "the plot goes on and on and " * 3 + "it is good"
HOTEL = "the small rooms were clean and the friendly staff served a {} meal"


def first_words(texts):
    return hashed_ids([" ".join(text.split()[:8]) for text in texts])


CASES = {
    "does not look like English": ([("Die Handlung war leider ziemlich langweilig", 1)], {}),
    "1 of the 2 evaluation texts are cut": (
        [(LONG, 1), ("a good " * 4, 1)],
        {"model": Bag(), "tokenizer": first_words},
    ),
    "1 of the 2 rows count as unbroken though no edit": ([("it is", 1), ("a good film", 1)], {}),
    "wrong from the start on 10 of the 10": ([("a good film", 0)] * 10, {}),
    "not a number": (
        [("good film", 1), ("odd film", 1), ("film", 1)],
        {"model": WeightedWords({"odd": float("nan")}, 1)},
    ),
}


@pytest.mark.parametrize("message", CASES)
def test_a_diagnostic_reaches_the_terminal_the_json_and_the_pages(message, tmp_path, caplog):
    rows, options = CASES[message]
    options = {"model": WeightedWords({}, 1)} | options
    attacker = Attacker("synonyms", rows, AttackArgs(silent=True), **options)
    shown = [attacker.attack_dataset()._repr_html_(), caplog.text, str(attacker.summary()["warnings"])]
    args = EvalArgs(silent=True, validity=False, report=str(tmp_path / "report.html"))
    evaluation = evaluate(options.pop("model"), rows, args, attacks=["synonyms"], **options)
    shown += [str(evaluation), str(evaluation.to_dict()), (tmp_path / "report.html").read_text("utf-8")]
    assert [message in html.unescape(text) for text in shown] == [True] * 6


@pytest.mark.parametrize(("limit", "warned"), [(26, True), (27, False)])
def test_a_text_is_cut_only_past_the_limit(bert_folder, limit, warned):
    # 24 words and a full stop, between two special tokens.
    attacker = Attacker("pruthi", [(LONG + ".", 1)], model=bert_folder, max_length=limit)
    assert any("cut at 26 tokens" in warning for warning in attacker.summary()["warnings"]) == warned


def test_variants_of_training_rows_are_left_out():
    args, rows = EvalArgs(silent=True), [(HOTEL.format("fine"), 1), (LONG, 1)]
    found = evaluate(WeightedWords({}, 1), rows, args, attacks=[], train_dataset=[(HOTEL.format("good"), 1)])
    assert [result.original for result in found.models[0].results] == [LONG]
    assert found.models[0].figures["warnings"][0] == "Dropped 1 rows of the data: near copies of training rows."
