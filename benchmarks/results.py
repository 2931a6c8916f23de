"""Trains and attacks the models behind docs/results.md, and prints that page's table.

Each cell is stored in benchmarks/results/ as it is finished, and skipped when the command is run again; one that was
cut short resumes. Copies of the command that run side by side share the cells.
"""

import argparse
import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from results_cells import CELLS, DATA, MODELS, QUERY_BUDGET, STORE, Cell

from attacktrain import Attack, EvalArgs, Trainer, TrainingArgs, build_attack, evaluate, load_victim
from attacktrain.attacks.searches.exhaustive import with_second_search
from attacktrain.data import load_examples
from attacktrain.measures.statistics import interval
from attacktrain.reporting.files import write_json
from attacktrain.tasks.classification import is_robust
from attacktrain.text.lexicon import Lexicon, load_lexicon

SIDES = {"baseline": "baseline_model", "chosen": "best_model"}


def unseen_swaps(table: Path) -> Attack:
    """`exhaustive` under the same score, over another table less every pair that training could have offered."""
    shipped, other, attack = load_lexicon(), load_lexicon(table), build_attack("exhaustive")

    def is_new(word: str, new: str) -> bool:
        forward, back = shipped.neighbours(word), shipped.neighbours(new)
        return new not in forward and word not in back and set(forward).isdisjoint(back)

    rows = {word: [new for new in other.neighbours(word) if is_new(word, new)] for word in other.words()}
    swap = replace(attack.transformation, lexicon=Lexicon.from_mapping(rows, "other"), proposes=False)
    return replace(attack, transformation=swap)


def attacks_of(name: str, other_lexicon: Path) -> list[Any]:
    if name == "unseen swaps":
        return [unseen_swaps(other_lexicon)]
    cascades = {"faithful": ["faithful", "exhaustive"], "standard-2": ["faithful", "typos", "exhaustive"]}
    return cascades.get(name) or [with_second_search(build_attack(name))]


def attacked(model: Path, rows: Any, name: str, other_lexicon: Path, work: Path) -> dict[str, Any]:
    """Runs that share a seed share their baseline, so its figures are kept by its weights."""
    key = hashlib.sha256((model / "model.safetensors").read_bytes() + f"{name}{len(rows)}".encode()).hexdigest()[:16]
    if not (path := work / f"{key}.json").exists():
        args = EvalArgs(num_examples=-1, query_budget=QUERY_BUDGET, validity=False, silent=True)
        # The model's record is left behind, or attacks that it never saw would be run twice.
        victim = load_victim(model)
        (found,) = evaluate(
            victim, rows, args, attacks=[] if name == "clean" else attacks_of(name, other_lexicon)
        ).models
        figures = {"right": "".join(str(int(is_robust(result))) for result in found.results)}
        write_json(path, figures | {"proved": found.figures.get("proved_accuracy")})
    return json.loads(path.read_text(encoding="utf-8"))


def measure(cell: Cell, data: Path, work: Path, other_lexicon: Path) -> dict[str, Any]:
    rows, test = (load_examples(data / DATA[cell.data], split=split) for split in ("train", "test"))
    validation, train = rows[: cell.validation_rows], rows[cell.validation_rows :][: cell.training_rows]
    run, options = work / cell.name, {"random_seed": cell.seed, "num_eval_adv_examples": 0, **cell.options}
    args = TrainingArgs(output_dir=str(run), resume=True, silent=True, save_last=False, **options)
    summary = Trainer(MODELS[cell.model], None, cell.recipe, list(train), list(validation), args).train()
    found = {
        name: {
            side: attacked(
                run / folder, test if name == "clean" else test[: cell.attacked_rows], name, other_lexicon, work
            )
            for side, folder in SIDES.items()
        }
        for name in ("clean", *cell.attacks)
    }
    trained = {key: summary[key] for key in ("trade_off", "best_epoch", "precision", "cpu_seconds", "trained_against")}
    return {"settings": cell.settings(), "trained": trained, "attacked": found}


def table() -> str:
    def share(side: dict[str, Any]) -> float:
        return 100 * side["right"].count("1") / len(side["right"])

    def shown(side: dict[str, Any]) -> str:
        low, high = interval(side["right"].count("1"), len(side["right"]))
        return f"{share(side):.1f} ({100 * low:.0f}–{100 * high:.0f})"

    header = (
        "Data, model, rows | Trained on | Hardened share | Attack, rows | Baseline | Chosen | Gain | Won back | Proved"
    )
    lines = [f"| {header} |", "|---" * 9 + "|"]
    for cell in (cell for cell in CELLS if cell.stored()):
        stored = cell.stored() or {}
        run = [f"{cell.data}, {cell.model}, {cell.training_rows:,}", f"`{cell.recipe}`, seed {cell.seed}"]
        run[1] += "".join(f", {name} {value:g}" for name, value in cell.options.items() if "eval" not in name)
        run.append(f"{stored['trained']['trade_off']['share']:.2f}")
        clean = stored["attacked"]["clean"]["baseline"]
        for name, sides in stored["attacked"].items():
            before, after = sides["baseline"], sides["chosen"]
            lost = share({"right": clean["right"][: len(before["right"])]}) - share(before)
            won = f"{(share(after) - share(before)) / lost:.0%}" if lost else ""
            proved = "" if after["proved"] is None else f"{100 * before['proved']:.0f} → {100 * after['proved']:.0f}"
            gain = f"{share(after) - share(before):+.1f}"
            lines.append(
                "| "
                + " | ".join(
                    [*run, f"{name}, {len(before['right']):,}", shown(before), shown(after), gain, won, proved]
                )
                + " |"
            )
            run = [""] * 3
    return "\n".join(lines)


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
            if not cell.stored():
                write_json(STORE / f"{cell.name}.json", measure(cell, args.data, args.work, args.other_lexicon))
    print(table())


if __name__ == "__main__":
    main()
