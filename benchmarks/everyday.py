"""Trains with no flag but the model and the data, and prints the first tables of docs/results.md.

    python benchmarks/everyday.py DATA [--sets sst2] [--model minilm] [--seeds 786 1 2] [--work outputs/everyday]

DATA holds the sets that the page names. Of each outside set it reports the odd rows. Settings were chosen on
the even ones and on sst2-dev, which `--tuning` scores. Finished runs and figures are kept in the work folder.
"""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from attacktrain import AttackArgs, Attacker, EvalArgs, evaluate, load_victim
from attacktrain.evaluation.suites import build_suite
from attacktrain.tasks import get_task
from attacktrain.tasks.classification import is_robust

MODELS = {"tiny": "google/bert_uncased_L-2_H-128_A-2", "minilm": "sentence-transformers/all-MiniLM-L6-v2"}
OUTSIDE = ("checklist", "sst2-styles", "cr", "tweets", "dynasent-r2")
# None of them is among the asides that `everyday` trains on.
NEUTRAL = (
    "the train leaves from platform four .",
    "my cousin keeps the spare keys in a drawer .",
    "there are seven chairs in the hall .",
    "the river runs north of the village .",
)
SETS = ("sst2", "agnews", "wnut17")
Rows = list[dict[str, Any]]
Figures = dict[str, tuple[float, int]]
"""Each is a share, and the rows that it rests on."""


def read(data: Path, name: str) -> Rows:
    return list(map(json.loads, (data / name / "test.jsonl").read_text(encoding="utf-8").splitlines()))


def figures(folder: Path, data: Path, tuning: bool, attacked: int, most: int) -> Figures:
    whole, alone = load_victim(folder), load_victim(folder, repair_spelling=False)
    clean, found = read(data, "sst2-dev" if tuning else "sst2"), {}

    def half(name: str) -> Rows:
        return read(data, name)[0 if tuning else 1 :: 2][:most]

    def classes(victim: Any, rows: Rows, text: Callable[[dict[str, Any]], str] = lambda row: row["text"]) -> np.ndarray:
        return victim.scores(list(map(text, rows))).argmax(1)

    def under(recipe: Any, victim: Any) -> tuple[float, int]:
        rows = [(row["text"], row["label"]) for row in clean[:attacked]]
        results = Attacker(recipe, rows, AttackArgs(num_examples=-1, silent=True), model=victim).attack_dataset()
        return fmean(map(is_robust, results)), len(rows)

    def changed(victim: Any, rows: Rows) -> tuple[float, int]:
        return fmean(classes(victim, rows) != classes(victim, rows, lambda row: row["original"])), len(rows)

    found["clean"] = fmean(classes(whole, clean) == [row["label"] for row in clean]), len(clean)
    found |= {f"under {recipe}": under(recipe, whole) for recipe in ("faithful", "typos", "deepwordbug")}
    looser = build_suite("standard-2", None, None, masked_lm=MODELS["tiny"]).attacks[0]
    found["under faithful as standard-2 has it"] = under(looser, whole)
    repairs = whole.record.spelling is not None
    found["under typos, the weights alone"] = under("typos", alone) if repairs else found["under typos"]
    found["under miscorrection"] = under("miscorrection", whole)
    found["changed by misspellings"] = changed(whole, half("sst2-misspelt"))
    found["changed by misspellings, the weights alone"] = changed(alone, half("sst2-misspelt"))
    pairs = [{"text": f"{r['text']} {NEUTRAL[at % 4]}", "original": r["text"]} for at, r in enumerate(clean[:most])]
    found["changed by a neutral sentence"] = changed(whole, pairs)
    for name in OUTSIDE:
        rows = [row for row in half(name) if not row.get("neutral_allowed")]
        given, labels = classes(whole, rows), np.array([row["label"] for row in rows])
        found[name] = fmean(fmean(given[labels == label] == label) for label in (0, 1)), len(rows)
    found["the mean of those five"] = fmean(found[name][0] for name in OUTSIDE), sum(found[n][1] for n in OUTSIDE)
    found["failures on checklist-invariance"] = changed(whole, half("checklist-invariance"))
    return found


def under_typos(folder: Path, test: Path, attacked: int) -> Figures:
    """The task's own metric."""
    found = {}
    for name, attacks, rows in (("clean", [], -1), ("under typos", ["typos"], attacked)):
        settings = EvalArgs(num_examples=rows, silent=True, validity=False)
        (model,) = evaluate(folder, test, settings, attacks=attacks).models
        metric = get_task(model.figures["task"]).metric
        found[name] = model.figures[f"{'robust' if attacks else 'clean'}_{metric}"], len(model.results)
    return found


def measured(args: argparse.Namespace, name: str, seed: str) -> list[Figures]:
    """The baseline's figures, and the hardened model's."""
    run, (train,), (test,) = (
        args.work / f"{name}-{args.model}-{seed}",
        *((args.data / name).glob(f"{split}.*") for split in ("train", "test")),
    )
    if not (run / "summary.json").exists():
        flags = [
            "--model",
            MODELS[args.model],
            "--dataset",
            str(train),
            "--random-seed",
            seed,
            *shlex.split(args.flags),
        ]
        command = [sys.executable, "-m", "attacktrain", "train", *flags, "--output-dir", str(run), "--resume"]
        subprocess.run([*command, "--silent"], check=True)
    found = []
    for side in ("baseline_model", "best_model"):
        if not (path := run / f"figures-{side}-{args.tuning}-{args.attacked}-{args.most}.json").exists():
            if name == "sst2":
                path.write_text(json.dumps(figures(run / side, args.data, args.tuning, args.attacked, args.most)))
            else:
                path.write_text(json.dumps(under_typos(run / side, test, args.attacked)))
        found.append(json.loads(path.read_text()))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--model", choices=MODELS, default="tiny")
    parser.add_argument("--seeds", nargs="+", default=["786", "1", "2"])
    parser.add_argument("--attacked", type=int, default=300, help="rows")
    parser.add_argument("--most", type=int, default=10_000, help="rows of each outside set")
    parser.add_argument("--flags", default="", help="for train")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--work", type=Path, default=Path("outputs/everyday"))
    args = parser.parse_args()
    print("| Set | In % | Rows | Baseline | Hardened | Each seed's change |\n|---|---|---|---|---|---|")
    for name in args.sets:
        sides = list(zip(*(measured(args, name, seed) for seed in args.seeds)))
        for row, (_, count) in sides[1][0].items():
            before, after = ([100 * seed[row][0] for seed in side] for side in sides)
            changes = ", ".join(f"{new - old:+.1f}" for old, new in zip(before, after))
            print(f"| {name} | {row} | {count:,} | {fmean(before):.1f} | {fmean(after):.1f} | {changes} |", flush=True)


if __name__ == "__main__":
    main()
