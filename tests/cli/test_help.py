import re

import pytest

from attacktrain.cli import COMMANDS, main


def printed(capsys, *argv):
    with pytest.raises(SystemExit) as stop:
        main(argv)
    return stop.value.code, "".join(capsys.readouterr())


@pytest.mark.parametrize("command", COMMANDS)
def test_the_short_help_is_a_part_of_the_whole(command, capsys):
    short, whole = (
        re.findall(r"^  (--[\w-]+)", printed(capsys, command, flag)[1], re.MULTILINE) for flag in ("-h", "--help-all")
    )
    assert 0 < len(short) <= 25 and set(short) <= set(whole)


def test_trains_help_begins_with_an_example_and_the_data(capsys):
    status, text = printed(capsys, "train", "--help")
    assert status == 0 and text.index("example: attacktrain train") < text.index("  --dataset") < text.index(
        "  --model"
    )
    assert "--label-thresholds" not in text and "--label-thresholds" in printed(capsys, "train", "--help-all")[1]


@pytest.mark.parametrize(("typed", "meant"), [("--datset", "--dataset"), ("--output=x", "--output-dir")])
def test_a_mistyped_flag_gets_the_nearest(typed, meant, capsys):
    status, text = printed(capsys, "train", typed, "x")
    assert status == 2 and f"Did you mean {meant}?" in text and len(text.splitlines()) == 2
