"""Tagged and multi-label data, in each form that people keep it in."""

import datasets
import pandas
import pytest

from attacktrain.data import DataOptions, describe, load_examples
from attacktrain.data.label_sets import encode_label_sets, label_set_names
from attacktrain.errors import UsageError

TOKENS = [["Ann", "Lee", "'s", "#", "Oslo"], ["no", "one"]]
TAGS = [["B-PER", "I-PER", "O", "O", "B-LOC"], ["O", "O"]]
TAGGED = [(" ".join(tokens), [list(pair) for pair in zip(tokens, tags)]) for tokens, tags in zip(TOKENS, TAGS)]
CONLL = "Ann\tB-PER\nLee\tI-PER\n's\tO\n#\tO\nOslo\tB-LOC\n\nno\tO\none\tO\n"
TEXTS, SETS = ["a first text", "a second text", "a third text"], [["joy", "fear"], [], ["fear"]]


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content.encode())
    return load_examples(tmp_path / name, DataOptions(**options))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", CONLL),
        ("a.tsv", "\ufeff" + CONLL.replace("\n\n", "\n\t\n\n").replace("\n", "\r\n")),
        ("a.txt", "-DOCSTART- -X- O\n\n" + CONLL.replace("\t", " NN ")),
        ("a.iob", "# id = 1\n" + CONLL.replace("B-", "I-")),
        ("a.bio", CONLL.replace("I-PER", "L-PER").replace("B-LOC", "U-LOC")),
        ("a.csv", pandas.DataFrame({"tokens": TOKENS, "ner_tags": TAGS}).to_csv()),
        ("a.csv", "text,labels\nAnn Lee 's # Oslo,B-PER E-PER O O S-LOC\nno one,O O\n"),
        ("a.jsonl", pandas.DataFrame({"words": TOKENS, "tags": TAGS}).to_json(orient="records", lines=True)),
    ],
    ids=range(8),
)
def test_every_form_of_a_tagged_file_gives_the_same_rows(tmp_path, name, content):
    assert list(read(tmp_path, name, content)) == TAGGED


def test_tagged_objects_give_them_too(tmp_path):
    kind = datasets.Sequence(datasets.ClassLabel(names=["O", "B-PER", "I-PER", "B-LOC"]))
    dataset = datasets.Dataset.from_dict({"tokens": TOKENS, "ner_tags": [[1, 2, 0, 0, 3], [0, 0]]})
    with pytest.raises(UsageError, match="names in place of their numbers"):
        load_examples(dataset)
    dataset = dataset.cast_column("ner_tags", kind)
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.to_pandas().assign(ner_tags=TAGS).to_csv(tmp_path / "a.csv")
    for source in (dataset, tmp_path / "a.parquet", tmp_path / "a.csv", list(zip(TOKENS, TAGS))):
        assert list(load_examples(source)) == TAGGED
    assert describe(load_examples(dataset))["label_counts"] == {"LOC": 1, "PER": 1}


def test_a_token_may_hold_a_space_and_types_can_be_renamed():
    rows = [(["New York", " ", "iPod"], ["B-city", "O", "B-product"]), ([], [])]
    examples = load_examples(rows, DataOptions(entity_types="City=LOC, product=O"))
    assert list(examples) == [("New York iPod", [["New", "B-LOC"], ["York", "I-LOC"], ["iPod", "O"]])]
    assert examples.dropped == {"no tokens or no tags": 1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conll", "a\tO\nb\n", "line 2: 1 cells"),
        ("a.conll", "a\tO\n\nb\tNOUN\n", "row 1 .* has the tag 'NOUN'"),
        ("a.conll", "\n", "no rows"),
        ("a.jsonl", '{"tokens": ["a", "b"], "tags": ["O"]}\n' * 2, "2 tokens and 1 tags"),
        ("a.csv", "x,y\none two three,1\n", "one column of tokens and one of tags"),
    ],
)
def test_faulty_tagged_data_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, name, content, task="tagging")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", pandas.DataFrame({"text": TEXTS, "labels": SETS}).to_json(orient="records", lines=True), {}),
        ("a.csv", pandas.DataFrame({"text": TEXTS, "labels": SETS}).to_csv(), {}),
        ("a.csv", "text,label\n{},Joy | fear\n{},\n{},fear\n".format(*TEXTS), {"task": "multi-label"}),
        ("a.csv", "id,text,joy,fear\n0,{},1,1\n1,{},0,0\n2,{},0,1\n3,unrated,-1,-1\n".format(*TEXTS), {}),
        (
            "a.csv",
            "text,joy,seen,fear\n{},TRUE,1,1\n{},no,1,0\n{},0,0,1\n".format(*TEXTS),
            {"label_column": "joy,fear"},
        ),
        ("a.tsv", "{}\t1,0\n{}\t\n{}\t0\n".format(*TEXTS), {"task": "multi-label", "no_header": True}),
        ("a.json", pandas.DataFrame({"text": TEXTS, "labels": [[1.0, 1.0], [0.0, 0.0], [1.0, 0.0]]}).to_json(), {}),
    ],
    ids=range(7),
)
def test_every_form_of_multi_label_data_gives_the_same_rows(tmp_path, name, content, options):
    examples = encode_label_sets(read(tmp_path, name, content, **options), ["fear", "joy"], 2)
    assert list(examples) == list(zip(TEXTS, [[1, 1], [0, 0], [1, 0]]))


def test_a_new_head_takes_the_order_that_the_source_gives(tmp_path):
    kind = datasets.Sequence(datasets.ClassLabel(names=["joy", "fear", "awe"]))
    dataset = datasets.Dataset.from_dict({"text": TEXTS, "labels": [[0, 1], [], [1]]}).cast_column("labels", kind)
    examples = load_examples(dataset)
    assert (label_set_names(examples), [labels for _, labels in examples]) == (["joy", "fear", "awe"], SETS)
    assert [text for text, _ in examples.keep_labels(["JOY"])] == TEXTS[:1]
    lines = read(tmp_path, "a.txt", "__label__joy __label__fear a first text\n__label__fear a third text\n")
    assert (label_set_names(lines), lines[0]) == (["fear", "joy"], ("a first text", ["joy", "fear"]))


def test_a_label_column_that_holds_more_than_yes_and_no_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"row 1 .* 'b' holds '0\.4'"):
        read(tmp_path, "a.csv", "text,a,b\none two three,0,1\nfour five six,1,0.4\n", label_column="a,b")


@pytest.mark.parametrize(
    "content",
    ["text,toxic,rude\none two three,0,1\n", "text,label\na,joy\nb,joy|fear\nc,fear\n", 'text,label\na,"[0, 2]"\n'],
)
def test_multi_label_data_is_known_as_such_and_refused_for_one_class(tmp_path, content):
    assert describe(read(tmp_path, "a.csv", content))["label_kind"] == "label sets"
    with pytest.raises(UsageError, match="multi-label data"):
        read(tmp_path, "a.csv", content, task="classification")


def test_yes_no_columns_beside_a_column_of_classes_are_no_labels(tmp_path):
    assert read(tmp_path, "a.csv", "text,sentiment,seen,liked\none two three,good,0,1\n")[0][1] == "good"
