"""Runs every recipe on one sample, and prints the table in docs/recipes.md. Loading is not timed."""

import argparse
import json
import time
from pathlib import Path

import torch

from attacktrain import AttackArgs, Attacker, build_attack, load_victim
from attacktrain.recipes import RECIPES
from attacktrain.reporting.terminal import marked

FOR_GENERATION = ("morpheus", "seq2sick")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a trained classifier")
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--recipes", nargs="+", default=[name for name in RECIPES if name not in FOR_GENERATION])
    parser.add_argument("--num-examples", type=int, default=30)
    parser.add_argument("--query-budget", type=int, default=2000)
    parser.add_argument("--examples", type=Path, help="a folder for each recipe's successes, to read")
    args = parser.parse_args()

    torch.set_num_threads(1)
    victim = load_victim(args.model, device="cpu")
    settings = AttackArgs(num_examples=args.num_examples, query_budget=args.query_budget, silent=True, device="cpu")
    print("| Recipe | Succeeded | Success rate | Words changed | Queries | Examples per second |\n" + "|---" * 6 + "|")
    for name in args.recipes:
        attacker = Attacker(build_attack(name, device="cpu"), args.dataset, settings, model=victim)
        start = time.process_time()
        results = attacker.attack_dataset()
        seconds, totals = time.process_time() - start, attacker.summary()
        if totals["errored"]:
            raise SystemExit(f"{name}: {totals['warnings'][0]}")
        attacked = totals["succeeded"] + totals["failed"]
        changed = f"{totals['mean_share_changed']:.1%}" if totals["succeeded"] else "-"
        print(
            f"| `{name}` | {totals['succeeded']} of {attacked} | {totals['success_rate']:.0%} | {changed} "
            f"| {totals['mean_queries']:.0f} | {len(results) / seconds:.3g} |",
            flush=True,
        )
        if args.examples:
            lines = [json.dumps(totals), *(marked(result) for result in results if result.status == "succeeded")]
            args.examples.mkdir(parents=True, exist_ok=True)
            (args.examples / f"{name}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
