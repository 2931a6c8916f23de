import pytest

from attacktrain.data import TableWriter, load_examples, spreadsheet_safe
from attacktrain.errors import UsageError
from attacktrain.messages import terminal_safe


def test_formulas_become_text_and_numbers_stay():
    cells = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "-1", -1, "a=b"]
    assert [spreadsheet_safe(cell) for cell in cells] == ["'=1+1", "' @SUM(A1)", "'-2+3", "'\tx", "-1", -1, "a=b"]


def test_control_characters_are_shown():
    assert terminal_safe("é\x1b[2J\u202e\x9b\n👩‍🔬") == "é\\x1b[2J\\u202e\\x9b\\n👩‍🔬"
    assert terminal_safe("a\r\nb", keep_newlines=True) == "a\\r\nb"


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl"])
def test_appended_rows_are_read_back(tmp_path, suffix):
    path, text = tmp_path / f"out.{suffix}", 'a "b",\tc\né'
    with TableWriter(path, ["text", "label"], append=True) as writer:
        writer.write({"text": text, "label": -1})
    with TableWriter(path, append=True) as writer:
        writer.write({"label": 1, "text": "=1+1"})
        assert list(load_examples(path)) == [(text, -1), ("=1+1", 1)]


def test_appending_other_columns_is_refused(tmp_path):
    TableWriter(tmp_path / "out.csv", ["a"]).close()
    with pytest.raises(UsageError, match="has the columns"):
        TableWriter(tmp_path / "out.csv", ["b"], append=True)


def test_our_own_table_is_guarded_on_the_disk_and_read_as_it_was_given(tmp_path):
    rows = [("@ann thanks", "+"), ("'=not a formula", "-"), ("'tis fine", "+"), ("- a list", "-")]
    with TableWriter(tmp_path / "out.csv") as writer:
        for text, label in rows:
            writer.write({"text": text, "label": label})
    assert '"\'@ann thanks","\'+"' in (tmp_path / "out.csv").read_text("utf-8")
    assert list(load_examples((tmp_path / "out.csv").rename(tmp_path / "train.csv"))) == rows


@pytest.mark.parametrize("start", ["text,label\n", '\ufeff"text","label"\n"@ann hi",0\n'])
def test_another_writers_apostrophe_is_part_of_the_text(tmp_path, start):
    (tmp_path / "a.csv").write_text(start + "\"'-' is a dash\",1\n", "utf-8")
    assert load_examples(tmp_path / "a.csv")[-1] == ("'-' is a dash", 1)
