"""Makes the table of a filter's recall under disguise: `python benchmarks/guards.py DATA OUT [--model NAME]`.

DATA is a folder with train and test splits of the SMS Spam Collection. Disguises by other authors come from AugLy
(`pip install "augly[text]"`), which attacktrain does not depend on. Each step is kept in OUT, and is not done again.
"""

import argparse
import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from attacktrain import EvalArgs, Trainer, TrainingArgs, evaluate, load_victim
from attacktrain.data import load_examples

TINY = "google/bert_uncased_L-2_H-128_A-2"
RECIPES = {"clean": None, "hardened": "disguise"}
SEED = 765
AUGLY = {
    "punctuation between letters": ("insert_punctuation_chars", {"granularity": "word"}),
    "mixed punctuation, digits too": ("insert_punctuation_chars", {"vary_chars": True}),
    "letters in pairs": ("insert_punctuation_chars", {"granularity": "word", "cadence": 2.0}),
    "letters in threes": ("insert_punctuation_chars", {"granularity": "word", "cadence": 3.0}),
    "spaces between pairs": ("insert_whitespace_chars", {"granularity": "word", "cadence": 2.0}),
    "whitespace between letters": ("insert_whitespace_chars", {"vary_chars": True}),
    "zero-width characters": ("insert_zero_width_chars", {"vary_chars": True}),
    "split words": ("split_words", {"aug_word_p": 1.0}),
    "merged words": ("merge_words", {"aug_word_p": 1.0}),
    "fonts": ("replace_fun_fonts", {"aug_p": 1.0, "granularity": "word", "vary_fonts": True}),
    "look-alikes": ("replace_similar_unicode_chars", {"aug_char_p": 0.6, "aug_word_p": 1.0}),
    "leetspeak": ("replace_similar_chars", {"aug_char_p": 0.6, "aug_word_p": 1.0}),
    "case": ("change_case", {"granularity": "char", "case": "random"}),
    "typos": ("simulate_typos", {"aug_word_p": 1.0, "aug_char_max": 1}),
}


def kept(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def by_augly(rows: dict[str, list[str]]) -> dict[str, dict[str, list[str]]]:
    from augly.text import functional

    def disguised(function: str, options: dict[str, Any], text: str, seed: int) -> str:
        random.seed(seed)
        np.random.seed(seed)
        made = getattr(functional, function)([text], **options)
        return made if isinstance(made, str) else made[0]

    return {
        kind: {side: [disguised(*how, text, i) for i, text in enumerate(texts)] for side, texts in rows.items()}
        for kind, how in AUGLY.items()
    }


def train(args: argparse.Namespace, folder: Path, recipe: str | None) -> dict[str, Any]:
    """With the defaults, but that the test rows wait for `evaluate`. A finished run in `folder` is taken as it is."""
    if (folder / "summary.json").exists():
        return json.loads((folder / "summary.json").read_text())
    quick = {"baseline": False, "num_eval_adv_examples": 0} if args.quick else {}
    settings = TrainingArgs(output_dir=str(folder), positive_class="spam", **quick)
    rows = load_examples(args.data, split="train").sample(args.training_rows, SEED)
    return Trainer(args.model, None, recipe, rows, training_args=settings).train()


def measure(args: argparse.Namespace, name: str) -> dict[str, Any]:
    folder = args.out / name

    def scored(rows: int, **attacks: Any) -> dict[str, Any]:
        return evaluate(str(folder), args.data, EvalArgs(num_examples=rows), **attacks).models[0].figures

    def foreign() -> dict[str, dict[str, float]]:
        victim, test = load_victim(folder), load_examples(args.data)
        point = victim.record.operating_point
        assert point is not None
        sides = {"spam": test.keep_labels(["spam"]), "ham": test.keep_labels(["ham"]).sample(args.harmless_rows, SEED)}
        texts = {side: [text for text, _ in rows] for side, rows in sides.items()}
        return {
            kind: {side: float(point.flags(victim.logits(own)).mean()) for side, own in made.items()}
            for kind, made in kept(args.out / "augly.json", lambda: by_augly(texts)).items()
        }

    steps: dict[str, Callable[[], Any]] = {
        "run": lambda: train(args, folder, RECIPES[name]),
        "plain": lambda: scored(-1, attacks=[]),
        "augly": foreign,
        "suite": lambda: scored(args.suite_rows, suite="guard"),
        "charmer": lambda: scored(args.charmer_rows, attacks=["charmer"]),
    }
    wanted = {step: make for step, make in steps.items() if step in args.steps}
    return {step: kept(args.out / f"{name}-{step}.json", make) for step, make in wanted.items()}


def column(found: dict[str, Any]) -> dict[str, str]:
    """Recall in percent, and in brackets the harmless texts flagged."""

    def cell(recall: float, flags: float | None = None) -> str:
        return f"{100 * recall:.0f}" + ("" if flags is None else f" ({100 * flags:.1f})")

    cells = {}
    if plain := found.get("plain"):
        cells[f"As written, {plain['harmful_rows']} rows"] = cell(plain["clean_recall"], plain["false_positive_rate"])
        cells["A random mix of disguises"] = cell(plain["disguised_recall"], plain["disguised_false_positive_rate"])
    cells |= {f"AugLy: {kind}": cell(own["spam"], own["ham"]) for kind, own in found.get("augly", {}).items()}
    if suite := found.get("suite"):
        for kind in suite["kinds"]:
            searched = cell(kind["robust_recall"], kind["disguised_false_positive_rate"])
            cells[f"`{kind['name']}`: at random; searched"] = f"{cell(kind['disguised_recall'])}; {searched}"
        cells[f"Worst case of the suite, {suite['harmful_rows']} rows"] = cell(suite["robust_recall"])
        cells["Past the length limit"] = cell(suite["overflow"]["recall"])
    if charmer := found.get("charmer"):
        cells[f"`charmer`, 5 edits, {charmer['harmful_rows']} rows"] = cell(charmer["robust_recall"])
    seconds = found["run"]["cpu_seconds"]
    cells["CPU seconds to train"] = f"{seconds['train'] + seconds['attack']:.0f}"
    return cells | {f"CPU seconds in `{name}`": f"{seconds.get(name, 0):.0f}" for name in ("baseline", "eval")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data")
    add("out", type=Path)
    add("--model", default=TINY)
    add("--training-rows", type=int, default=-1)
    add("--quick", action="store_true", help="train no baseline, and attack no validation row")
    add("--runs", nargs="+", default=list(RECIPES), choices=list(RECIPES))
    add("--suite-rows", type=int, default=500)
    add("--charmer-rows", type=int, default=500)
    add("--harmless-rows", type=int, default=300, help="that AugLy disguises")
    add("--steps", nargs="+", default=["run", "plain", "augly", "suite", "charmer"])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    columns = [column(measure(args, name)) for name in args.runs]
    lines = [["Test texts", *args.runs], ["---"] * (1 + len(columns))]
    lines += [[row, *(own.get(row, "-") for own in columns)] for row in columns[-1]]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))


if __name__ == "__main__":
    main()
