"""Times attacktrain and TextAttack side by side, and prints the tables in docs/performance.md.

Each case's rows are cut into blocks, and the two tools take turns on each block, so that a machine that changes speed
treats both alike. A ratio's spread is its range over the blocks. Loading is not timed. Every timing is stored as it is
made, and skipped when the command is run again.
"""

import argparse
import json
import math
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import speed_alone
import speed_ours

from attacktrain import load_victim
from attacktrain.evaluation.victims import examples_for
from attacktrain.models.sentences import DEFAULT_ENCODER
from attacktrain.recipes.kit import SAME_MEANING

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENTAILMENT = "cross-encoder/nli-MiniLM2-L6-H768"
BATCH_SIZES = (8, 32, 128)
_UNSEEN = 100  # swift's settings were chosen on the MR rows before this one.


class Case(NamedTuple):
    name: str
    model: str
    rows: list[Any]
    blocks: int
    recipe: str
    ours: dict[str, dict[str, Any]]
    """Our settings to time against the peer's `recipe`, by name."""
    tuned: bool = True
    query_budget: int | None = None
    train: bool = False


def cases(data: Path, small_model: str) -> list[Case]:
    def rows(model: str, file: str) -> list[Any]:
        return list(examples_for(load_victim(model), data / file))

    mr, snli = rows(SENTIMENT, "mr/test.jsonl")[_UNSEEN:], rows(ENTAILMENT, "snli/test_cased.jsonl")
    imdb = [row for row in rows(SENTIMENT, "imdb/test.jsonl") if 100 <= len(row[0].split()) <= 200]
    exact = {"synonyms, fp32": {"precision": "fp32"}}
    # Where nothing cheaper pays, the default is fp32 and need not be timed twice.
    default = {"synonyms, default": {}} if load_victim(SENTIMENT, precision="auto").precision != "fp32" else {}
    foolers = {"textfooler": {}, "swift": {"recipe": "swift"}}
    schemes = {"synonyms, plain": {"method": "plain"}, "synonyms, consistency": {"method": "consistency"}}
    return [
        Case("MR, as installed", SENTIMENT, mr[:3], 3, "synonyms", exact, tuned=False),
        Case("MR", SENTIMENT, mr[:60], 3, "synonyms", exact | default),
        Case("MR, textfooler", SENTIMENT, mr[:60], 3, "textfooler", foolers),
        Case("SNLI", ENTAILMENT, snli[:21], 3, "synonyms", {"synonyms": {}}),
        Case("MR, genetic", SENTIMENT, mr[:5], 2, "genetic", {"genetic": {}}, query_budget=2000),
        Case("IMDB, textfooler", SENTIMENT, imdb[:5], 2, "textfooler", foolers),
        Case("MR, one epoch", small_model, mr[:200], 2, "synonyms", schemes, train=True),
    ]


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.stored = json.loads(args.results.read_text(encoding="utf-8")) if args.results.exists() else {}
        worker = [args.peer_venv / "bin/python", Path(__file__).with_name("speed_peer.py"), args.stopwords]
        self.peer = subprocess.Popen(worker, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def once(self, key: str, measure: Callable[..., Any], *arguments: Any) -> Any:
        if key not in self.stored:
            self.stored[key] = measure(*arguments)
            self.args.results.write_text(json.dumps(self.stored), encoding="utf-8")
        return self.stored[key]

    def ask_peer(self, job: dict[str, Any]) -> Any:
        print(json.dumps(job), file=self.peer.stdin, flush=True)
        return json.loads(self.peer.stdout.readline())

    def job(self, case: Case) -> dict[str, Any]:
        longest = max(len(row.ids) for row in load_victim(case.model).network.encode([text for text, _ in case.rows]))
        words = {"lexicon": self.args.lexicon, "stopwords": self.args.stopwords}
        return {
            **{key: getattr(case, key) for key in ("model", "rows", "recipe", "query_budget", "train")},
            "encoder": DEFAULT_ENCODER,
            "min_similarity": SAME_MEANING,
            "precision": "auto",
            "batch_size": 32,
            "max_length": 8 * math.ceil(longest / 8) if case.tuned else None,
            **words,
        }

    def best_batch_size(self, case: Case) -> int:
        job = self.job(case) | {"rows": case.rows[:3]}
        timings = {size: self.once(f"batch {size}", self.ask_peer, job | {"batch_size": size}) for size in BATCH_SIZES}
        return min(timings, key=lambda size: timings[size]["seconds"])

    def lines(self, case: Case, batch_size: int) -> list[str]:
        job = self.job(case) | ({"batch_size": batch_size} if case.tuned else {})
        peer, ours = [], {name: [] for name in case.ours}
        for block in range(case.blocks):
            own = job | {"rows": case.rows[block :: case.blocks]}
            peer.append(self.once(f"{case.name}/{block}/peer", self.ask_peer, own))
            for name, settings in case.ours.items():
                key = f"{case.name}/{block}/{name}"
                if settings.get("recipe") == "swift":  # It asks one text a row at a time, so a block fills no batch.
                    ours[name].append(share(self.once(key, speed_ours.measure, job | settings), block, case.blocks))
                else:
                    ours[name].append(self.once(key, speed_ours.measure, own | settings))
        setting = f"length {job['max_length'] or 512}, batch {job['batch_size']}"
        return [
            row(f"{case.name} ({len(case.rows)} rows)", f"TextAttack, {setting}", *work(peer), "", ""),
            *(row("", name, *work(runs), *gains(peer, runs)) for name, runs in ours.items()),
        ]


def share(run: dict[str, Any], block: int, blocks: int) -> dict[str, Any]:
    """One block's results from a run on all the rows, and an even part of its time."""
    return {"results": run["results"][block::blocks], **{key: run[key] / blocks for key in ("seconds", "bare_seconds")}}


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def seconds(runs: list[Any]) -> float:
    return sum(run["seconds"] for run in runs)


def having(runs: list[Any], *statuses: str) -> list[Any]:
    return [result for run in runs for result in run["results"] if result["status"] in statuses]


def work(runs: list[Any]) -> list[str]:
    won, tried = having(runs, "succeeded"), having(runs, "succeeded", "failed")
    if having(runs, "errored"):
        raise SystemExit("An attack ended in an error.")
    edited = won or having(runs, "unverified")
    changed = f"{sum(result['words_changed'] for result in edited) / len(edited):.1f}" if edited else "-"
    queries = sum(result["queries"] for run in runs for result in run["results"])
    return [f"{seconds(runs):.1f}", f"{len(won)} of {len(tried)}" if tried else "unverified", changed, f"{queries:,}"]


def gains(peer: list[Any], ours: list[Any]) -> list[str]:
    ratio = seconds(peer) / seconds(ours)
    blocks = [theirs["seconds"] / mine["seconds"] for theirs, mine in zip(peer, ours)]
    bare = sum(run.get("bare_seconds", 0) for run in ours)
    return [
        f"**{ratio:.1f}×** ({min(blocks):.1f} to {max(blocks):.1f})",
        f"{seconds(ours) / bare:.2f}" if bare else "-",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-venv", type=Path, required=True, help="an environment that has TextAttack")
    parser.add_argument("--data", type=Path, required=True, help="holds mr/, imdb/ and snli/")
    parser.add_argument("--lexicon", required=True, help="a neighbour table, for both tools")
    parser.add_argument("--stopwords", required=True)
    parser.add_argument("--small-model", required=True, help="MiniLM fine-tuned on MR, for the training cases")
    parser.add_argument("--results", type=Path, default=Path("speed.json"), help="where timings are stored")
    args = parser.parse_args()

    bench, every = Bench(args), cases(args.data, args.small_model)
    with bench.peer:
        batch_size = bench.best_batch_size(every[1])
        header = ["Case", "Tool", "Seconds", "Succeeded", "Words changed", "Queries", "Speed"]
        print(row(*header, "Time ÷ bare model"), row(*["---"] * 8), sep="\n")
        for case in every:
            print(*bench.lines(case, batch_size), sep="\n", flush=True)
    print("\n" + row("Case", "Model", "Tokenizer", "Constraints", "Search", "Batch fill"), row(*["---"] * 6), sep="\n")
    for key, run in bench.stored.items():
        if "/0/" in key and "profile" in run:
            shares = (f"{part / run['seconds']:.1%}" for part in run["profile"]["seconds"].values())
            print(row(key.replace("/0/", ": "), *shares, f"{run['profile']['batch_fill']:.0%}"))
    rows = list(examples_for(load_victim(args.small_model), args.data / "mr/test.jsonl"))
    texts = [text for text, _ in rows]
    print("\nHost:", bench.once("host", speed_alone.host_ceiling, args.small_model, texts, args.lexicon))
    print("Memory:", bench.once("memory", speed_alone.memory, texts))
    print("Help:", bench.once("help", speed_alone.help_time))
    print("Training:", bench.once("training", speed_alone.training_price, args.small_model, rows[:256]))


if __name__ == "__main__":
    main()
