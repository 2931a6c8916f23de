"""Small rules that decide a label, a figure or a saved file, each on a worked example."""

import json

import pytest
from toys import Bag, hashed_ids

from attacktrain import load_victim, save_model
from attacktrain.data import TableWriter, load_examples
from attacktrain.decisions import OperatingPoint
from attacktrain.measures.base import unedited
from attacktrain.measures.statistics import by_class
from attacktrain.models.victims.served.reading import LabelReader
from attacktrain.reporting.results import AttackResult
from attacktrain.tasks import get_task

PLACE = {"start": 0, "end": 4, "labels": ["LOC"]}


def annotated(text, *values, **last):
    annotations = [{"result": [{"value": value}], "was_cancelled": False} for value in values]
    annotations[-1] |= last
    return {"data": {"text": text}, "annotations": annotations}


def test_a_cancelled_annotation_has_no_say():
    rows = [annotated("a good film", {"choices": ["good"]}, {"choices": ["bad"]}, was_cancelled=True)]
    assert load_examples([*rows, annotated("a bad film", {"choices": ["bad"]})])[0] == ("a good film", "good")


def test_spans_that_are_rejected_or_disputed_are_no_labels():
    answers = [{"text": "Rome is far", "spans": [PLACE], "answer": answer} for answer in ("reject", "accept", "ignore")]
    assert load_examples(answers).row_ids.tolist() == [1]
    rows = [annotated("Rome is far", PLACE, PLACE | {"labels": [kind]}) for kind in ("PER", "LOC")]
    assert load_examples(rows).row_ids.tolist() == [1]


def test_a_row_is_appended_on_a_line_of_its_own(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "one"}')
    with TableWriter(tmp_path / "a.jsonl", append=True) as writer:
        writer.write({"text": "two"})
    assert [json.loads(line)["text"] for line in (tmp_path / "a.jsonl").read_text().splitlines()] == ["one", "two"]


def test_a_multi_label_row_whose_attack_crashed_is_missed():
    held = AttackResult(0, "failed", "search_exhausted", "a", "a", [1, 0], original_output=[1, 0])
    crashed = AttackResult(1, "errored", "error", "b", "b", [1, 1])
    assert get_task("multi-label").attacked_metrics(None, [held, crashed])["recall"] == pytest.approx(1 / 3)


def test_a_score_whose_attack_crashed_is_as_wrong_as_can_be_and_its_clean_answer_stands():
    results = [AttackResult(0, "failed", "search_exhausted", "a", "a", label, label, label) for label in (1.0, 5.0)]
    results.append(AttackResult(2, "errored", "error", "b", "b", 2.0, 2.0, 2.0))
    errors = (get_task("regression").attacked_metrics(None, side) for side in (results, unedited(results)))
    assert [found["mean_absolute_error"] for found in errors] == [1, 0]


def test_a_classs_precision_is_over_the_rows_that_were_given_it():
    first, second = by_class([0, 0, 0, 1], [0, 1, 1, 1], None, None)
    assert (first["precision"], first["clean_recall"]) == (1, pytest.approx(1 / 3))
    assert (second["precision"], second["clean_recall"]) == (pytest.approx(1 / 3), 1)


def test_an_endpoints_class_is_the_one_it_wrote_though_another_has_more_spellings():
    rivals = [["yes", -0.9], ["no", -1.2], ["No", -1.2]]
    assert LabelReader(["no", "yes"]).logits(1, [["yes", -0.9, rivals]]).argmax() == 1


def test_a_plain_modules_threshold_is_saved_in_the_file_that_people_read(tmp_path):
    victim = load_victim(Bag(), hashed_ids)
    victim.record.operating_point = OperatingPoint("1", 1, 0.0, "given")
    save_model(victim, tmp_path)
    assert json.loads((tmp_path / "operating_point.json").read_text())["threshold"] == 0.5
