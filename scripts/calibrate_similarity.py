"""Find the cosine of a sentence encoder that best separates sentence pairs that people rated as alike.

    python scripts/calibrate_similarity.py path/to/stsb

The folder holds train.jsonl and test.jsonl of the STS benchmark, with the columns sentence1, sentence2 and label (0-5).
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr
from transformers import AutoModel, AutoTokenizer

RATINGS = (4.5, 4.0, 3.5, 3.0)
THRESHOLDS = np.arange(0.30, 1.0, 0.005)
BATCH_SIZE = 64


def read_pairs(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@torch.inference_mode()
def pair_cosines(pairs: list[dict], model_name: str) -> np.ndarray:
    tokenizer, model = AutoTokenizer.from_pretrained(model_name), AutoModel.from_pretrained(model_name).eval()
    texts = sorted({pair[key] for pair in pairs for key in ("sentence1", "sentence2")}, key=lambda t: (len(t), t))
    vectors = {}
    for start in range(0, len(texts), BATCH_SIZE):
        batch = texts[start : start + BATCH_SIZE]
        inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        # The sum and the mean of the tokens point the same way.
        pooled = (model(**inputs).last_hidden_state * inputs["attention_mask"].unsqueeze(-1)).sum(1)
        vectors.update(zip(batch, torch.nn.functional.normalize(pooled, dim=1).numpy()))
    return np.array([vectors[pair["sentence1"]] @ vectors[pair["sentence2"]] for pair in pairs])


def shares_right(cosines: np.ndarray, alike: np.ndarray, threshold: float) -> tuple[float, float]:
    """The share of alike pairs that pass, and the share of other pairs that are refused."""
    return float((cosines[alike] >= threshold).mean()), float((cosines[~alike] < threshold).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stsb", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--sample", type=int, default=2000, help="training pairs that choose the threshold")
    args = parser.parse_args()

    train = random.Random(0).sample(read_pairs(args.stsb / "train.jsonl"), args.sample)
    pairs = train + read_pairs(args.stsb / "test.jsonl")
    ratings = np.array([pair["label"] for pair in pairs])
    cosines = pair_cosines(pairs, args.model)
    fit, test = slice(None, len(train)), slice(len(train), None)

    print(f"Spearman correlation on test: {spearmanr(cosines[test], ratings[test]).statistic:.3f}\n")
    print("| Rated at least | Cosine | Balanced accuracy, train | Balanced accuracy, test | Alike pairs passed, test "
          "| Other pairs refused, test |\n|---|---|---|---|---|---|")  # fmt: skip
    for rating in RATINGS:
        alike = ratings >= rating
        accuracies = [np.mean(shares_right(cosines[fit], alike[fit], threshold)) for threshold in THRESHOLDS]
        best = THRESHOLDS[np.argmax(accuracies)]
        passed, refused = shares_right(cosines[test], alike[test], best)
        figures = (best, max(accuracies), (passed + refused) / 2, passed, refused)
        print(f"| {rating} | " + " | ".join(f"{figure:.3f}" for figure in figures) + " |")


if __name__ == "__main__":
    main()
