"""Fits the score of attacks/fit.py on Swords, and prints how it agrees with the raters, by cross-validation.

    python scripts/calibrate_fit.py swords/dev.jsonl [--write]

A line has `text`, `offset`, `target`, `pos`, and `substitutes`: each lemma's share of raters who would use it.
"""

import argparse
import json
from pathlib import Path

import lemminflect
import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from attacktrain.attacks.fit import CALIBRATION_FILE, MIN_FIT, load_fit_scorer
from attacktrain.attacks.transformations import FaithfulSwap, FittingSwap
from attacktrain.engine import run_all
from attacktrain.text.phrases import fixed_spans

FOLDS = 10
# Swords rates about 60 substitutes a word, so one that it does not list is probably poor.
UNRATED_SCORE, UNRATED_WEIGHT = 0.1, 0.3
CREDIT = "Fitted on the dev split of Swords (Lee, Donahue, Jia, Iyabor and Liang, 2021; CC BY 3.0 US)."


async def rated_swaps(number: int, row: dict, swap: FittingSwap) -> list[tuple]:
    words = await swap.scorer.read(row["text"])
    span = next(span for span in words if span[0] <= row["offset"] < span[1])
    candidates = swap.candidates(words[span])
    offered = FaithfulSwap(swap.scorer, 0.0).candidates(words[span]) if span not in fixed_spans(row["text"]) else ()
    found = []
    for new, features in zip(candidates, await swap.scorer.features([(words[span], new) for new in candidates])):
        lemmas = {new, *lemminflect.getAllLemmas(new, row["pos"]).get(row["pos"], ())}
        rating = max((row["substitutes"][lemma] for lemma in lemmas if lemma in row["substitutes"]), default=-1)
        found.append((number, rating, new in offered, features))
    return found


def fitted(features: np.ndarray, ratings: np.ndarray) -> tuple[np.ndarray, float]:
    """A logistic regression on the share of raters: each swap is a yes and a no, weighted by that share."""
    share, weight = np.where(ratings < 0, UNRATED_SCORE, ratings), np.where(ratings < 0, UNRATED_WEIGHT, 1)
    scale = features.std(0) + 1e-9
    model = LogisticRegression(C=0.1, max_iter=1000).fit(
        np.tile(features / scale, (2, 1)), np.repeat([1, 0], len(share)), np.r_[share * weight, (1 - share) * weight]
    )
    return model.coef_[0] / scale, float(model.intercept_[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("swords", type=Path)
    parser.add_argument("--write", action="store_true", help="store the fitted numbers in the package")
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.swords.read_text(encoding="utf-8").splitlines()]
    swap = FittingSwap(load_fit_scorer(), 0.0)  # The score also judges other recipes' swaps, so it is fitted on all.
    found = [entry for own in run_all(rated_swaps(*numbered, swap) for numbered in enumerate(rows)) for entry in own]
    words, ratings, editable = (np.array([entry[at] for entry in found]) for at in range(3))
    vectorizer = DictVectorizer(sparse=False)
    features, scores = vectorizer.fit_transform([entry[3] for entry in found]), np.zeros(len(found))
    for fold in range(FOLDS):
        held_out = words % FOLDS == fold
        weights, bias = fitted(features[~held_out], ratings[~held_out])
        scores[held_out] = 1 / (1 + np.exp(-(features[held_out] @ weights + bias)))
    print("| Least fit | Rated swaps | A word | Accepted | Refused by all | Not in WordNet | Unrated swaps |")
    listed = np.array([bool(entry[3]["listed"]) for entry in found])
    for least in sorted({0, 0.2, 0.25, 0.3, MIN_FIT, 0.4, 0.5, 0.6}):
        kept = editable & (scores >= least)
        own = ratings[kept & (ratings >= 0)]
        shares = (f"{share.mean():.1%}" for share in (own >= 0.5, own == 0, ~listed[kept & (ratings >= 0)]))
        print("", least, len(own), f"{len(own) / len(rows):.2f}", *shares, kept.sum() - len(own), "", sep=" | ")
    clear = (ratings >= 0.5) | (ratings == 0)
    agreement = np.mean((scores[ratings >= 0] >= MIN_FIT) == (ratings[ratings >= 0] >= 0.5))
    print(f"{len(rows)} words. Agreement with the majority on {(ratings >= 0).sum()} rated swaps: {agreement:.1%}")
    print(f"AUC, accepted against refused by all: {roc_auc_score(ratings[clear] > 0, scores[clear]):.3f}")
    if args.write:
        weights, bias = fitted(features, ratings)
        named = dict(zip(vectorizer.feature_names_, weights.round(4).tolist()))
        stored = {"format_version": 1, "credit": CREDIT, "bias": round(bias, 4), "weights": named}
        CALIBRATION_FILE.write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
