"""The manual's shell blocks. Every command is parsed; under `-m slow` each page's commands run, in order."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import manual_files
import pytest
import torch
from chat_server import ChatServer

from attacktrain.cli import main, parse

ROOT = Path(__file__).parents[1]


def commands_of(page):
    blocks = re.findall(r"^```sh\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").replace(" && ", "\n").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def arguments_of(words):
    """Those of our own command, however it is launched; None for another program."""
    names = [word.removeprefix(".venv/bin/") for word in words]
    return words[names.index("attacktrain") + 1 :] if "attacktrain" in names else None


def script_of(words):
    return next((word for word in words if re.fullmatch(r"(benchmarks|scripts)/\w+\.py", word)), None)


PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if commands_of(page)]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@each_page
def test_a_pages_commands_name_flags_and_scripts_that_exist(page):
    for words in commands_of(page):
        if (arguments := arguments_of(words)) is not None:
            flags = [word for at, word in enumerate(arguments) if "--config" not in arguments[max(0, at - 1) : at + 1]]
            assert parse(flags).command == arguments[0]
        elif script := script_of(words):
            source = (ROOT / script).read_text(encoding="utf-8")
            assert all(f'"{word}"' in source for word in words if word.startswith("--"))
        else:
            assert Path(words[0]).name in ("python", "pip", "pytest", "cp")


@pytest.mark.slow
@each_page
def test_a_pages_commands_run(page, tmp_path, monkeypatch, request):
    """On a few rows, with tiny models in place of large ones. A benchmark takes hours, so it only starts."""
    monkeypatch.chdir(tmp_path)
    kind = {"guards": "sms", "tagging": "wnut", "multi-label": "goemotions"}.get(page.stem, "")
    with ChatServer() as server:
        for words in commands_of(page):
            if "--parallel" in words and not torch.cuda.is_available():
                assert main(manual_files.made_small(arguments_of(words), kind, server.address, request)) == 2
            elif (arguments := arguments_of(words)) is not None:
                monkeypatch.setattr("sys.stdin", manual_files.typed_lines())
                small = manual_files.made_small(arguments, kind, server.address, request)
                # A gate may fail on so small a model, and must still reach its verdict.
                assert main(small) in (
                    0,
                    int(bool({"--fail-under", "--max-changed", "--max-new-failures"} & {*small})),
                ), json.dumps(words)
            elif script := script_of(words):
                subprocess.run([sys.executable, ROOT / script, "--help"], check=True, capture_output=True)
            elif words[0] == "cp":
                shutil.copytree(*words[-2:])
