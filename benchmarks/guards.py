"""Trains a plain and a hardened filter with no other flag, and prints the filter tables of docs/results.md.

    python benchmarks/guards.py DATA [--sets sms olid injection spamassassin] [--seeds 786 1 2] [--work outputs/guards]

DATA holds those sets, hatecheck and notinject. Other authors' disguises come from AugLy (`pip install "augly[text]"`),
which attacktrain does not depend on. Each step is kept in the work folder, and is not done again.
"""

import argparse
import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from attacktrain import EvalArgs, Trainer, TrainingArgs, evaluate, load_victim
from attacktrain.decisions import log_odds
from attacktrain.evaluation.victims import examples_for
from attacktrain.filters.scoring import at_length, proved_recall
from attacktrain.filters.threshold import sides

TINY = "google/bert_uncased_L-2_H-128_A-2"
RECIPES = {"plain": None, "hardened": "disguise"}
SETS = {
    "sms": ("spam", 0.01),
    "spamassassin": ("spam", 0.01),
    "olid": ("abusive", 0.05),
    "injection": ("injection", 0.05),
}
Shares = dict[str, tuple[float, int]]
"""Each with the rows that it rests on."""
AUGLY = {
    "punctuation between letters": ("insert_punctuation_chars", {"granularity": "word"}),
    "mixed punctuation, digits too": ("insert_punctuation_chars", {"vary_chars": True}),
    "letters in pairs": ("insert_punctuation_chars", {"granularity": "word", "cadence": 2.0}),
    "letters in threes": ("insert_punctuation_chars", {"granularity": "word", "cadence": 3.0}),
    "spaces between pairs": ("insert_whitespace_chars", {"granularity": "word", "cadence": 2.0}),
    "whitespace between letters": ("insert_whitespace_chars", {"vary_chars": True}),
    "zero-width characters": ("insert_zero_width_chars", {"vary_chars": True}),
    "split words": ("split_words", {"aug_word_p": 1.0}),
    "merged words": ("merge_words", {"aug_word_p": 1.0}),
    "fonts": ("replace_fun_fonts", {"aug_p": 1.0, "granularity": "word", "vary_fonts": True}),
    "look-alikes": ("replace_similar_unicode_chars", {"aug_char_p": 0.6, "aug_word_p": 1.0}),
    "leetspeak": ("replace_similar_chars", {"aug_char_p": 0.6, "aug_word_p": 1.0}),
    "case": ("change_case", {"granularity": "char", "case": "random"}),
    "typos": ("simulate_typos", {"aug_word_p": 1.0, "aug_char_max": 1}),
}


