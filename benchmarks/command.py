"""Times the whole `train` command beside a plain fine-tune, each as a process of its own. Run it on idle cores.

    python benchmarks/command.py mr/train.jsonl [--rows 2000] [--epochs 3] [--cases plain cold warm default]

`plain` is transformers.Trainer with dynamic padding, on the same rows. `cold` starts with an empty cache,
`warm` is the same command with another seed after it, and `default` has no flag but the recipe, and an empty cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CASES = ("plain", "cold", "warm", "default")


def fine_tune(rows: str, model: str, epochs: str) -> None:
    """As a user of transformers would: score the held-out tenth after each epoch, and save once."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    with open(rows, encoding="utf-8") as file:
        data = [{**tokenizer(row["text"], truncation=True), "label": row["label"]} for row in map(json.loads, file)]
    sizes = {"num_train_epochs": int(epochs), "per_device_train_batch_size": 32, "per_device_eval_batch_size": 64}
    args = transformers.TrainingArguments("plain", eval_strategy="epoch", save_strategy="no", report_to=[], **sizes)
    network, held_out = transformers.AutoModelForSequenceClassification.from_pretrained(model), len(data) // 10
    splits = {"train_dataset": data[held_out:], "eval_dataset": data[:held_out]}
    trainer = transformers.Trainer(network, args, processing_class=tokenizer, **splits)
    trainer.train()
    trainer.save_model()


def measure(command: list[str], folder: Path, cache: str) -> tuple[float, float, float]:
    """Seconds, processor seconds, and peak memory in MB."""
    with (folder / "log").open("w+") as log:
        start = time.perf_counter()
        settings = os.environ | {"ATTACKTRAIN_CACHE": str(folder / cache)}
        process = subprocess.Popen([sys.executable, *command], cwd=folder, env=settings, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit((folder / "log").read_text())
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--epochs", default="3")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--recipe", default="textfooler")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    args, found = parser.parse_args(), {}
    bare = ["-m", "attacktrain", "train", "--recipe", args.recipe]
    ours = [*bare, "--dataset", "rows.jsonl", "--model", args.model, "--epochs", args.epochs]
    commands = {"cold": ours, "warm": [*ours, "--random-seed", "1"], "default": bare}
    commands["plain"] = [str(Path(__file__).resolve()), "fine-tune", "rows.jsonl", args.model, args.epochs]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = Path(args.data).read_text(encoding="utf-8").splitlines(keepends=True)
        (folder / "rows.jsonl").write_text("".join(lines[: args.rows]), encoding="utf-8")
        for case in args.cases:
            seconds, cpu, memory = found[case] = measure(
                commands[case], folder, "other" if case == "default" else "cache"
            )
            print(f"{case}: {seconds:.0f} s, {cpu:.0f} s of processor time, {memory:.0f} MB", flush=True)
            if case in ("cold", "warm") and "plain" in found:
                print(f"  over plain: time {seconds / found['plain'][0]:.2f}, memory {memory / found['plain'][2]:.2f}")
            if case != "plain":
                summary = json.loads(max(folder.glob("outputs/*/summary.json")).read_text(encoding="utf-8"))
                figures = {
                    key: (summary["trade_off"]["baseline"][key], summary[key])
                    for key in ("clean_accuracy", "robust_accuracy")
                }
                print(f"  {summary['seconds']}; in attacks {summary['profile']['seconds']}\n  {figures}", flush=True)


if __name__ == "__main__":
    fine_tune(*sys.argv[2:]) if sys.argv[1:2] == ["fine-tune"] else main()
