"""The signatures, flags and JSON keys that the manual shows exist. test_api.py has the names."""

import inspect
import json
import re
from pathlib import Path

import attacktrain
from attacktrain.cli import build_parser, main

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}
KEYS = {
    "train": "steps adversarial_examples clean_accuracy robust_accuracy seconds trained_against trade_off warnings",
    "attack": "succeeded failed skipped errored queries seconds",
    "result": "index status stop_reason original perturbed label original_output perturbed_output "
    "words_changed queries",
    "eval": "clean_accuracy robust_accuracy interval attacks classes warnings",
    "filter": "threshold clean_recall robust_recall false_positive_rate disguised_false_positive_rate "
    "clean_recall_interval false_positive_rate_interval",
    "predict": "rows rows_without_text rows_cut dropped columns output",
    "peek-dataset": "rows dropped text_columns label_column label_counts examples",
}


def test_a_signature_on_the_api_page_is_the_real_one():
    shown = [found for found in re.findall(r"`(\w+)\(([^`]*)\)`", PAGES["api"]) if found[0] in attacktrain.__all__]
    assert len(shown) > 12
    for name, arguments in shown:
        real = inspect.signature(getattr(attacktrain, name)).parameters
        positional, _, keywords = (
            re.findall(r"\w+", part) for part in re.sub(r"\*\*\w+", "", arguments).partition("*")
        )
        assert list(real)[: len(positional)] == positional, name
        assert set(keywords) <= set(real) or any(p.kind is p.VAR_KEYWORD for p in real.values()), name


def test_a_flag_that_the_manual_shows_exists():
    commands = next(action for action in build_parser()._actions if action.dest == "command").choices
    known = {flag for parser in commands.values() for action in parser._actions for flag in action.option_strings}
    scripts = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("[bs]*/*.py"))
    pages = (text for name, text in PAGES.items() if name != "textattack")  # It also names flags that are gone.
    shown = {flag for text in pages for flag in re.findall(r"`(--[a-z][a-z-]*)", text)} - {"--node-rank"}  # torchrun's
    assert len(shown) > 80 and {flag for flag in shown - known if f'"{flag}"' not in scripts} == set()


def test_the_json_has_its_keys(tmp_path, monkeypatch, capsys):
    def printed(*words):
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    rows = ("-n=12", "--recipe=synonyms", "--device=cpu", "--silent")
    found = {
        "train": printed("train", "--model=cnn", "--epochs=2", "--num-eval-adv-examples=4", "--output-dir=run", *rows),
        "attack": printed("attack", "--model=run", "--output=results.jsonl", *rows),
        "result": json.loads(Path("results.jsonl").read_text().splitlines()[0]),
        "eval": printed("eval", "--model=run", "--no-validity", *rows)["models"][0],
        "filter": printed("eval", "--model=run", "--no-validity", "--positive-class=1", *rows)["models"][0],
        "predict": printed("predict", "--model=run", "--output=answers.csv"),
        "peek-dataset": printed("peek-dataset"),
    }
    assert [(name, key) for name, keys in KEYS.items() for key in keys.split() if key not in found[name]] == []
