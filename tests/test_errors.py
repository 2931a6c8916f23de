import io
import sys

import pytest

from attacktrain import AttackArgs, DataOptions, UsageError
from attacktrain.cli import main
from attacktrain.data import load_examples


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Pass --resume, or another --output-dir.", "Pass `resume=True`, or another `output_dir`."),
        ("Or pass --task regression.", 'Or pass `DataOptions(task="regression")`.'),
        ("The model's --model-max-length isn't set.", "The model's `max_length` isn't set."),
        ("Run `attacktrain train --model cnn` on 'a --text b'.", None),
        ("well--known, or with --model-from-file", None),
    ],
)
def test_python_callers_get_arguments_in_place_of_flags(written, shown):
    assert str(UsageError(written)) == (shown or written)


def test_each_caller_is_told_what_it_can_type_and_that_works(tmp_path, capsys):
    path = tmp_path / "rows.csv"
    path.write_text("head,body,label\none two three,four five six,1\n")
    with pytest.raises(UsageError, match=r"DataOptions\(text_columns=\.\.\.\)"):
        load_examples(path)
    assert load_examples(path, DataOptions(text_columns="body"))[0] == ("four five six", 1)
    assert main(["peek-dataset", "--dataset", str(path)]) == 2 and "Pass --text-column" in capsys.readouterr().err
    assert main(["peek-dataset", "--dataset", str(path), "--text-column", "body"]) == 0
    with pytest.raises(UsageError, match="`num_examples` takes"):
        AttackArgs(num_examples=0)


def test_a_terminal_that_lacks_a_character_gets_an_escape(tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("text,label\n你好 café,1\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), "cp1252", write_through=True))
    assert main(["peek-dataset", "--dataset", str(tmp_path / "rows.csv")]) == 0
    assert "\\u4f60\\u597d café" in raw.getvalue().decode("cp1252")
