"""Runs the GPU tests, then times training, the edit table and an attack. It downloads nothing.

    python benchmarks/gpu.py [--only minilm] [--no-tests] [--compile on]

The models have random weights in the shapes of BERT-base and MiniLM, and the rows are made of the demo set's words.
Without a GPU it runs at a small size.
"""

import argparse
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from string import ascii_lowercase

import torch
import transformers

from attacktrain import AttackArgs, Attacker, Trainer, TrainingArgs, load_victim
from attacktrain.attacks.fit import MASKED_LM
from attacktrain.data import load_examples
from attacktrain.models.helpers.sentences import DEFAULT_ENCODER
from attacktrain.models.precision import autocast
from attacktrain.text.lexicon import load_lexicon

Rows = list[tuple[str, int]]
SHAPES = {"bert-base": {}, "minilm": {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}}
VOCABULARY_SIZE = 30_522
BATCH_SIZE = 32
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# For the words in a row: the rows that are trained on, and those that are attacked.
SIZES = {20: (2048, 2048), 150: (1024, 128)} if DEVICE.type == "cuda" else {20: (32, 2)}


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def demo_words() -> list[str]:
    return re.findall("[a-z]+", " ".join(text for text, _ in load_examples("demo", split="train")).lower())


def make_rows(count: int, words: int) -> Rows:
    """Their lengths spread about `words` as those of reviews do."""
    rng, known = random.Random(words), demo_words()
    lengths = (min(400, max(3, round(rng.lognormvariate(math.log(words), 0.45)))) for _ in range(count))
    return [(" ".join(rng.choices(known, k=length)) + " .", at % 2) for at, length in enumerate(lengths)]


def save_models() -> None:
    """Into the working folder, where a folder with a helper model's name is taken in place of the hub's model."""
    common = dict.fromkeys(demo_words())
    near = (new for word in common for new in load_lexicon().neighbours(word))
    pieces = [f"{mark}{a}{b}" for mark in ("", "##") for a in ascii_lowercase for b in ("", *ascii_lowercase)]
    words = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *pieces, *common, *near])
    words = [*words, *(f"[unused{at}]" for at in range(VOCABULARY_SIZE))][:VOCABULARY_SIZE]
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)}, model_max_length=512)
    models = {
        name: (transformers.BertForSequenceClassification, transformers.BertConfig(**shape))
        for name, shape in SHAPES.items()
    }
    models[DEFAULT_ENCODER] = transformers.BertModel, transformers.BertConfig(**SHAPES["minilm"])
    models[MASKED_LM] = transformers.DistilBertForMaskedLM, transformers.DistilBertConfig()
    torch.manual_seed(0)
    for name, (kind, config) in models.items():
        with DEVICE:
            kind(config).save_pretrained(name)
        tokenizer.save_pretrained(name)


def time_ours(model: str, rows: Rows, compile: str) -> dict[str, float | str]:
    """Two clean epochs and two attacked ones. The second of each is timed, from its loader to its evaluation."""
    os.environ["ATTACKTRAIN_CACHE"] = tempfile.mkdtemp(dir=".")
    settings = {"num_epochs": 4, "num_clean_epochs": 2, "checkpoint_interval_epochs": None, "save_last": False}
    args = TrainingArgs(output_dir=tempfile.mkdtemp(dir="."), silent=True, compile=compile, **settings)
    trainer, spans = Trainer(model, None, "textfooler", rows, make_rows(2, 3), args), []
    make_loader = trainer.get_train_dataloader

    def loader(*arguments: object) -> object:
        spans.append([now()])
        return make_loader(*arguments)

    trainer.get_train_dataloader = loader
    trainer.evaluate = lambda: spans[-1].append(now()) or 0.0
    summary = trainer.train()
    first, clean, _, attacked = (end - start for start, end in spans[-4:])
    times = {"first": first, "clean": clean, "attacked": attacked, "table": summary["seconds"]["attack"]}
    return times | {"precision": summary["precision"], "step": summary["step"]}


