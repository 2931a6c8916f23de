"""Texts a second through `attacktrain.pipeline`, and through transformers' own at several batch sizes, on a CPU."""

import argparse
from collections.abc import Callable
from functools import partial
from time import perf_counter

import torch
import transformers

import attacktrain
from attacktrain.data import load_examples

MODELS = "google/bert_uncased_L-2_H-128_A-2,sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZES = (8, 32, 128)
LONE_TEXTS = 100


def rate(answer: Callable[[list[str]], object], texts: list[str]) -> float:
    start = perf_counter()
    answer(texts)
    return len(texts) / (perf_counter() - start)


def one_by_one(answer: Callable[[str], object], texts: list[str]) -> object:
    return [answer(text) for text in texts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", default=MODELS, help="each gets a random head, which takes as long as a trained one"
    )
    args = parser.parse_args()
    texts, warm_up = ([text for text, _ in load_examples("demo", split=split)] for split in ("train", "validation"))
    print(f"{len(texts)} texts, {torch.get_num_threads()} threads, transformers {transformers.__version__}")
    for name in args.models.split(","):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        ours = attacktrain.pipeline(model, tokenizer)
        theirs = transformers.pipeline("text-classification", model, tokenizer=tokenizer, device="cpu", truncation=True)
        differences = [abs(a["score"] - b["score"]) for a, b in zip(ours(warm_up), theirs(warm_up, batch_size=32))]
        rates = {"ours": rate(ours, texts)}
        rates |= {f"theirs at {size}": rate(partial(theirs, batch_size=size), texts) for size in BATCH_SIZES}
        for side, answer in (("ours", ours), ("theirs", theirs)):
            rates[f"{side}, one by one"] = rate(partial(one_by_one, answer), texts[:LONE_TEXTS])
        print(name, {key: round(value) for key, value in rates.items()}, f"scores within {max(differences):.0e}")


if __name__ == "__main__":
    main()
