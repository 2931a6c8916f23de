"""Trains against one recipe of word swaps, attacks with it, and prints the "Word swaps" table of docs/results.md.

A run that was cut short resumes when the command is run again.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attacktrain import EvalArgs, Trainer, TrainingArgs, build_attack, evaluate, load_victim
from attacktrain.attacks.searches.exhaustive import with_second_search
from attacktrain.data import load_examples

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class Case(NamedTuple):
    recipe: str
    data: str
    model: str
    training_rows: int
    validation_rows: int
    attacked_rows: int
    seeds: tuple[int, ...]
    options: Mapping[str, Any] = {}
    """Fields of `TrainingArgs`."""


EVERY_SWAP = {"doubtful_share": 1.0, "max_clean_drop": 100.0, "num_eval_adv_examples": 50}
CASES = {
    "faithful-mr": Case("faithful", "mr", TINY_BERT, 8662, 1000, 500, (786, 1, 2)),
    "faithful-mr-minilm": Case("faithful", "mr", MINILM, 1500, 500, 200, (786,), {"num_epochs": 3}),
    "faithful-agnews": Case("faithful", "agnews", TINY_BERT, 5500, 500, 200, (786, 1, 2)),
    "textfooler": Case("textfooler", "mr", TINY_BERT, 8662, 1000, 200, (786,)),
    "textfooler-every-swap": Case("textfooler", "mr", TINY_BERT, 8662, 1000, 200, (1,), EVERY_SWAP),
}


def measure(case: Case, seed: int, data: Path, run: Path) -> list[float]:
    """The clean accuracy of the baseline and of the chosen model, then the attacked accuracy of each."""
    rows, test = (list(load_examples(data / case.data, split=split)) for split in ("train", "test"))
    validation, train = rows[: case.validation_rows], rows[case.validation_rows :][: case.training_rows]
    options = {"random_seed": seed, "num_eval_adv_examples": 0, **case.options}
    training = TrainingArgs(output_dir=str(run), resume=True, silent=True, save_last=False, **options)
    Trainer(case.model, None, case.recipe, train, validation, training).train()

    victims = [load_victim(run / folder) for folder in ("baseline_model", "best_model")]
    attacks = (
        ["faithful", "exhaustive"] if case.recipe == "faithful" else [with_second_search(build_attack(case.recipe))]
    )
    args = EvalArgs(num_examples=-1, query_budget=200, validity=False, silent=True)
    clean = evaluate(victims, test, args, attacks=[]).models
    attacked = evaluate(victims, test[: case.attacked_rows], args, attacks=attacks).models
    return [model.figures["clean_accuracy"] for model in clean] + [
        model.figures["robust_accuracy"] for model in attacked
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with mr/ and agnews/, each with train and test files")
    parser.add_argument("--work", type=Path, default=Path("outputs/word-swaps"), help="where the models are kept")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    print("| Case | Clean | Attacked |\n|---|---|---|")
    for name in args.cases:
        runs = [measure(CASES[name], seed, args.data, args.work / f"{name}-{seed}") for seed in CASES[name].seeds]
        print("| {} | {:.1f} → {:.1f} | {:.1f} → {:.1f} |".format(name, *100 * np.mean(runs, axis=0)), flush=True)


if __name__ == "__main__":
    main()
