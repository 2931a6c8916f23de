"""Tags, spans and labels as annotation tools and shared tasks write them. Each advice in a refusal is followed."""

import json
import re
import shlex

import pandas
import pytest

from attacktrain import allowed_edits, build_attack
from attacktrain.cli import main
from attacktrain.data import DataOptions, class_names, encode_classes, encode_scores, load_examples
from attacktrain.data.label_sets import encode_label_sets
from attacktrain.errors import UsageError

SENTENCES = [
    [("Ann", "B-PER"), ("van", "I-PER"), ("Lee", "I-PER"), ("left", "O"), ("Oslo", "B-LOC"), (".", "O")],
    [("null", "O"), ("is", "O"), ("#", "O"), ("1", "O"), ("here", "O"), ("now", "O")],
    [("Rome", "B-LOC"), ("is", "O"), ("far", "O"), ("off", "O")],
]
CLEAN = [(" ".join(word for word, _ in rows), list(map(list, rows))) for rows in SENTENCES]
TEXTS = ["Ann van Lee left Oslo.", "null is #1 here now", "Rome is far off"]
SPANS = [[(0, 11, "PER"), (17, 21, "LOC")], [], [(0, 4, "LOC")]]


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return load_examples(tmp_path / name, DataOptions(**options))


def advised(tmp_path, name, content, **options):
    """The rows, once the flags in the refusal's last sentence are given."""
    with pytest.raises(UsageError) as refusal:
        read(tmp_path, name, content, **options)
    flags = dict(re.findall(r"--(task|label-column|entity-types) ('[^']*'|\S*[^\s.,])", refusal.value.args[0]))
    return read(tmp_path, name, content, **options | {k.replace("-", "_"): shlex.split(v)[0] for k, v in flags.items()})


def lines(line, before="", after="\n"):
    return "".join(
        before.format(n=n) + "".join(line.format(n=n, i=i, w=w, t=t) + "\n" for i, (w, t) in enumerate(rows, 1)) + after
        for n, rows in enumerate(SENTENCES)
    )


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


