"""Trains a plain model on half of MR, hardens it on the other half's texts with no labels, and prints what changed.

python benchmarks/production.py DATA [--model minilm] [--rows 2000] [--work outputs/production]
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from everyday import MODELS, read

from attacktrain import AttackArgs, Attacker, Trainer, TrainingArgs, load_victim
from attacktrain.tasks.classification import is_robust


def trained(folder: Path, model: str, recipe: str | None, rows: list) -> dict:
    if not (folder / "summary.json").exists():
        Trainer(model, None, recipe, rows, training_args=TrainingArgs(output_dir=folder, silent=True)).train()
    return json.loads((folder / "summary.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", choices=MODELS, default="tiny")
    parser.add_argument("--rows", type=int, default=4831, help="of each half")
    parser.add_argument("--attacked", type=int, default=500, help="rows")
    parser.add_argument("--work", type=Path, default=Path("outputs/production"))
    args = parser.parse_args()
    rows = list(map(json.loads, (args.data / "mr/train.jsonl").read_text(encoding="utf-8").splitlines()))
    live, hardened = (args.work / f"{args.model}-{name}" for name in ("live", "hardened"))
    runs = [trained(live, MODELS[args.model], None, rows[: args.rows])]
    runs.append(trained(hardened, str(live), "everyday", [{"text": row["text"]} for row in rows[-args.rows :]]))
    test, victims = [(row["text"], row["label"]) for row in read(args.data, "mr")], map(load_victim, (live, hardened))
    answers, table = [], {"clean": [], "faithful": [], "typos": []}
    for victim in victims:
        answers.append(victim.scores([text for text, _ in test]).argmax(1))
        table["clean"].append(fmean(answers[-1] == [label for _, label in test]))
        for recipe in ("faithful", "typos"):
            attacker = Attacker(recipe, test[: args.attacked], AttackArgs(num_examples=-1, silent=True), model=victim)
            table[recipe].append(fmean(map(is_robust, attacker.attack_dataset())))
    for name, (before, after) in table.items():
        print(f"{name}: {before:.1%} -> {after:.1%}")
    print(f"changed: {fmean(answers[0] != answers[1]):.1%} of {len(test)}; share {runs[1]['trade_off']['share']}")
    print("clearly worse:", [kind["kind"] for kind in runs[1]["kinds_of_edit"] if kind["verdict"] == "worse"])
    print("CPU seconds:", *(run["cpu_seconds"] for run in runs))


if __name__ == "__main__":
    main()
