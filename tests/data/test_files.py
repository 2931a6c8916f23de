import csv
import json
import random

import openpyxl
import pandas as pd
import pytest

from attacktrain.data import DataOptions, class_names, describe, limits, load_examples, load_splits, read_table
from attacktrain.data.unlabelled import load_texts
from attacktrain.errors import UsageError, on_command_line

ROWS = [("a fine, warm café film", 1), ("NA", 0), ("it drags; it bores us", 0), ("007", 1), ("not one good scene", 0)]


def lines(separator=",", header=("text", "label"), before="", after=""):
    rows = [*([header] if header else []), *((f'"{t}"' if separator in t else t, label) for t, label in ROWS)]
    return "".join(f"{before.format(n - 1 if n else '')}{a}{separator}{b}{after}\n" for n, (a, b) in enumerate(rows))


@pytest.fixture
def load(tmp_path):
    def load(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_examples(tmp_path / name, DataOptions(**options))

    return load


SAVED = {
    "clean": lines(),
    "semicolons": lines(";"),
    "tabs": lines("\t"),
    "pipes": lines("|"),
    "bom": "\ufeff" + lines(),
    "crlf": lines().replace("\n", "\r\n"),
    "cr": lines().replace("\n", "\r"),
    "empty rows": "\n" + lines().replace("\n", "\n,\n\n"),
    "title": "Reviews, spring export\nby the film club,\n\n" + lines(),
    "title and unknown names": "Reviews;\n" + lines(";", header=("Kritik", "Note")),
    "no header": lines(header=None),
    "no header, tabs": lines("\t", header=None),
    "numbered header": lines(header=("0", "1")),
    "index": lines(before="{},"),
    "trailing columns": lines(after=",,"),
    "header case": lines(header=(" TEXT", "Label ")),
    "excel hint": "sep=;\n" + lines(";"),
    "labels as floats": lines(header=None, after=".0"),
}


@pytest.mark.parametrize("variant", SAVED)
def test_a_variant_reads_as_the_clean_file(load, variant):
    examples = load(SAVED[variant])
    assert list(examples) == ROWS
    assert examples.row_ids.tolist() == [0, 1, 2, 3, 4]
    assert examples.dropped == {}
    assert examples.fingerprint() == load_examples(ROWS).fingerprint()


@pytest.mark.parametrize("form", ["records", "columns", "split", "index", "table", "jsonl", "parquet", "xlsx"])
def test_what_pandas_writes(tmp_path, form):
    frame = pd.DataFrame(ROWS, columns=["text", "label"])
    path = tmp_path / f"data.{form if form in ('jsonl', 'parquet', 'xlsx') else 'json'}"
    if form == "parquet":
        frame.to_parquet(path)
    elif form == "xlsx":
        frame.to_excel(path, startrow=2, startcol=1)
    else:
        frame.to_json(path, orient=form.replace("jsonl", "records"), lines=form == "jsonl")
    assert list(load_examples(path)) == ROWS


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (lines().encode("cp1252"), "a.csv", "--encoding"),
        (lines().encode("utf-16"), "a.csv", "--encoding"),
        ("text,label\nfine,1\n".encode("utf-16-le"), "a.csv", "--encoding"),
        ("text,label\ngood,1\nfine, I think,1\nbad,0\n", "a.csv", "line 3: 3 cells.*--separator"),
        ('text,label\n"good,1\nbad,0\n', "a.csv", "line 2.*--quote-char none"),
        ('text\tlabel\n"one\t1\ntwo"\t0\n', "a.tsv", "--quote-char none"),
        ("cat,animal\noak,plant\n", "a.csv", "--no-header"),
        ("head,body,label\none two three,four five six,1\n", "a.csv", "--text-column"),
        ("text,label,label\none two three,0,1\n", "a.csv", "--label-column"),
        ("text;label\na;1\nb;1,2\nc;2\n", "a.csv", "multi-label.*--task regression"),
        ('{"text": "a", "label": 0}\n{"text": \n', "a.jsonl", "line 2"),
        ('{"text": "a\\ud83d", "label": 0}', "a.jsonl", "surrogate"),
        ("text,label\n", "a.csv", "no rows"),
        ("", "a.json", "no rows"),
        ("text", "a.xlsx", "xlsx"),
        ("text", "a.parquet", "Parquet"),
        ("text", "a.xls", "Save it as"),
    ],
)
def test_a_doubtful_file_gets_a_message(load, content, name, message):
    with on_command_line(), pytest.raises(UsageError, match=message):
        load(content, name)