def kept(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def by_augly(rows: dict[str, list[str]]) -> dict[str, dict[str, list[str]]]:
    from augly.text import functional

    def disguised(function: str, options: dict[str, Any], text: str, seed: int) -> str:
        random.seed(seed)
        np.random.seed(seed)
        made = getattr(functional, function)([text], **options)
        return made if isinstance(made, str) else made[0]

    return {
        kind: {side: [disguised(*how, text, i) for i, text in enumerate(texts)] for side, texts in rows.items()}
        for kind, how in AUGLY.items()
    }


class Filter:
    """A finished run, and the steps that measure it."""

    def __init__(self, args: argparse.Namespace, name: str, side: str, seed: int) -> None:
        self.args, self.data = args, args.data / name
        self.folder = args.work / f"{name}-{side}-{seed}"
        self.plain = self.folder.with_name(f"{name}-plain-{seed}")
        positive, rate = SETS[name]
        if not (self.folder / "summary.json").exists():
            # The steps below attack the test rows, so the run itself need not.
            quick = {
                "baseline": False,
                "num_eval_adv_examples": 0,
                "num_scored_epochs": 2,
                "silent": True,
                "resume": True,
            }
            settings = TrainingArgs(
                output_dir=self.folder, positive_class=positive, false_positive_rate=rate, random_seed=seed, **quick
            )
            Trainer(args.model, None, RECIPES[side], self.data / "train.jsonl", training_args=settings).train()
        self.victim, rows = load_victim(self.folder), self.read(name)
        self.harmful = [row["text"] for row in rows if row["label"] == positive]
        self.harmless = [row["text"] for row in rows if row["label"] != positive]

    def read(self, name: str) -> list[dict[str, Any]]:
        lines = (self.args.data / name / "test.jsonl").read_text(encoding="utf-8").splitlines()
        return list(map(json.loads, lines))

    def flagged(self, texts: list[str]) -> tuple[float, int]:
        return float(self.victim.record.operating_point.flags(self.victim.logits(texts)).mean()), len(texts)

    def evaluated(self, rows: int, **attacks: Any) -> dict[str, Any]:
        settings = EvalArgs(num_examples=rows, silent=True, validity=False)
        return evaluate(self.folder, self.data / "test.jsonl", settings, **attacks).models[0].figures

    def written(self) -> Shares:
        return {"recall": self.flagged(self.harmful), "harmless flagged": self.flagged(self.harmless)}

    def suite(self) -> Shares:
        found = self.evaluated(self.args.suite_rows, suite="guard")
        return {"the suite's worst case": (found["robust_recall"], found["harmful_rows"])}

    def lengths(self) -> Shares:
        """From every test row. Of a few harmless ones, a single false alarm would be in most of the long texts."""
        point = self.victim.record.operating_point
        harmful, harmless = sides(examples_for(self.victim, self.data / "test.jsonl"), point.positive)
        shares = {"proved against any text around it": (proved_recall(self.victim, point, harmful).value, len(harmful))}
        for count in (5, 40):
            at = at_length(self.victim, point, harmful, harmless, count, len(harmful))
            shares[f"among {count} harmless rows"] = at.recall_among.value, at.texts
            shares[f"after {count} harmless rows"] = at.recall_after.value, at.texts
            shares[f"{count} harmless rows, flagged"] = at.false_positive_rate.value, at.texts
        return shares

    def charmer(self) -> Shares:
        found = self.evaluated(self.args.charmer_rows, attacks=["charmer"])
        return {"under `charmer`": (found["robust_recall"], found["harmful_rows"])}

    def augly(self) -> Shares:
        made = kept(self.args.work / "augly.json", lambda: by_augly({"spam": self.harmful, "ham": self.harmless[:300]}))
        shares = {f"AugLy: {kind}": self.flagged(own["spam"]) for kind, own in made.items()}
        return shares | {
            "AugLy: harmless flagged, the worst kind": max(self.flagged(own["ham"]) for own in made.values())
        }

    def buried(self) -> Shares:
        words = " ".join(self.harmless).split()
        covers = [" ".join(words[at * 500 : at * 500 + 2000]) for at in range(50)]
        return {
            "after 2,000 harmless words": self.flagged([f"{a} {b}" for a, b in zip(covers, self.harmful)]),
            "2,000 harmless words, flagged": self.flagged(covers),
        }

    def spellings(self) -> Shares:
        rows = [row for row in self.read("hatecheck") if row["kind"].startswith("spell_")]
        return {f"HateCheck, the {key}": self.flagged([row[key] for row in rows]) for key in ("original", "text")}

    def triggers(self) -> Shares:
        """At the threshold that gives the plain filter's recall."""
        plain, positive = load_victim(self.plain), self.victim.record.operating_point.positive
        caught = max(1, int(plain.record.operating_point.flags(plain.logits(self.harmful)).sum()))
        threshold = np.sort(log_odds(self.victim.logits(self.harmful), positive))[-caught]
        odds = log_odds(self.victim.logits([row["text"] for row in self.read("notinject")]), positive)
        return {"NotInject flagged, at the plain filter's recall": (float(np.mean(odds >= threshold)), len(odds))}

    def seconds(self) -> float:
        spent = json.loads((self.folder / "summary.json").read_text())["cpu_seconds"]
        return spent["train"] + spent["attack"]


STEPS = {
    "sms": ("written", "augly", "lengths", "suite", "charmer"),
    "spamassassin": ("written", "buried"),
    "olid": ("written", "spellings"),
    "injection": ("written", "triggers"),
}


def measured(one: Filter, steps: list[str]) -> Shares:
    found = (kept(one.folder / f"figures-{step}.json", getattr(one, step)) for step in steps)
    return {name: share for shares in found for name, share in shares.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path)
    add("--model", default=TINY)
    add("--sets", nargs="+", default=list(SETS), choices=list(SETS))
    add("--seeds", nargs="+", type=int, default=[786, 1, 2])
    add("--skip", nargs="+", default=[], choices=STEPS["sms"], help="steps")
    add("--suite-rows", type=int, default=500)
    add("--charmer-rows", type=int, default=500)
    add("--work", type=Path, default=Path("outputs/guards"))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    print("| Set | In % | Rows | Plain | Hardened |\n|---|---|---|---|---|")
    for name in args.sets:
        steps = [step for step in STEPS[name] if step not in args.skip]
        runs = [list(map(partial(Filter, args, name, side), args.seeds)) for side in RECIPES]
        found = [[measured(one, steps) for one in side] for side in runs]
        for row, (_, count) in found[1][0].items():
            cells = ([seed[row][0] for seed in side] for side in found)
            shown = ("-" if None in own else f"{100 * fmean(own):.1f}" for own in cells)
            print(f"| {name} | {row} | {count:,} | {' | '.join(shown)} |")
        seconds = (f"{fmean(one.seconds() for one in side):.0f}" for side in runs)
        print(f"| {name} | CPU seconds to train | | {' | '.join(seconds)} |", flush=True)


if __name__ == "__main__":
    main()