PLAIN = lines("{w} {t}")
FORMS = {
    "bmes.bmes": PLAIN.replace("van I", "van M").replace("Lee I", "Lee E").replace("B-LOC", "S-LOC"),
    "bmewo.conll": PLAIN.replace("van I", "van M").replace("Lee I", "Lee E").replace("B-LOC", "W-LOC"),
    "io.txt": re.sub("[BI]-", "", PLAIN),
    "suffix.conll": re.sub(r"([BI])-(\w+)", r"\2-\1", PLAIN),
    "small.conll": PLAIN.replace("B-", "b-").replace("I-", "i-").replace(" O\n", " o\n"),
    "comments.conll": lines("{w} _ _ {t}", "# id {n}\tdomain=en\n# text = Plan B\n"),
    "numbered.iob2": lines("{i}\t{w}\t{t}\t-\t-", "# sent_id = {n}\n"),
    "numbered.tsv": lines("{i}\t{w}\t{t}\tO"),
    "named.conll": lines("doc{n} {i} {w} NN {t}"),
    "chunks.txt": lines("{w} NN B-NP {t}"),
    "tag-first.bio": lines("{t}\t{w}"),
    "header.tsv": "word\ttag\n" + lines("{w}\t{t}"),
    "sentence-numbers.tsv": lines("{n}\t{w}\t{t}", after=""),
    "token-numbers.txt": lines("{i} {w} {t}", after=""),
    "rows.csv": "sentence_id,words,labels\n" + lines("{n},{w},{t}", after=""),
    "rows.tsv": "doc\tposition\ttoken\ttag\n" + lines("a\t{i}\t{w}\t{t}", after=""),
    "first-only.csv": "Sentence #,Word,POS,Tag\n" + lines(",{w},NN,{t}", "Sentence: {n}", ""),
    "rows.jsonl": lines('{{"sent": {n}, "token": "{w}", "ner": "{t}"}}', after=""),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_scheme_and_layout_gives_the_clean_rows(tmp_path, name):
    assert list(read(tmp_path, name, FORMS[name])) == CLEAN == list(read(tmp_path, name, FORMS[name], task="tagging"))


def test_tags_without_a_type_are_entities_of_one_type(tmp_path):
    found = read(tmp_path, "a.conll", re.sub(r"-\w+", "", PLAIN))
    assert [tag for _, tag in found[0][1]] == ["B-ENTITY", "I-ENTITY", "I-ENTITY", "O", "B-ENTITY", "O"]


def test_two_columns_of_tags_need_a_choice_and_the_advice_makes_it(tmp_path):
    assert list(advised(tmp_path, "a.tsv", lines("{i}\t{w}\t{t}\tO").replace("I-PER\tO", "I-PER\tB-LOC"))) == CLEAN


def test_tokens_whose_sentences_are_lost_are_refused(tmp_path):
    with pytest.raises(UsageError, match="Add a column sentence_id"):
        read(tmp_path, "a.csv", "word,tag\n" + lines("{w},{t}", after=""))
    with pytest.raises(UsageError, match="empty line after each sentence"):
        read(tmp_path, "a.conll", lines("{w} {t}", after="") * 100)
    with pytest.raises(UsageError, match="no column of tokens"):
        read(tmp_path, "a.csv", "sentence_id,tag\n" + lines("{n},{t}", after=""))
    mixed = sorted(lines("{i},{n},{w},{t}", after="").splitlines())
    with pytest.raises(UsageError, match="Sort its rows"):
        read(tmp_path, "a.csv", "\n".join(["i,sentence_id,word,tag", *mixed]))


def test_a_row_with_an_ignored_tag_is_left_out():
    found = load_examples([{"tokens": ["a", "b"], "tags": tags} for tags in (["B-X", "O"], ["B-X", "-100"])])
    assert (len(found), found.dropped) == (1, {"no tokens or no tags": 1})


def studio(text, spans):
    return [{"start": start, "end": end, "text": text[start:end], "labels": [kind]} for start, end, kind in spans]


EXPORTS = {
    "doccano": lambda text, spans: {"id": 1, "text": text, "label": spans, "Comments": []},
    "doccano-relations": lambda text, spans: {
        "text": text,
        "entities": [{"id": 7, "label": kind, "start_offset": start, "end_offset": end} for start, end, kind in spans],
    },
    "prodigy": lambda text, spans: {
        "text": text,
        "answer": "accept",
        "_input_hash": 1,
        **({"spans": [{"start": start, "end": end, "label": kind} for start, end, kind in spans]} if spans else {}),
    },
    "studio": lambda text, spans: {
        "data": {"text": text},
        "annotations": [{"result": [{"value": value} for value in studio(text, spans)]}],
    },
    "studio-min": lambda text, spans: {"text": text, "label": studio(text, spans)},
    "spacy": lambda text, spans: [text, {"entities": spans}],
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_character_spans_give_the_clean_rows(tmp_path, tool):
    rows = list(map(EXPORTS[tool], TEXTS, SPANS))
    assert list(read(tmp_path, "a.jsonl", jsonl(rows))) == CLEAN == list(load_examples(rows))
    assert list(read(tmp_path, "a.json", json.dumps(rows), task="tagging")) == CLEAN
    if tool in ("doccano", "studio-min"):
        assert list(read(tmp_path, "a.csv", pandas.DataFrame(rows).to_csv())) == CLEAN


def test_spans_that_cannot_be_tags_are_refused_with_the_cause(tmp_path):
    def export(spans, texts=TEXTS):
        return jsonl(map(EXPORTS["doccano"], texts, spans))

    assert list(advised(tmp_path, "a.jsonl", export([[*SPANS[0], (0, 3, "FIRST")], *SPANS[1:]]))) == CLEAN
    with pytest.raises(UsageError, match="offset after the span's last character"):
        read(tmp_path, "a.jsonl", export([[(start, end - 1, kind) for start, end, kind in own] for own in SPANS]))
    with pytest.raises(UsageError, match="an emoji as one"):
        read(tmp_path, "a.jsonl", export([[(3, 7, "LOC")]] * 2, ["😀 Rome is far"] * 2))
    with pytest.raises(UsageError, match="does not fit the text"):
        read(tmp_path, "a.jsonl", export([[(0, 4, "PER")]] * 2, ["Ine\u0300s left"] * 2))
    with pytest.raises(UsageError, match="holds spans"):
        read(tmp_path, "a.jsonl", export(SPANS), task="multi-label")


def test_spans_beside_a_class_are_read_only_on_request():
    rows = [{"text": text, "intent": "go", "entities": spans} for text, spans in zip(TEXTS, SPANS)]
    assert load_examples(rows)[0] == (TEXTS[0], "go")
    assert list(load_examples(rows, DataOptions(task="tagging"))) == CLEAN


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.conll", PLAIN), ("a.csv", FORMS["rows.csv"]), ("a.jsonl", jsonl(map(EXPORTS["doccano"], TEXTS, SPANS)))],
    ids=range(3),
)
def test_augment_never_copies_tags_beside_changed_words(tmp_path, capsys, name, content):
    (tmp_path / name).write_text(content)
    assert main(["augment", "--dataset", str(tmp_path / name), "--output", str(tmp_path / "more.jsonl")]) == 2
    assert "takes no tagged rows" in capsys.readouterr().err


SETS = [["rude", "threat"], [], ["threat"]]
MARKS = [{"rude": "rude" in own, "threat": "threat" in own} for own in SETS]


def test_dicts_of_labels_are_read_under_their_keys(tmp_path):
    for rows in (list(zip(TEXTS, MARKS)), [(text, {"cats": marks}) for text, marks in zip(TEXTS, MARKS)]):
        assert list(load_examples(rows)) == list(zip(TEXTS, SETS))
    rows = ({"text": text, "cats": marks} for text, marks in zip(TEXTS, MARKS))
    assert list(read(tmp_path, "a.jsonl", jsonl(rows))) == list(zip(TEXTS, SETS))


def test_other_columns_do_not_hide_the_labels(tmp_path):
    frame = pandas.DataFrame(MARKS).assign(Text=TEXTS, CommentId=["a1", "b2", "c3"], video_id=["v", "v", "w"])
    assert list(read(tmp_path, "a.csv", frame.to_csv(index=False))) == list(zip(TEXTS, SETS))
    scored = frame.assign(score=[12, 3, 40]).to_csv(index=False)
    assert list(advised(tmp_path, "a.csv", scored, task="multi-label")) == list(zip(TEXTS, SETS))


def test_a_stray_cell_never_costs_a_label_its_column(tmp_path):
    rows = "text,rude,threat,spam\n" + "one two three,1,0,1\n" * 11
    assert read(tmp_path, "a.csv", rows + "four five six,N/A,0,1\n").dropped == {"no label": 1}
    with pytest.raises(UsageError, match=r"row 11 .* 'rude' holds 'maybe'"):
        read(tmp_path, "a.csv", rows + "four five six,maybe,0,1\n")


def test_shares_of_annotators_are_labels_from_a_half_up(tmp_path):
    frame = pandas.DataFrame({"text": TEXTS, "rude": [0.5, 0.4, 0], "threat": [0.9, 0.1, 1]})
    assert list(advised(tmp_path, "a.csv", frame.to_csv())) == list(zip(TEXTS, SETS))
    rows = jsonl({"text": text, "labels": shares} for text, *shares in frame.values.tolist())
    assert encode_label_sets(advised(tmp_path, "a.jsonl", rows), None, 2).labels[2].tolist() == [0, 1]


def test_class_probabilities_give_the_likeliest_class():
    found = load_examples(list(zip(TEXTS, [[0.1, 0.2, 0.7], [0.5, 0.5, 0.0], [0.6, 0.3, 0.1]])))
    assert (list(found), found.dropped) == ([(TEXTS[0], 2), (TEXTS[2], 0)], {"no label": 1})


def test_minus_100_is_no_label():
    classes = load_examples(list(zip(TEXTS, [1, -100, 0])))
    assert class_names(classes) == ["0", "1"]
    encoded = encode_classes(classes, ["0", "1"], 2)
    assert (encoded.labels.tolist(), encoded.dropped) == ([1, 0], {"labelled -100": 1})
    assert class_names(load_examples(list(zip(TEXTS, [100, -100, 0])))) == ["-100", "0", "100"]
    assert encode_scores(load_examples(list(zip(TEXTS, [1.5, -100, 4])))).labels.tolist() == [1.5, 4]
    assert len(encode_scores(load_examples(list(zip(TEXTS, [-80.5, -100, 4]))))) == 3
    assert load_examples(list(zip(TEXTS, [[1, 0], [-100, 1], [1, 1]]))).row_ids.tolist() == [0, 2]


def test_a_number_is_no_position_where_the_models_labels_are_numbers():
    names, sets = ["0", "1", "3", "4"], DataOptions(task="multi-label")
    assert encode_label_sets(load_examples([("a", [3])], sets), names, 4)[0][1] == [0, 0, 1, 0]
    with pytest.raises(UsageError, match="has the label '2'"):
        encode_label_sets(load_examples([("a", [3]), ("b", [2])], sets), names, 4)
    with pytest.raises(UsageError, match="neither by name nor by order"):
        encode_classes(load_examples([("a", 3), ("b", 2)]), names, 4)


def test_an_encoding_that_failed_is_not_advised_again(tmp_path):
    (tmp_path / "a.csv").write_bytes("text,label\nčistý Łódź,1\n".encode())
    with pytest.raises(UsageError, match="such as utf-16 or utf-8"):
        load_examples(tmp_path / "a.csv", DataOptions(encoding="windows-1252"))


def test_a_stopword_with_marks_in_it_is_left_alone():
    (edits,) = allowed_edits(build_attack("pruthi", stopwords=["[order]"]), ["Parcel [order] order"])
    assert {edit[1] for edit in edits} == {len("Parcel"), len("Parcel [order] order")}  # Where they end.
