"""`attacktrain train`."""

from __future__ import annotations

import argparse
from typing import Any

from attacktrain.cli import inputs
from attacktrain.cli.flags import add_options, given
from attacktrain.errors import UsageError
from attacktrain.training.args import TrainingArgs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model_options(parser, help="a hub name, a folder, lstm or cnn (default: all-MiniLM-L6-v2)")
    inputs.add_data_options(parser)
    parser.add_argument(
        "--eval-dataset", help="validation rows (default: the data set's own, else held out from train)"
    )
    parser.add_argument(
        "--num-examples", "-n", type=int, default=-1, metavar="N", help="train on a seeded sample of N rows"
    )
    inputs.add_recipe_options(
        parser, "the attack to train against, or a mix as a,b; `none` trains clean and scores under textfooler"
    )
    add_options(parser, "training", TrainingArgs)


def run(args: argparse.Namespace) -> dict[str, Any]:
    training_args = TrainingArgs(**given(args, TrainingArgs))
    if args.num_examples < -1 or args.num_examples in (0, 1):
        raise UsageError(f"--num-examples takes a count from 2, or -1 for every row, not {args.num_examples}.")

    from attacktrain.training.setup import DEFAULT_MODEL, TrainingData
    from attacktrain.training.trainer import Trainer

    args.model = args.model or DEFAULT_MODEL
    trains_clean = args.recipe.lower() == "none"
    attacks = inputs.build_recipes(args, ["textfooler"] if trains_clean else args.recipe.split(","))
    trainer = Trainer(
        attack=None if trains_clean else attacks,
        eval_attack=attacks[0],
        train_dataset=TrainingData(args.dataset, args.dataset_split, args.num_examples),
        eval_dataset=args.eval_dataset,
        training_args=training_args,
        data_options=inputs.data_options(args),
        **inputs.model_arguments(args),
    )
    return trainer.train()