def test_flags_settle_doubts(load):
    assert list(load(lines().encode("cp1252"), encoding="cp1252")) == ROWS
    assert load("cat,animal\noak,plant\n", no_header=True, text_columns=["0"], label_column=1)[0] == ("cat", "animal")
    assert list(load("noun,kind\noak,plant\n", text_columns=["Noun"])) == [("oak", "plant")]
    assert load('text,label\n"good,1\n', quote_char="none")[0] == ('"good', 1)
    assert load("text:label\n'a:b':1\n", separator=":", quote_char="'")[0] == ("a:b", 1)
    with pytest.raises(UsageError, match=r"no column 'body'.*'text', 'label'"):
        load(lines(), text_columns=["body"])


def test_literal_quotes_in_a_tsv_swallow_no_rows(load):
    texts = ['"an open quote', "plain", 'a closing one"', '"fine" , they said']
    assert [text for text, _ in load("text\tlabel\n" + "".join(f"{t}\t1\n" for t in texts), "a.tsv")] == texts


def test_one_column_of_text_is_not_cut_at_commas(load):
    texts = ["well, it is a film", "no, it is not one at all"]
    assert list(load("\n".join(["text", *texts]), task="causal-lm")) == [(text, None) for text in texts]
    assert list(load("\n".join(texts), "a.txt", labelled=False)) == [(text, None) for text in texts]


def test_dropped_rows_are_counted_and_keep_the_numbering(load):
    examples = load("text,label\na,1\nb,\n,2\nc,#DIV/0!\nd,N/A\ntext,label\ne,１\nTotal,4\n")
    assert list(examples) == [("a", 1), ("", 2), ("e", 1)]
    assert examples.row_ids.tolist() == [0, 2, 5]
    assert examples.dropped == {"no label": 3, "repeated header": 1, "total row": 1}
    assert describe(examples)["dropped"] == 5


def test_a_total_is_dropped_when_the_word_stands_in_another_column(load):
    examples = load("id,text,stars\n1,fine,4\n2,dull,2\nTotal,,6\n")
    assert (list(examples), examples.dropped) == ([("fine", 4), ("dull", 2)], {"total row": 1})


@pytest.mark.parametrize("space", ["", " "])
def test_a_space_after_each_separator_is_no_part_of_a_text(load, space):
    examples = load(f'id, text, label\n1, fine, 1\n2,{space}"slow, dull", 0\n3,{space}"""so"" bad", 0\n')
    assert list(examples) == [("fine", 1), ("slow, dull", 0), ('"so" bad', 0)]


@pytest.mark.parametrize(
    "form",
    [
        *["{} Jan 2024", '"March {}, 2024"', "2024-03-0{}T10:30:00Z", "{}/3/24 9:15 AM", "0{}.03.24", "March 202{}"],
        *["Mon Apr 0{} 22:19:45 PDT 2009", '"Tue, {} Jun 2003 04:00:00 +0000"', '"May {}, 2024 at 9:15 PM"'],
    ],
)
def test_dates_are_neither_the_text_nor_the_label(load, form):
    rows = "".join(f'{form.format(day)},"{text}",{label}\n' for day, (text, label) in enumerate(ROWS, 1))
    assert list(load("posted,opinion,verdict\n" + rows)) == ROWS


