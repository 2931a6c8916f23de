"""Trains and attacks the models behind docs/results.md, and writes that page.

Each cell is stored in benchmarks/results/ as it is finished, and skipped when the command is run again; one that was
cut short resumes. Copies of the command that run side by side share the cells. Give each one thread
(OMP_NUM_THREADS=1), since training is timed in CPU seconds.
"""

import argparse
import json
import platform
import shutil
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from results_cells import CELLS, LIGHT, QUERY_BUDGET, STORE, Cell
from results_page import write_page

from attacktrain import Attack, EvalArgs, Trainer, TrainingArgs, build_attack, evaluate
from attacktrain.attacks.constraints import SentenceSimilarity
from attacktrain.reporting.files import write_json
from attacktrain.tasks.classification import held
from attacktrain.text.lexicon import load_lexicon

_FIGURES = ("robust_accuracy", "interval", "unseen_accuracy", "success_rate", "mean_words_changed", "validity")
_OF_AN_ATTACK = ("name", "seen_in_training", "robust_accuracy", "stop_reasons", "made_by")


def machine() -> str:
    details = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc/cpuinfo").exists() else []
    cpu = next((line.partition(": ")[2] for line in details if line.startswith("model name")), platform.machine())
    return torch.cuda.get_device_name() if torch.cuda.is_available() else f"{cpu}, threads: {torch.get_num_threads()}"


def without_shipped_pairs(table: Path, folder: Path) -> Path:
    """A copy of a neighbour table that offers no swap which the models were trained against."""
    shipped, other = load_lexicon(), load_lexicon(table)
    lines = []
    for word in other.words():
        seen = shipped.neighbours(word, limit=1000)
        lines.append("\t".join([word, *(new for new in other.neighbours(word, limit=1000) if new not in seen)]) + "\n")
    (folder / "other-lexicon.tsv").write_text("".join(lines), encoding="utf-8")
    return folder / "other-lexicon.tsv"


def without_encoder() -> Attack:
    attack = build_attack("textfooler")
    kept = [constraint for constraint in attack.constraints if not isinstance(constraint, SentenceSimilarity)]
    return replace(attack, constraints=kept, name=LIGHT)


def train(cell: Cell, data: Path, run: Path) -> dict[str, Any]:
    args = TrainingArgs(**cell.training_args(), output_dir=str(run), resume=run.exists(), silent=True)
    attack = without_encoder() if cell.recipe == LIGHT else cell.recipe
    summary = Trainer(
        cell.model, None, attack, data, None, args, eval_attack=None if attack else without_encoder()
    ).train()
    clock = summary["seconds" if torch.cuda.is_available() else "cpu_seconds"]
    return {
        **{key: summary[key] for key in ("method", "train_search", "precision", "best_epoch", "warnings")},
        **{key: summary[key] for key in ("clean_accuracy", "clean_interval", "rows")},
        "validation": [[epoch["clean_accuracy"], epoch.get("robust_accuracy")] for epoch in summary["epochs"]],
        "seconds": clock["train"] + clock["attack"],
        "machine": machine(),
    }


def attack(name: str, data: Path, run: Path, other_lexicon: Path) -> dict[str, Any]:
    choice: dict[str, Any] = {
        "textfooler": {"attacks": ["textfooler"]},
        "other lexicon": {"attacks": ["textfooler"], "recipe_options": {"lexicon": other_lexicon}},
        "unlimited": {"attacks": ["textfooler"]},
        "suite": {"suite": "standard"},
    }[name]
    judged, kept = name in ("unlimited", "suite"), run.with_name(f"{run.name}-{name}")
    budget = None if judged else QUERY_BUDGET
    args = EvalArgs(query_budget=budget, validity=judged, output_dir=str(kept), resume=kept.exists(), silent=True)
    evaluation = evaluate(run, data, args, **choice)
    (model,) = evaluation.models
    return {
        **{key: model.figures.get(key) for key in (*_FIGURES, "warnings")},
        "attacks": [{key: stage[key] for key in _OF_AN_ATTACK} for stage in _without_paths(model.figures["attacks"])],
        "suite": evaluation.settings["suite"],
        "held": "".join(str(int(held(result))) for result in model.results),
    }


def _without_paths(stages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [stage | {"made_by": {k: v for k, v in stage["made_by"].items() if k != "model"}} for stage in stages]


def measure(cell: Cell, data: Path, work: Path, other_table: Path) -> None:
    path, folder = STORE / f"{cell.name}.json", work / cell.name
    stored = cell.stored()
    if stored is None and path.exists():  # It was made with other settings.
        shutil.rmtree(folder, ignore_errors=True)
        path.unlink()
    if stored and all(name in stored["attacked"] for name in cell.attacks):
        return
    print(cell.name, flush=True)
    folder.mkdir(exist_ok=True)
    run, other_lexicon = folder / "run", without_shipped_pairs(other_table, folder)
    if not stored or not run.exists():
        stored = {"settings": cell.settings(), "trained": train(cell, data / cell.data, run), "attacked": {}}
        write_json(path, stored)
    for name in cell.attacks:
        if name not in stored["attacked"]:
            stored["attacked"][name] = attack(name, data / cell.data, run, other_lexicon)
            write_json(path, stored)
            print(json.dumps({cell.name: {name: stored["attacked"][name]["robust_accuracy"]}}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with mr/ and agnews/, each with train and test files")
    parser.add_argument("other_lexicon", type=Path, help="a neighbour table that no model is trained against")
    parser.add_argument("--work", type=Path, default=Path("outputs/results"), help="where the models are kept")
    parser.add_argument("--only", nargs="*", default=["*"], metavar="PATTERN", help="measure these cells, in order")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    STORE.mkdir(exist_ok=True)
    for cell in (cell for pattern in args.only for cell in CELLS if fnmatch(cell.name, pattern)):
        with suppress(Timeout), FileLock(args.work / f"{cell.name}.lock", timeout=0):
            measure(cell, args.data, args.work, args.other_lexicon)
    write_page()


if __name__ == "__main__":
    main()
