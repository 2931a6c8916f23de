"""`--help` shows the options that most people need, and `--help-all` every one."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

_DATA = "--dataset --text-column --label-column"
_MOST_USED = {
    "train": {
        "what to train": f"{_DATA} --eval-dataset --model --recipe --output-dir --resume",
        "how far to go": "--max-clean-drop --max-changed --num-epochs --learning-rate --per-device-train-batch-size "
        "--lora-rank",
        "for a filter": "--positive-class --false-positive-rate",
        "running it": "--device --random-seed --json --config",
    },
    "eval": {
        "what to measure": f"--model {_DATA} --suite --recipe --num-examples",
        "what to do with it": "--report --fail-under --save-cases --cases --output-dir --resume",
        "for a filter": "--positive-class --false-positive-rate",
        "running it": "--device --json --config",
    },
    "attack": {
        "what to attack": f"--model {_DATA} --recipe --num-examples --interactive",
        "limits": "--query-budget --max-words-changed --protect --positive-class",
        "running it": "--output --resume --device --random-seed --json --config",
    },
    "augment": {
        "what to vary": f"{_DATA} --recipe --transformations-per-example --pct-words-to-swap --protect --interactive",
        "running it": "--output --exclude-original --resume --random-seed --json --config",
    },
}
_EXAMPLES = {
    "train": "--dataset reviews.csv --output-dir hardened",
    "eval": "--model hardened --dataset held-out.csv --report report.html",
    "attack": "--model hardened --dataset held-out.csv --recipe everyday",
    "augment": "--dataset reviews.csv --recipe everyday --output more.csv",
}


class _ShortHelp(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        page, actions = parser._get_formatter(), parser._option_string_actions
        page.add_text(f"usage: {parser.prog} [options]")
        page.add_text(parser.description)
        page.add_text(f"example: {parser.prog} {_EXAMPLES[self.const]}")
        for title, flags in _MOST_USED[self.const].items():
            page.start_section(title)
            page.add_arguments([actions[flag] for flag in flags.split()])
            page.end_section()
        page.add_text("--help-all shows every option.")
        print(page.format_help(), end="")
        parser.exit()


def add_help(parser: argparse.ArgumentParser, command: str) -> None:
    """For a parser that was made with `add_help=False`."""
    how: dict[str, Any] = {"action": "help"}
    if command in _MOST_USED:
        how = {"action": _ShortHelp, "nargs": 0, "const": command, "default": argparse.SUPPRESS}
    parser.add_argument("-h", "--help", help="show the options that most people need", **how)
    parser.add_argument("--help-all", action="help", help="show every option")


def about_unknown(parser: argparse.ArgumentParser, words: Sequence[str]) -> str:
    """Names the nearest flag to the first of these."""
    shown = [flag for flag, action in parser._option_string_actions.items() if action.help != argparse.SUPPRESS]
    word = words[0].partition("=")[0]
    begun = [flag for flag in shown if flag.startswith(word)] if word.startswith("--") else []
    nearest = begun or get_close_matches(word, shown, n=1)
    guess = f" Did you mean {nearest[0]}?" if nearest else ""
    return f"unrecognized arguments: {' '.join(words)}.{guess}"