@pytest.mark.parametrize("typed", ["MITIGÉ", "mitige\u0301", "mitigé.", "ｍｉｔｉｇé"])
def test_a_label_typed_another_way_is_no_new_class(load, typed):
    assert class_names(load(f"text,label\na,bon\nb,mitigé\nc,mitigé\nd,{typed}\n")) == ["bon", "mitigé"]


def test_more_classes_than_the_limit_are_refused():
    with pytest.raises(UsageError, match="the limit is 50,000 classes"):
        class_names(load_examples({"text": ["a"] * 50_001, "label": list(range(50_001))}))


def test_decimal_commas(load):
    assert load("text;score\na;4,2\nb;0,5\nc;3\n").labels.tolist() == [4.2, 0.5, 3.0]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_text_past_the_limit_is_refused(load, name):
    def content(size):
        text = "a" * size
        return f"text,label\n{text},1\n" if name == "a.csv" else json.dumps({"text": text, "label": 1})

    assert len(load(content(limits.MAX_TEXT_CHARACTERS), name)) == 1
    with pytest.raises(UsageError, match="limit of 1,000,000"):
        load(content(limits.MAX_TEXT_CHARACTERS + 1), name)


def test_a_workbook_with_two_tables_needs_a_choice(tmp_path):
    book = openpyxl.Workbook()
    for sheet, text in ((book.active, "first"), (book.create_sheet("More"), "second")):
        sheet.append(["text", "label"])
        sheet.append([text, 1])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UsageError, match="subset="):
        load_examples(tmp_path / "a.xlsx")
    assert list(load_examples(tmp_path / "a.xlsx", DataOptions(subset="more"))) == [("second", 1)]


def test_a_folder_of_splits(tmp_path):
    (tmp_path / "train.csv").write_text(lines(), "utf-8")
    (tmp_path / "dev.tsv").write_text("text\tlabel\nheld out\t1\n")
    (tmp_path / "test.csv").write_text("text,label\n" + "withheld,-1\n" * 10)
    train, validation, test = load_splits(tmp_path)
    assert (list(train), list(validation), test) == (ROWS, [("held out", 1)], None)
    assert list(load_examples(tmp_path)) == list(validation)
    (tmp_path / "test.csv").write_text("text,label\nlast,0\n")
    assert list(load_examples(tmp_path)) == [("last", 0)]
    assert next(read_table(tmp_path, split="train").rows()) == {"text": ROWS[0][0], "label": "1"}
    with pytest.raises(UsageError, match="No file or folder"):
        load_examples(str(tmp_path / "missing.csv"))


@pytest.mark.parametrize("seed", range(4))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path, seed):
    rng = random.Random(seed)
    pieces = [*",;|\t\n\"' \\", '""', "word", "two words", "NA", "1", "é", "很好", "😀", "\u2028", "\x0c"]
    for _ in range(100):
        rows = [
            ("".join(rng.choices(pieces, k=rng.randint(0, 8))), rng.randint(0, 2)) for _ in range(rng.randint(1, 9))
        ]
        separator, order = rng.choice(",;\t|"), rng.choice([1, -1])
        path = tmp_path / ("a.tsv" if separator == "\t" else "a.csv")
        with path.open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as file:
            quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
            writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"]))
            writer.writerows(row[::order] for row in [("text", "label"), *rows])
        try:
            examples = load_examples(path)
        except UsageError as error:  # a tab and a line break in one cell can also pass for two unquoted rows
            assert separator == "\t" and "rows if its quotes are plain text" in str(error)
            examples = load_examples(path, DataOptions(quote_char='"'))
        assert list(examples) == rows, path.read_bytes()


def test_the_fences_around_a_pasted_column_are_no_rows(tmp_path):
    (path := tmp_path / "log.csv").write_text("```csv\ntext\nA fine film.\nA dull one.\n```\n")
    assert [text for text, _ in load_texts(path, DataOptions())] == ["A fine film.", "A dull one."]
