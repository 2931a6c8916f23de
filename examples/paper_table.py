"""Defences by attacks by seeds, as a table for a paper. Run it again after a stop, and it goes on from there.

The sizes are a toy's. For real figures, name a real model and data set, and raise the counts.
"""

from attacktrain import EvalArgs, Trainer, TrainingArgs, evaluate
from attacktrain.data import load_examples

MODEL, SEEDS, ATTACKS = "cnn", (1, 2), ["synonyms", "deepwordbug"]
DEFENCES = {"plain": {}, "swaps": {"attack": "synonyms"}}
train, test = load_examples("demo", split="train").sample(200), load_examples("demo", split="validation")

runs = []
for name, defence in DEFENCES.items():
    for seed in SEEDS:
        runs.append(f"runs/{name}-{seed}")
        args = TrainingArgs(
            num_epochs=2, num_eval_adv_examples=8, random_seed=seed, output_dir=runs[-1], resume=True, silent=True
        )
        Trainer(MODEL, train_dataset=train, training_args=args, **defence).train()

tables = "table.md,table.csv,table.tex"
args = EvalArgs(num_examples=20, validity=False, table=tables, output_dir="runs/attacks", resume=True, silent=True)
evaluate(runs, test, args, attacks=ATTACKS)
with open("table.md", encoding="utf-8") as table:
    print(table.read())
