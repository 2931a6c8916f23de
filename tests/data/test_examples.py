import pickle
import subprocess
import sys
from collections import Counter, OrderedDict

import datasets
import numpy as np
import pandas as pd
import pytest

from attacktrain.data import (
    DataOptions,
    class_names,
    describe,
    encode_classes,
    encode_scores,
    load_examples,
    load_splits,
    looks_like_scores,
    looks_like_text,
)
from attacktrain.errors import UsageError

PAIRS = [(("a dog runs", "it moves"), 0), (("a cat sleeps", "it runs"), 1)]
RECORDS = [{"hypothesis": b, "premise": a, "label": label, "idx": 7} for (a, b), label in PAIRS]


class Indexed:
    def __len__(self):
        return 2

    def __getitem__(self, index):
        (a, b), label = PAIRS[index % 2]
        return OrderedDict(first=a, second=b), np.int64(label)


def labelled(*labels):
    return load_examples([(f"row {n}", label) for n, label in enumerate(labels)])


@pytest.mark.parametrize(
    "source",
    [
        PAIRS,
        [(a, b, label) for (a, b), label in PAIRS],
        RECORDS,
        Indexed(),
        pd.DataFrame(RECORDS, index=[5, 3]),
        datasets.Dataset.from_list(RECORDS[::-1]).select([1, 0]),
        {"train": RECORDS[:1], "test": RECORDS},
        load_examples(PAIRS),
    ],
)
def test_python_forms(source):
    assert list(load_examples(source)) == PAIRS


def test_a_hub_set_keeps_its_class_names(monkeypatch):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["pos", "neg"]))
    train = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [0, 1, -1]}, features)

    def hub(name, subset):
        if (name, subset) != ("org/set", "en"):
            raise ConnectionError("unreachable")
        return {"train": train}

    monkeypatch.setattr(datasets, "load_dataset", hub)
    examples = load_splits("org/set", DataOptions(subset="en")).train
    assert (class_names(examples), examples.dropped) == (["pos", "neg"], {"no label": 1})
    assert encode_classes(examples, ["NEG", "POS"], 2).labels.tolist() == [1, 0]
    assert encode_classes(examples, ["LABEL_0", "LABEL_1"], 2).labels.tolist() == [0, 1]
    with pytest.raises(UsageError, match="neither by name nor by order"):
        encode_classes(examples, ["neg", "good"], 2)
    with pytest.raises(UsageError, match="not a file or folder here"):
        load_examples("org/other")


def test_samples_and_splits_are_seeded_and_keep_row_numbers():
    examples = labelled(*[0] * 80, *[1] * 19, 2)
    sample = examples.sample(30, seed=1)
    assert sample.row_ids.tolist() == sorted(sample.row_ids) == examples.sample(30, seed=1).row_ids.tolist()
    assert sample.fingerprint() != examples.sample(30, seed=2).fingerprint()
    assert sample.take([3, -1]) == [examples[row] for row in sample.row_ids[[3, -1]]]
    assert len(examples.sample(-1, 0)) == 100
    train, held_out = examples.split(20, seed=0, stratify=True)
    assert Counter(held_out.labels.tolist()) == {0: 16, 1: 4}
    assert sorted([*train.row_ids, *held_out.row_ids]) == list(range(100))
    assert list(pickle.loads(pickle.dumps(held_out))) == list(held_out)
    assert examples.keep_labels(["2"]).row_ids.tolist() == [99]


def test_class_names_sort_naturally_and_ignore_case():
    assert class_names(labelled(10, 9), None, labelled("1")) == ["1", "9", "10"]
    assert class_names(labelled("c10", "Pos", "pos ", "pos", "c9")) == ["c9", "c10", "pos"]
    assert class_names(labelled(-1, 0, 1)) == ["-1", "0", "1"]
    assert class_names(labelled(-1, *[0, 1] * 20)) == ["0", "1"]
    with pytest.raises(UsageError, match="except for 'l'"):
        class_names(labelled("l", *[0, 1] * 10))
    with pytest.raises(UsageError, match="limit is 50,000 classes"):
        class_names(labelled(*range(50_001)))


@pytest.mark.parametrize(
    ("labels", "names", "outputs", "expected"),
    [
        (["Negative", "positive"], ["POSITIVE", "NEGATIVE"], 2, [1, 0]),
        ([5, 1], list("12345"), 5, [4, 0]),
        ([1, 0], ["NEGATIVE", "POSITIVE"], 2, [1, 0]),
        ([True, False], None, 2, [1, 0]),
        ([-1, 1], ["LABEL_0", "LABEL_1"], 2, [0, 1]),
        ([-1, 1], ["positive", "negative"], 2, [1, 0]),
        ([-1, 0, 1], None, 3, [0, 1, 2]),
        ([-1, 0, 1, 2], None, 3, [0, 1, 2]),
        ([-1, *[0, 1] * 20], None, 2, [0, 1] * 20),
        ([-1, *[0, 1] * 3], ["0", "1"], 2, [0, 1] * 3),
    ],
)
def test_labels_meet_the_models_outputs(labels, names, outputs, expected):
    encoded = encode_classes(labelled(*labels), names, outputs)
    assert [label for _, label in encoded] == expected
    assert encoded.dropped.get("labelled -1", 0) == len(labels) - len(expected)
    assert list(encode_classes(encoded, names, outputs)) == list(encoded)


@pytest.mark.parametrize(("labels", "misfit"), [([0, 1, 2], "2"), ([1, 2], "2"), ([-1, 0, 1], "-1"), (["up"], "'up'")])
@pytest.mark.parametrize("names", [["LABEL_0", "LABEL_1"], ["0", "1"], None])
def test_a_label_that_does_not_fit_is_named(labels, misfit, names):
    with pytest.raises(UsageError, match=f"label {misfit},.* 2 outputs"):
        encode_classes(labelled(*labels), names, 2)


def test_scores_and_target_texts():
    assert looks_like_scores(labelled(1, 2.5)) and not looks_like_scores(labelled(1.0, 2.0))
    assert repr(encode_scores(labelled(1, 2))[0]) == "('row 0', 1.0)"
    with pytest.raises(UsageError, match=r"row 1 .* 'high'"):
        encode_scores(labelled(1, "high"))
    rows = [{"prompt": f"count to {n}", "completion": f" one, two and {n}"} for n in range(4)]
    for options in (DataOptions(), DataOptions(task="causal-lm"), DataOptions(task="seq2seq")):
        examples = load_examples(rows, options)
        assert looks_like_text(examples) and examples[0] == ("count to 0", " one, two and 0")
    assert not looks_like_text(labelled(*["not at all good", "really very good"] * 5))


def test_describe():
    summary = describe(labelled("Pos", "neg", "Pos", None))
    assert (summary["rows"], summary["dropped"], summary["label_counts"]) == (3, 1, {"Pos": 2, "neg": 1})
    assert summary["examples"][1] == {"text": "row 1", "label": "neg"}


def test_options_import_nothing_heavy():
    code = "import sys, attacktrain.data.options; print({'numpy', 'pyarrow', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