def time_transformers(model: str, rows: Rows, precision: str) -> float:
    """Its second epoch, with dynamic padding. Tokenizing is left out of its time, and is in ours."""
    tokenizer, ends = transformers.AutoTokenizer.from_pretrained(model), []
    data = [{**tokenizer(text, truncation=True), "label": label} for text, label in rows]
    sizes = {"num_train_epochs": 2, "per_device_train_batch_size": BATCH_SIZE, precision: True}
    sizes.pop("fp32", None)
    args = transformers.TrainingArguments("plain", save_strategy="no", disable_tqdm=True, report_to=[], **sizes)

    class Clock(transformers.TrainerCallback):
        def on_epoch_end(self, *_: object, **__: object) -> None:
            ends.append(now())

    network = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    trainer = transformers.Trainer(network, args, train_dataset=data, processing_class=tokenizer, callbacks=[Clock()])
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return ends[1] - ends[0]


def time_attack(model: str, rows: Rows) -> tuple[float, float, int]:
    """The seconds of `synonyms`, those of as many tokens through the model's own pass in full batches, and queries."""
    victim, texts = load_victim(model, precision="auto"), [text for text, _ in rows]
    rows = list(zip(texts, victim.scores(texts).argmax(1).tolist()))
    Attacker("synonyms", rows[:2], AttackArgs(silent=True, query_budget=20), model=victim).attack_dataset()
    attacker = Attacker("synonyms", rows, AttackArgs(num_examples=-1, silent=True), model=victim)
    start = now()
    results = attacker.attack_dataset()
    seconds, tokens = now() - start, attacker.summary()["profile"]["tokens"]
    width = round(sum(len(row.ids) for row in victim.network.encode(texts)) / len(texts))
    ids = torch.randint(
        5, VOCABULARY_SIZE, ((65_536 if DEVICE.type == "cuda" else 1024) // width, width), device=DEVICE
    )
    with torch.no_grad(), autocast(DEVICE, victim.precision):
        ends = [(victim.network.module(ids), now())[1] for _ in range(4)]
    return seconds, (ends[-1] - ends[0]) / 3 * tokens / ids.numel(), sum(result.queries for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SHAPES)
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--compile", choices=("auto", "on", "off"), default="auto")
    args, began, failed = parser.parse_args(), time.perf_counter(), 0
    if not args.no_tests:
        command = [sys.executable, "-m", "pytest", "-m", "gpu", "-n", "4", "--tb=short", "tests/devices"]
        failed = subprocess.run(command, cwd=Path(__file__).parents[1]).returncode
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else f"No GPU: {torch.get_num_threads()} CPU threads"
    print(f"{name}, torch {torch.__version__}, transformers {transformers.__version__}", flush=True)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        save_models()
        os.environ["USE_HUB_KERNELS"] = "NO"  # Or transformers.Trainer would download some.
        for number, model in enumerate([args.only] if args.only else SHAPES):
            for words, (trained, attacked) in SIZES.items():
                rows = make_rows(trained, words + number)  # Other rows for each model, so that no table is at hand.
                ours = time_ours(model, rows, args.compile)
                plain = time_transformers(model, rows, ours["precision"])
                print(f"{model}, {trained} rows of about {words} words, {ours['precision']}, {ours['step']}")
                print("  first epoch {first:.2f} s, clean {clean:.2f} s, attacked {attacked:.2f} s".format(**ours))
                print(f"  transformers.Trainer {plain:.2f} s; attacked over it {ours['attacked'] / plain:.2f}")
                print(f"  the table {ours['table']:.2f} s", flush=True)
                seconds, bare, queries = time_attack(model, rows[:attacked])
                print(f"  synonyms on {attacked} rows, {queries} queries: {seconds:.2f} s", end="; ")
                print(f"bare model {bare:.2f} s; over it {seconds / bare:.2f}", flush=True)
        os.chdir(Path.home())
    print(f"In all {time.perf_counter() - began:.0f} s.")
    sys.exit(failed)


if __name__ == "__main__":
    main()
