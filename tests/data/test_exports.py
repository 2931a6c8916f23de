import json

import datasets
import pytest

from attacktrain.data import DataOptions, encode_classes, load_examples, load_splits
from attacktrain.errors import UsageError

ROWS = [("a fine, warm film", "pos"), ("it drags on", "neg"), ("not one good scene in it", "neg")]


@pytest.fixture
def load(tmp_path):
    def load(lines, name="data.jsonl", **options):
        (tmp_path / name).write_text(
            "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in lines)
        )
        return load_examples(tmp_path / name, DataOptions(**options))

    return load


def turns(*pairs, keys=("role", "content")):
    return [dict(zip(keys, pair)) for pair in pairs]


def studio(text, *choices):
    return {
        "id": 1,
        "data": {"text": text},
        "annotations": [{"result": [{"value": {"choices": [c]}}]} for c in choices],
    }


EXPORTS = {
    "chat": lambda t, y: {"messages": turns(("user", t), ("assistant", y))},
    "sharegpt": lambda t, y: {"id": 3, "conversations": turns(("human", t), ("gpt", y), keys=("from", "value"))},
    "chat in two columns": lambda t, y: {"prompt": turns(("user", t)), "completion": turns(("assistant", y))},
    "chat beside plain columns": lambda t, y: {"text": t, "label": y, "log": turns(("user", "a"), ("user", "b"))},
    "prodigy choices": lambda t, y: {"text": t, "accept": [y], "answer": "accept", "_input_hash": len(t)},
    "label studio": lambda t, y: studio(t, y, y),
    "doccano": lambda t, y: {"id": len(t), "text": t, "label": [y], "Comments": []},
}


@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_reads_as_the_clean_file(load, form):
    examples = load([EXPORTS[form](*row) for row in ROWS])
    assert (list(examples), examples.notes) == (ROWS, ())


def test_a_system_turn_is_mentioned_and_can_be_read(load):
    chats = [{"messages": turns(("system", "Be brief."), ("user", text), ("assistant", y))} for text, y in ROWS]
    assert list(load(chats)) == ROWS and "system turn" in load(chats).notes[0]
    assert load(chats, text_columns=["system", "prompt"])[0] == (("Be brief.", ROWS[0][0]), "pos")


def test_system_turns_that_differ_are_refused_and_both_remedies_work(load):
    chats = [{"messages": turns(("system", f"Rule {y}"), ("user", text), ("assistant", y))} for text, y in ROWS]
    chats.append({"messages": turns(("user", "plain"), ("assistant", "pos"))})
    with pytest.raises(UsageError, match="differ from row to row"):
        load(chats)
    assert list(load(chats, text_columns=["prompt"])) == [*ROWS, ("plain", "pos")]
    both = [((f"Rule {y}", text), y) for text, y in ROWS]
    assert list(load(chats, text_columns=["system", "prompt"])) == [*both, (("", "plain"), "pos")]


def test_a_longer_chat_is_named_as_the_cause(load):
    with pytest.raises(UsageError, match=r"chat format, and data row 0 .* 'user', 'assistant', 'user'"):
        load([{"messages": turns(("user", "a"), ("assistant", "b"), ("user", "c"))}] * 2)


def test_prodigys_answer_is_the_class_of_one_question_and_the_verdict_on_several(load):
    answers = ["accept", "reject", "ignore"]
    examples = load([{"text": text, "label": "RUDE", "answer": a} for (text, _), a in zip(ROWS, answers)])
    assert (examples.labels.tolist(), examples.dropped) == (answers[:2], {"no label": 1})
    assert list(load([{"text": text, "label": y, "answer": a} for (text, y), a in zip(ROWS, answers)])) == ROWS[:1]


def test_rows_on_which_annotators_disagree_have_no_label(load):
    examples = load([studio("one", "pos", "neg"), studio("two", "neg"), studio("three")])
    assert list(examples) == [("two", "neg")] and "disagree on 1 rows" in examples.notes[0]


def test_a_label_that_never_varies_points_to_the_column_that_does(load):
    rows = [{"text": f"row {i}", "label": "RUDE", "vote": i % 2} for i in range(10)]
    assert "'vote'" in load(rows).notes[0]
    assert load(rows, label_column="vote").label_counts() == {"0": 5, "1": 5}


def test_marked_labels_before_a_space_need_no_option(load):
    assert list(load([f"__label__{y} {text}" for text, y in ROWS], "a.txt")) == ROWS
    questions = ["HUM:ind Who wrote it , and why ?", "NUM:count How many are there ?"]
    assert load(questions, "a.txt")[0] == ("Who wrote it , and why ?", "HUM:ind")
    assert load(questions, "a.txt", label_column="coarse")[1] == ("How many are there ?", "NUM")


@pytest.mark.parametrize("form", ["{1} {0}", "{0} {1}"])
@pytest.mark.parametrize("header", [[], [("text", "label")]])
def test_a_bare_label_beside_a_space_is_read_with_the_advised_separator(load, form, header):
    lines = [form.format(*row) for row in header + ROWS * 2]
    with pytest.raises(UsageError, match='separator="space"'):
        load(lines, "a.txt")
    assert list(load(lines, "a.txt", separator="space")) == ROWS * 2


def table(text, label=0):
    return datasets.Dataset.from_dict({"text": [text] * 10, "label": [label] * 10})


def test_splits_named_as_mnlis_are_held_out_splits():
    parts = {"train": table("t"), "validation_matched": table("m"), "validation_mismatched": table("x")}
    source = datasets.DatasetDict(parts | {"test_matched": table("hidden", -1)})
    assert load_examples(source)[0][0] == load_splits(source).validation[0][0] == "m"
    assert "'validation_mismatched'" in load_examples(source).notes[0]
    chosen = load_examples(source, split="validation_mismatched")
    assert (chosen[0][0], chosen.notes) == ("x", ())


def test_falling_back_on_the_training_split_is_mentioned():
    assert "'train', not of 'holdout'" in load_examples({"train": table("t"), "holdout": table("h")}).notes[0]


def test_a_stream_keeps_its_class_names():
    stream = table("t", 1).cast_column("label", datasets.ClassLabel(names=["pos", "neg"])).to_iterable_dataset()
    assert encode_classes(load_examples(stream), ["neg", "pos"], 2)[0] == ("t", 0)


def test_two_ids_on_a_three_way_head_are_refused_and_its_names_settle_it():
    names = ["negative", "neutral", "positive"]
    with pytest.raises(UsageError, match="'negative', 'neutral', and none as 'positive'"):
        encode_classes(load_examples([("a", 0), ("b", 1)] * 5), names, 3)
    (note,) = encode_classes(load_examples([("a", 0), ("b", 1), ("c", 2)] * 5), [*names, "mixed"], 4).notes
    assert "none as 'mixed'" in note
    named = encode_classes(load_examples([("a", "negative"), ("b", "positive")] * 5), names, 3)
    assert (named[1], named.notes) == (("b", 2), ())
