"""Fits the validity judge's acceptance on Swords, and prints how it agrees with the raters, by cross-validation.

    python scripts/calibrate_validity.py swords/dev.jsonl [--write]

The file is that of calibrate_fit.py. The swaps are a seeded sample of the rated ones that `faithful` considers.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
from calibrate_fit import CREDIT, FOLDS, fitted, rated_swaps
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from attacktrain import EvalArgs
from attacktrain.attacks.fit import MIN_FIT
from attacktrain.attacks.transformations import FittingSwap
from attacktrain.engine import run_all
from attacktrain.evaluation.validity import ACCEPTANCE_FILE, MIN_ACCEPTANCE, Judges, edited_passages
from attacktrain.reporting.results import AttackResult, Change
from attacktrain.text import match_case

SAMPLE = 1000


async def rated_passages(number: int, row: dict, swap: FittingSwap) -> list[tuple]:
    """Each rated swap's word, rating, fit and (before, after)."""
    text, words = row["text"], await swap.scorer.read(row["text"])
    start, end = span = next(span for span in words if span[0] <= row["offset"] < span[1])
    candidates, found = swap.candidates(words[span]), []
    fits = await swap.scorer.scores([(words[span], new) for new in candidates])
    for new, fit, (_, rating, _, _) in zip(candidates, fits, await rated_swaps(number, row, swap)):
        change = Change(0, start, end, text[start:end], match_case(new, text[start:end]))
        (pair,) = edited_passages(AttackResult(number, "succeeded", "goal_reached", text, text, 0, changes=[change]))
        if rating >= 0:
            found.append((number, rating, fit, pair))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("swords", type=Path)
    parser.add_argument("--write", action="store_true", help="store the fitted numbers in the package")
    args, defaults = parser.parse_args(), EvalArgs()
    rows = [json.loads(line) for line in args.swords.read_text(encoding="utf-8").splitlines()]
    judges = Judges(defaults.validity_encoder, defaults.validity_language_model, defaults.nli_model)
    swap = FittingSwap(judges.scorer, 0.0)
    found = [entry for own in run_all(rated_passages(*numbered, swap) for numbered in enumerate(rows)) for entry in own]
    found = random.Random(0).sample(found, SAMPLE)
    words, ratings, fits = (np.array([entry[at] for entry in found]) for at in range(3))
    measures = judges.measure([entry[3] for entry in found])
    features, scores = np.array([list(each.features(1).values()) for each in measures]), np.zeros(SAMPLE)
    for fold in range(FOLDS):
        held_out = words % FOLDS == fold
        weights, bias = fitted(features[~held_out], ratings[~held_out])
        scores[held_out] = expit(features[held_out] @ weights + bias)
    scores[[each.contradicts for each in measures]] = 0
    accepted, clear = ratings >= 0.5, (ratings >= 0.5) | (ratings == 0)
    print(
        f"Raters accept {accepted.mean():.1%}. AUC of acceptance: {roc_auc_score(accepted[clear], scores[clear]):.3f}"
    )
    print("| Valid by | Swaps passed | Accepted | Refused by all | Agreement with the majority |")
    by_fit, by_acceptance = fits >= MIN_FIT, scores >= MIN_ACCEPTANCE
    for name, valid in (("Fit", by_fit), ("Acceptance", by_acceptance), ("Both", by_fit & by_acceptance)):
        shares = (f"{share.mean():.1%}" for share in (accepted[valid], ratings[valid] == 0, valid == accepted))
        print("", name, valid.sum(), *shares, "", sep=" | ")
    if args.write:
        weights, bias = fitted(features, ratings)
        named = dict(zip(measures[0].features(1), weights.round(4).tolist()))
        stored = {"format_version": 1, "credit": CREDIT, "judges": judges.names, "bias": round(bias, 4)}
        ACCEPTANCE_FILE.write_text(json.dumps(stored | {"weights": named}, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
