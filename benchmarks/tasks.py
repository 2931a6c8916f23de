"""What hardening gains for a multi-label model and a prompted model, beside the run's own clean baseline.

    python benchmarks/tasks.py CASE --data FOLDER --output FOLDER [--train-rows N] [--test-rows N] [--set NAME=VALUE]

FOLDER holds `goemotions` and `mr`, each with a train and a test file. A stopped run goes on where it was.
"""

import argparse
import ast
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from attacktrain import EvalArgs, Trainer, TrainingArgs, evaluate
from attacktrain.data import load_splits
from attacktrain.data.copies import split_apart
from attacktrain.tasks import get_task

CASES = {
    "multi-label": ("goemotions", "google/bert_uncased_L-2_H-128_A-2", "deepwordbug", {}),
    "prompted": (
        "mr",
        "google/flan-t5-small",
        "faithful",
        {"prompt": "{text}\nIs this review positive or negative?", "label_words": "negative,positive"},
    ),
}
RESAMPLES = 300


def points(found, rows, attacked):
    """The task's metric on these rows of one model's results."""
    task, results = get_task(found.figures["task"]), [found.results[row] for row in rows]
    if not attacked:
        results = [replace(r, perturbed=r.original, perturbed_output=r.original_output) for r in results]
    return 100 * task.attacked_metrics(None, results)[task.metric]


def comparison(baseline, hardened, attacked):
    """Both figures, and their difference with its 95% interval by a paired bootstrap."""
    count = len(baseline.results)
    samples = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    gains = [points(hardened, rows, attacked) - points(baseline, rows, attacked) for rows in samples]
    before, after = (points(found, range(count), attacked) for found in (baseline, hardened))
    low, high = np.percentile(gains, [2.5, 97.5])
    return f"{count} | {before:.1f} | {after:.1f} | {after - before:+.1f} ({low:+.1f} to {high:+.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--train-rows", type=int, default=-1)
    parser.add_argument("--validation-rows", type=int, default=500)
    parser.add_argument("--test-rows", type=int, default=-1, help="those attacked")
    parser.add_argument("--clean-rows", type=int, default=-1, help="the test rows of the clean figure")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a field of TrainingArgs")
    args = parser.parse_args()
    data, model, recipe, options = CASES[args.case]
    settings = {name: ast.literal_eval(value) for name, value in (entry.split("=") for entry in args.set)}
    splits, run = load_splits(args.data / data), args.output / "run"
    train, validation = split_apart(splits.train, args.validation_rows, 0, False)
    train = train.sample(args.train_rows)
    training_args = TrainingArgs(output_dir=str(run), resume=run.exists(), **settings)
    summary = Trainer(model, None, recipe, train, validation, training_args, **options).train()
    models = [run / "baseline_model", run / "best_model"]
    about = {"train": len(train), "validation": len(validation), "share": summary["trade_off"]["share"], **settings}
    lines = [json.dumps(about | {key: summary[key] for key in ("best_epoch", "cpu_seconds", "no_edit_table")})]
    for name, attacks, rows in (("clean", [], args.clean_rows), (recipe, [recipe], args.test_rows)):
        folder = args.output / f"{name}-{rows}"
        eval_args = EvalArgs(num_examples=rows, validity=False, output_dir=str(folder), resume=folder.exists())
        found = evaluate(models, splits.test, eval_args, attacks=attacks).models
        lines.append(f"| {args.case} | {name} | {comparison(*found, bool(attacks))} |")
    print(*lines, f"{time.process_time():.0f} s of CPU", sep="\n")


if __name__ == "__main__":
    main()
