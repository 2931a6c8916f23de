"""Times a clean epoch, an attacked one, the edit table, and `transformers.Trainer`, side by side on the same rows.

    python benchmarks/training_speed.py mr/train.jsonl [MODEL:ROWS ...]

Run it on an idle machine. It uses a GPU if there is one, and every core if not.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import torch
import transformers

from attacktrain import Trainer, TrainingArgs
from attacktrain.attacks.fit import load_fit_scorer
from attacktrain.data import class_names, encode_classes, load_examples
from attacktrain.training.adversaries.base import Supervisor

CASES = ["google/bert_uncased_L-2_H-128_A-2:512", "sentence-transformers/all-MiniLM-L6-v2:512"]
Rows = list[tuple[str, int]]


def ours(model: str, rows: Rows, recipe: str, scratch: Path, **settings: object) -> Trainer:
    folder = tempfile.mkdtemp(dir=scratch)
    args = TrainingArgs(num_epochs=2, num_eval_adv_examples=0, output_dir=folder, silent=True, **settings)
    return Trainer(model, None, recipe, rows, rows[:2], args, max_length=128)


def table_seconds(model: str, rows: Rows, recipe: str, scratch: Path) -> float:
    load_fit_scorer.cache_clear()  # It remembers the rows that it has read.
    adversary, start = ours(model, rows, recipe, scratch).plan.adversary, time.perf_counter()
    adversary.begin_epoch(1, Supervisor())
    return time.perf_counter() - start


def epoch_seconds(model: str, rows: Rows, scratch: Path) -> tuple[float, float, str]:
    """The first epoch is clean and the second attacked. Each is timed from its loader to its evaluation."""
    trainer, spans = ours(model, rows, "textfooler", scratch), []
    make_loader = trainer.get_train_dataloader

    def loader(*arguments: object) -> object:
        spans.append([time.perf_counter()])
        return make_loader(*arguments)

    trainer.get_train_dataloader = loader
    trainer.evaluate = lambda: spans[-1].append(time.perf_counter()) or 0.0
    precision = trainer.train()["precision"]
    clean, attacked = (end - start for start, end in spans[-2:])
    return clean, attacked, precision


def transformers_seconds(model: str, rows: Rows, precision: str, scratch: Path) -> float:
    """With its defaults and dynamic padding. Tokenizing is left out of its time, and is in ours."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    data = [{**tokenizer(text, truncation=True), "label": label} for text, label in rows]
    sizes = {"num_train_epochs": 1, "per_device_train_batch_size": 32, **{p: p == precision for p in ("bf16", "fp16")}}
    args = transformers.TrainingArguments(
        str(scratch / "hf"), save_strategy="no", disable_tqdm=True, report_to=[], **sizes
    )
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    trainer = transformers.Trainer(network, args, train_dataset=data, processing_class=tokenizer)
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer.train().metrics["train_runtime"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("cases", nargs="*", default=CASES, metavar="MODEL:ROWS")
    args = parser.parse_args()
    examples = load_examples(args.data)
    every = list(encode_classes(examples, class_names(examples), len(class_names(examples))))
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} threads"
    cases = [case.rsplit(":", 1) for case in args.cases]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["ATTACKTRAIN_CACHE"] = name
        for model, count in cases:
            rows = every[: int(count)]
            # Models with the same tokenizer and length share their tables, so only the first case builds them.
            tables = {name: round(table_seconds(model, rows, name, scratch), 2) for name in ("textfooler", "faithful")}
            cached = table_seconds(model, rows, "textfooler", scratch)
            clean, attacked, precision = epoch_seconds(model, rows, scratch)
            theirs = transformers_seconds(model, rows, precision, scratch)
            print(f"{model}, {count} rows, {precision}, {device}: tables {tables} s, cached {cached:.3f} s")
            print(f"  clean {clean:.1f} s, attacked {attacked:.1f} s, transformers.Trainer {theirs:.1f} s", flush=True)


if __name__ == "__main__":
    main()
