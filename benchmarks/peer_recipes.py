"""Runs six recipes here and in TextAttack on the same rows and word lists, and prints the table in docs/recipes.md.

Both run on one CPU thread and are timed by process CPU time, without loading.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from scipy.stats import binomtest

from attacktrain import Attack, AttackArgs, Attacker, build_attack, load_victim
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged, Stopwords
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GeneticSearch, ParticleSwarm
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.data import load_examples
from attacktrain.text.lexicon import load_lexicon
from attacktrain.text.wordlists import load_stopwords

RECIPES = ("deepwordbug", "pruthi", "pwws", "input-reduction", "genetic", "swarm")


def our_attack(name: str, lexicon: str, stopwords: str) -> Attack:
    """`genetic` and `swarm` are alzantot and pso without the language model and tagger, which differ."""
    if name == "input-reduction":  # TextAttack's stopwords do not bind deletions.
        return build_attack(name)
    if name not in ("genetic", "swarm"):
        return build_attack(name, stopwords=stopwords, lexicon=lexicon if name == "pwws" else None)
    constraints = [EditOnce(), Stopwords(load_stopwords(stopwords))]
    if name == "swarm":
        return Attack(Untargeted(), constraints, NeighbourSwap(load_lexicon(lexicon), 50), ParticleSwarm())
    constraints.append(MaxWordsChanged(max_fraction=0.2))
    return Attack(Untargeted(), constraints, NeighbourSwap(load_lexicon(lexicon), 8), GeneticSearch())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-venv", required=True, type=Path, help="a virtual environment with TextAttack 0.3.11")
    parser.add_argument("--model", required=True, help="the folder or hub name of a trained Hugging Face classifier")
    parser.add_argument("--dataset", required=True, help="rows whose labels are the model's class ids")
    parser.add_argument("--lexicon", required=True, help="a neighbour table")
    parser.add_argument("--stopwords", required=True)
    parser.add_argument("--recipes", nargs="+", default=RECIPES, choices=RECIPES)
    parser.add_argument("--num-examples", type=int, default=100)
    parser.add_argument("--query-budget", type=int, default=2000)
    args = parser.parse_args()

    torch.set_num_threads(1)
    rows = list(load_examples(args.dataset).sample(args.num_examples, seed=765))
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.json")
        job.write_text(json.dumps({**vars(args), "rows": rows}, default=str), encoding="utf-8")
        worker = Path(__file__).with_name("peer_recipes_worker.py")
        subprocess.run([args.peer_venv / "bin/python", worker, job, Path(folder, "out.json")], check=True)
        peer = json.loads(Path(folder, "out.json").read_text(encoding="utf-8"))

    print("| Recipe | Succeeded | p | Words changed | Queries | Seconds | Speed-up |\n" + "|---" * 7 + "|")
    for name in args.recipes:
        settings = AttackArgs(query_budget=args.query_budget, silent=True, device="cpu")
        attack = our_attack(name, args.lexicon, args.stopwords)
        attacker = Attacker(attack, rows, settings, model=load_victim(args.model, device="cpu"))
        start = time.process_time()
        results = attacker.attack_dataset()
        ours = {"seconds": time.process_time() - start, "results": [result.to_dict() for result in results]}
        print(table_row(name, ours, peer[name]), flush=True)


def table_row(name: str, ours: dict, theirs: dict) -> str:
    def cell(measure, form: str) -> str:
        return " / ".join(format(measure(tool), form) for tool in (ours, theirs))

    def mean(tool: dict, key: str, statuses: tuple[str, ...]) -> float:
        values = [result[key] for result in tool["results"] if result["status"] in statuses]
        return sum(values) / max(1, len(values))

    def won(tool: dict) -> set[int]:
        return {row for row, result in enumerate(tool["results"]) if result["status"] == "succeeded"}

    # The sign test on the rows that only one tool won.
    only_ours, only_theirs = len(won(ours) - won(theirs)), len(won(theirs) - won(ours))
    p = binomtest(only_ours, only_ours + only_theirs).pvalue if only_ours + only_theirs else 1.0
    attacked = sum(result["status"] != "skipped" for result in ours["results"])
    cells = [
        f"{cell(lambda tool: len(won(tool)), 'd')} of {attacked}",
        f"{p:.2f}",
        cell(lambda tool: mean(tool, "words_changed", ("succeeded",)), ".2f"),
        cell(lambda tool: mean(tool, "queries", ("succeeded", "failed")), ".0f"),
        cell(lambda tool: tool["seconds"], ".1f"),
        f"{theirs['seconds'] / ours['seconds']:.1f}×",
    ]
    return f"| {name} | {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
