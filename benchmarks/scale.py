"""CPU time and peak memory as the rows and the texts grow: python benchmarks/scale.py [CASE ...].

Each size runs in its own fork of a process that has done a small run, so imports and the lexicon are not in the times.
"""

import csv
import os
import random
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

from tiny_models import demo_rows, tiny_bert, tiny_cnn

from attacktrain import AttackArgs, Attacker, Trainer, TrainingArgs


def write_rows(path: Path, rows: int, words: int) -> None:
    """Words drawn from the demo set's texts of the row's label, so that no two rows are alike."""
    rng, demo = random.Random(0), demo_rows()
    pools = [[word for text, own in demo if own == label for word in text.split()] for label in (0, 1)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        writer.writerows([" ".join(rng.choices(pools[row % 2], k=words)), row % 2] for row in range(rows))


def train(data: Path, model: dict[str, Any], attack: str | None = "synonyms", **settings: Any) -> str:
    folder = str(data.with_name("run"))
    args = TrainingArgs(
        num_epochs=1, num_clean_epochs=0, num_eval_adv_examples=0, output_dir=folder, silent=True, **settings
    )
    held_out = demo_rows("validation")[:8]
    os.environ["ATTACKTRAIN_CACHE"] = str(data.with_name("cache"))
    summary = Trainer(attack=attack, train_dataset=data, eval_dataset=held_out, training_args=args, **model).train()
    return f"{summary['steps']:,} steps, {summary['attacked_training_rows']:,} rows attacked"


def attack(data: Path, model: dict[str, Any], **settings: Any) -> str:
    args = AttackArgs(output=str(data.with_name("results.jsonl")), silent=True, **settings)
    attacker = Attacker("synonyms", data, args, **model)
    queries = sum(result.queries for result in attacker.stream())
    return f"{queries:,} queries, {attacker.summary()['profile']['tokens']:,} tokens"


# Each case: what it runs on a file, and its sizes as (rows, words).
CASES: dict[str, tuple[Callable[[Path], str], list[tuple[int, int]]]] = {
    "train-rows": (
        lambda data: train(data, tiny_bert(), num_train_adv_examples=0.2, per_device_train_batch_size=128),
        [(10_000, 12), (100_000, 12)],
    ),
    "attack-rows": (lambda data: attack(data, tiny_bert(), query_budget=4), [(10_000, 12), (100_000, 12)]),
    "clean-rows": (lambda data: train(data, tiny_cnn(), None, per_device_train_batch_size=512), [(1_000_000, 12)]),
    "train-words": (lambda data: train(data, tiny_cnn(), per_device_train_batch_size=8), [(32, 200), (32, 2000)]),
    "attack-words": (lambda data: attack(data, tiny_cnn(), query_budget=300), [(4, 200), (4, 2000)]),
}


def measure(name: str, rows: int, words: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data, note = Path(scratch, "rows.csv"), Path(scratch, "work.txt")
        write_rows(data, rows, words)
        if not (child := os.fork()):
            try:
                note.write_text(CASES[name][0](data))
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        usage = os.wait4(child, 0)[2]
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        seconds = usage.ru_utime + usage.ru_stime
        print(f"| {name} | {rows:,} | {words:,} | {note.read_text()} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_rows(Path(scratch, "rows.csv"), 32, 12)
        train(Path(scratch, "rows.csv"), tiny_bert())
    print("| case | rows | words | work | CPU s | peak MiB |\n|---|---|---|---|---|---|", flush=True)
    for name in sys.argv[1:] or CASES:
        for rows, words in CASES[name][1]:
            measure(name, rows, words)


if __name__ == "__main__":
    main()
