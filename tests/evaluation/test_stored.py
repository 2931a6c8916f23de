from dataclasses import replace

import pytest
from stubs import WeightedWords

from attacktrain import AttackArgs, Attacker, EvalArgs, UsageError, build_attack, evaluate, read_results
from attacktrain.text.lexicon import Lexicon

WEIGHTS = {"good": 1, "great": 1, "okay": -3, "big": -3}
FIRST, SECOND = (
    replace(build_attack("synonyms", lexicon=Lexicon.from_mapping(table)), name=name)
    for name, table in (("first", {"good": ["okay"]}), ("second", {"great": ["big"]}))
)
ROWS = [(f"{('good', 'great')[i % 2]} n{i}", 1) for i in range(8)]


def failing_on(*marks):
    def model(texts):
        if any(mark in text for text in texts for mark in marks):
            raise ValueError("the service is down")
        return WeightedWords(WEIGHTS)(texts)

    return model


def attack(model, path):
    args = AttackArgs(output=str(path), resume=True, silent=True)
    return Attacker(FIRST, ROWS, args, model=model).attack_dataset()


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_errored_rows_are_tried_again_and_the_others_are_not(tmp_path, suffix):
    path, whole = tmp_path / f"results.{suffix}", attack(failing_on(), tmp_path / "whole.jsonl")
    assert [r.index for r in attack(failing_on("n2", "n5"), path) if r.status == "errored"] == [2, 5]
    assert [r.index for r in attack(failing_on("n5"), path) if r.status == "errored"] == [5]
    model = WeightedWords(WEIGHTS)
    model.__name__ = "model"
    assert attack(model, path) == list(read_results(path)) == whole
    assert {text for text in model.asked if text.startswith("n")} == {"n5"}  # Only a search deletes a word.


def test_a_row_that_survives_its_retry_meets_the_later_attacks(tmp_path):
    def figures(model, folder):
        args = EvalArgs(output_dir=folder, resume=True, silent=True, validity=False)
        return evaluate(model, ROWS, args, attacks=[FIRST, SECOND]).to_dict()["models"]

    assert figures(failing_on("n3"), tmp_path / "a")[0]["attacks"][1]["rows"] == 3
    assert figures(failing_on(), tmp_path / "a") == figures(failing_on(), tmp_path / "b")
    assert [result.index for result in read_results(tmp_path / "a/model-1/attack-2.jsonl")] == [1, 3, 5, 7]


@pytest.mark.parametrize("change", [{"great": 2}, {"okay": 1}], ids=["on an original", "on a success alone"])
def test_a_function_that_has_changed_is_not_given_the_old_results(tmp_path, change):
    attack(WeightedWords(WEIGHTS), tmp_path / "results.jsonl")
    before = (tmp_path / "results.jsonl").read_bytes()
    with pytest.raises(UsageError, match="now gives another answer"):
        attack(WeightedWords(WEIGHTS | change), tmp_path / "results.jsonl")
    assert (tmp_path / "results.jsonl").read_bytes() == before
