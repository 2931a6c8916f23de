"""Trains the small victims of speed.py on MR's training rows."""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, BertConfig

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def fit(model: Any, tokenizer: Any, rows: list[dict[str, Any]], learning_rate: float, folder: Path) -> None:
    """Two epochs, in batches of similar length."""
    rows = sorted(rows, key=lambda row: (len(row["text"]) // 16, torch.rand(1).item()))
    batches = [rows[start : start + 64] for start in range(0, len(rows), 64)]
    optimizer = torch.optim.AdamW(model.train().parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, 2 * len(batches))
    for index in torch.cat([torch.randperm(len(batches)) for _ in range(2)]):
        batch = tokenizer([row["text"] for row in batches[index]], padding=True, return_tensors="pt")
        optimizer.zero_grad()
        model(**batch, labels=torch.tensor([row["label"] for row in batches[index]])).loss.backward()
        optimizer.step()
        schedule.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds mr/train.jsonl")
    parser.add_argument("--victims", type=Path, required=True, help="the folder to write")
    parser.add_argument("--minilm", action="store_true", help="also the victim of the case `gpu`")
    args = parser.parse_args()
    rows = [json.loads(line) for line in (args.data / "mr/train.jsonl").read_text(encoding="utf-8").splitlines()]
    tokenizer = AutoTokenizer.from_pretrained(TINY_BERT)
    torch.manual_seed(0)
    narrow = BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=32)
    fit(AutoModelForSequenceClassification.from_config(narrow), tokenizer, rows, 1e-2, args.victims / "width-8")
    fit(AutoModelForSequenceClassification.from_pretrained(TINY_BERT), tokenizer, rows, 4e-4, args.victims / "tiny")
    if args.minilm:  # It has the same vocabulary.
        fit(AutoModelForSequenceClassification.from_pretrained(MINILM), tokenizer, rows, 5e-5, args.victims / "minilm")


if __name__ == "__main__":
    main()
