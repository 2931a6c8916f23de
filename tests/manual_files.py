"""The files and models that the manual's commands name, in miniature."""

import csv
import io
import json
import shutil
from itertools import pairwise
from pathlib import Path

from chat_server import PROMPT
from generative_models import PAIRS, tiny_model
from stubs import TINY_BERT, demo_rows

from attacktrain.cli import main

ROWS = demo_rows("train", 24)
MESSAGES = [(text, "spam" if label else "ham") for text, label in demo_rows("train", 600)]
_GENERATIVE = {"google-t5/t5-small": "t5", "t5-trimmed": "t5", "distilbert/distilgpt2": "gpt2"}
_GENERATIVE |= {"google/flan-t5-small": "t5", "Helsinki-NLP/opus-mt-en-de": "t5", "Helsinki-NLP/opus-mt-de-en": "t5"}
_SHORT = {"train": ["--epochs", "2", "--query-budget", "10"], "attack": ["--query-budget", "10"]}
_SHORT |= {"eval": ["--query-budget", "10", "--num-examples", "8", "--no-validity"]}


def typed_lines():
    return io.StringIO("A warm and clever film.\nq\n")


def rows_for(name):
    if "wnut" in name:
        return [
            {"tokens": [*text.split(), "Paris"], "tags": ["O"] * len(text.split()) + ["B-location"]} for text, _ in ROWS
        ]
    if "goemotions" in name:
        return [{"text": text, "labels": [["anger"], ["joy", "love"]][label]} for text, label in ROWS]
    if "stsb" in name:
        return [{"sentence1": a, "sentence2": b, "label": at / 5} for at, ((a, _), (b, _)) in enumerate(pairwise(ROWS))]
    if any(word in name for word in ("multi30k", "pairs", "captions")):
        return [{"source": source, "target": target} for source, target in PAIRS]
    if "held-out" in name:  # Enough for a baseline.
        return [{"text": text, "label": label} for text, label in demo_rows("validation", 100)]
    is_filter = any(word in name for word in ("sms", "messages"))
    return [{"text": text, "label": label} for text, label in (MESSAGES if is_filter else ROWS)]


def write_data(name, kind):
    path, every = Path(name), rows_for(f"{name} {kind}")
    cut = len(every) * 3 // 4
    files = {path: every} if path.suffix else {path / "train.jsonl": every[:cut], path / "test.jsonl": every[cut:]}
    for file, rows in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w", encoding="utf-8", newline="") as out:
            if file.suffix == ".csv":
                csv.writer(out).writerows([list(rows[0]), *(row.values() for row in rows)])
            else:
                out.writelines(json.dumps(row) + "\n" for row in rows)


def small_model(name, request):
    if family := _GENERATIVE.get(name):
        for part in tiny_model(family):
            part.save_pretrained(f"small-{family}")
        return f"small-{family}"
    if name == "dslim/bert-base-NER":
        return name
    if "/" in name and not Path(name).exists():
        return TINY_BERT
    if not Path(name).exists():
        shutil.copytree(request.getfixturevalue("bert_folder"), name)
    return name


def made_small(arguments, kind, address, request):
    """The same command on miniatures, which are written as it needs them. `kind` is the page's subject."""
    small = [arguments[0]]
    for flag, value in pairwise(arguments):
        if flag.endswith("dataset") and flag.startswith("--") and value != "demo" and not Path(value).exists():
            write_data(value, kind)
        elif flag == "--model":
            value = address if value.startswith("http") else small_model(value, request)
        elif flag == "--translator":
            value = ",".join(small_model(name, request) for name in value.split(","))
        elif flag == "--prompt" and "--served-model" in arguments:
            value = PROMPT
        elif flag == "--output":
            Path(value).unlink(missing_ok=True)
        elif flag == "--cases" and not Path(value).exists():
            write_data(value, kind)
        elif flag == "--config" and not Path(value).exists():
            main(["train", "--model", "cnn", "--recipe", "synonyms", "-n", "24", "--output-dir", value])
        small.append(value)
    if "--config" in small:
        return small
    if "--prompt" in small and "--served-model" not in small:
        small += ["--model-max-length", "128"]
    if small[0] == "train":
        small += [] if "--model" in small else ["--model", TINY_BERT]
        small += [] if "--dataset" in small else ["--num-examples", "24", "--num-eval-adv-examples", "8"]
    Path("my_data.py").write_text(f"test = {ROWS[:4]!r}")
    Path("my_model.py").write_text("def model(texts):\n    return [[0.5, len(text) % 2] for text in texts]")
    return small + _SHORT.get(small[0], [])
