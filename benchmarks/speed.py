"""Times attacktrain and TextAttack side by side, and prints the tables in docs/performance.md.

Each case's rows are cut into blocks, and the two tools take turns, so that a machine that changes speed treats both
alike. A ratio's spread is its range over the turns. Loading is not timed. Every timing is stored as it is made, and
skipped when the command is run again.
"""

import argparse
import json
import math
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import speed_ours

from attacktrain import load_victim
from attacktrain.evaluation.victims import examples_for
from attacktrain.models.helpers.sentences import DEFAULT_ENCODER
from attacktrain.recipes.kit import SAME_MEANING

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BATCH_SIZES = (32, 128)
_UNSEEN = 100  # swift's settings were chosen on the MR rows before this one and after the 400th, and on IMDB's last 60.
SYNONYMS = {"synonyms": {}}
SWIFT = {"swift": {"recipe": "swift"}}


class Case(NamedTuple):
    model: str
    """A name, or a folder under --victims."""
    data: str
    count: int
    blocks: int
    recipe: str
    ours: dict[str, dict[str, Any]]
    """Our settings to time against the peer's `recipe`, by name."""
    whole: bool = False
    """We take all the rows at each turn, since a block would not fill our batches."""
    threads: int | None = None


CASES = {
    "host": Case("width-8", "mr", 900, 3, "synonyms", SYNONYMS, whole=True, threads=1),
    "synonyms": Case(SENTIMENT, "mr", 60, 3, "synonyms", {"synonyms, fp32": {"precision": "fp32"}, **SYNONYMS}),
    "swift-mr": Case(SENTIMENT, "mr", 60, 2, "textfooler", SWIFT, whole=True),
    "swift-mr-tiny": Case("tiny", "mr", 60, 2, "textfooler", SWIFT, whole=True),
    "swift-imdb": Case(SENTIMENT, "imdb", 60, 3, "textfooler", SWIFT, whole=True),
    "swift-imdb-tiny": Case("tiny", "imdb", 60, 3, "textfooler", SWIFT, whole=True),
    "gpu": Case("minilm", "mr", 900, 3, "synonyms", SYNONYMS, whole=True),
}


def rows_of(data: Path, name: str, victim: Any) -> list[Any]:
    rows = list(examples_for(victim, data / name / "test.jsonl"))
    if name == "imdb":
        return [row for row in rows if 100 <= len(row[0].split()) <= 200]
    return rows[_UNSEEN:] if name == "mr" else rows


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
        model = case.model if "/" in case.model else str(self.args.victims / case.model)
        victim = load_victim(model)
        rows = rows_of(self.args.data, case.data, victim)[: case.count]
        longest = max(len(row.ids) for row in victim.network.encode([text for text, _ in rows]))
        return {
            **{key: getattr(case, key) for key in ("recipe", "threads")},
            **{key: getattr(self.args, key) for key in ("lexicon", "stopwords")},
            "model": model,
            "rows": rows,
            "encoder": DEFAULT_ENCODER,
            "min_similarity": SAME_MEANING,
            "precision": "auto",
            "batch_size": 32,
            "max_length": 8 * math.ceil(longest / 8),
        }

    def best_batch_size(self, name: str, job: dict[str, Any]) -> int:
        trial = job | {"rows": job["rows"][: max(2, len(job["rows"]) // 30)]}
        runs = {n: self.once(f"{name}/batch {n}", self.ask_peer, trial | {"batch_size": n}) for n in BATCH_SIZES}
        return min(runs, key=lambda size: runs[size]["seconds"])

    def lines(self, name: str) -> list[str]:
        case = CASES[name]
        job = self.job(case)
        job["batch_size"] = self.best_batch_size(name, job)
        peer, ours = [], {tool: [] for tool in case.ours}
        for block in range(case.blocks):
            block_job = job | {"rows": job["rows"][block :: case.blocks]}
            peer.append(self.once(f"{name}/{block}/peer", self.ask_peer, block_job))
            for tool, settings in case.ours.items():
                run = self.once(
                    f"{name}/{block}/{tool}", speed_ours.measure, (job if case.whole else block_job) | settings
                )
                ours[tool].append(share(run, block, case.blocks) if case.whole else run)
        setting = f"length {job['max_length']}, batch {job['batch_size']}"
        return [
            row(f"{name} ({len(job['rows'])} rows)", f"TextAttack, {setting}", *work(peer), "", ""),
            *(row("", tool, *work(runs), *gains(peer, runs)) for tool, runs in ours.items()),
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
    changed = f"{sum(result['words_changed'] for result in won) / len(won):.1f}" if won else "-"
    queries = sum(result["queries"] for run in runs for result in run["results"])
    return [f"{seconds(runs):.2f}", f"{len(won)} of {len(tried)}", changed, f"{queries:,}"]


def gains(peer: list[Any], ours: list[Any]) -> list[str]:
    """Successes a second against the peer's, and the bare model's time."""
    ratio = seconds(peer) / seconds(ours)
    kept = len(having(ours, "succeeded")) / len(having(peer, "succeeded"))
    turns = [kept * theirs["seconds"] / mine["seconds"] for theirs, mine in zip(peer, ours)]
    bare = sum(run.get("bare_seconds", 0) for run in ours)
    return [f"**{kept * ratio:.1f}×** ({min(turns):.1f} to {max(turns):.1f})", f"{bare:.2f}" if bare else "-"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--peer-venv", type=Path, required=True, help="an environment that has TextAttack")
    parser.add_argument("--data", type=Path, required=True, help="holds mr/ and imdb/")
    parser.add_argument("--lexicon", required=True, help="a neighbour table, for both tools")
    parser.add_argument("--stopwords", required=True)
    parser.add_argument("--victims", type=Path, required=True, help="the folder that speed_victims.py wrote")
    parser.add_argument("--results", type=Path, default=Path("speed.json"), help="where timings are stored")
    args = parser.parse_args()

    bench = Bench(args)
    with bench.peer:
        header = ["Case", "Tool", "Seconds", "Succeeded", "Words changed", "Queries", "Speed", "Bare model, s"]
        print(row(*header), row(*["---"] * len(header)), sep="\n")
        for name in args.cases:
            print(*bench.lines(name), sep="\n", flush=True)
    print("\n" + row("Case", "Model", "Tokenizer", "Constraints", "Search", "Batch fill"), row(*["---"] * 6), sep="\n")
    for key, run in bench.stored.items():
        if "/0/" in key and "profile" in run:
            shares = (f"{part / run['seconds']:.0%}" for part in run["profile"]["seconds"].values())
            print(row(key.replace("/0/", ": "), *shares, f"{run['profile']['batch_fill']:.0%}"))


if __name__ == "__main__":
    main()
