"""`attacktrain eval`."""

from __future__ import annotations

import argparse
from typing import Any

from attacktrain.cli import inputs
from attacktrain.cli.flags import add_options, given
from attacktrain.cli.served import add_served_options
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.recipes.options import RecipeOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model_options(parser, action="append", help="a hub name or a folder; repeat it to compare models")
    inputs.add_repair_option(parser)
    add_served_options(parser)
    inputs.add_data_options(parser)
    add = parser.add_argument
    add("--train-dataset", help="leave out rows that are also in this data set (a run's folder knows its own)")
    add("--suite", help="a fixed set of attacks: standard (the default), or guard for a filter")
    add("--recipe", "-r", metavar="A[,B]", help="these attacks in place of a suite; `none` for clean figures alone")
    add_options(parser, "recipe", RecipeOptions)
    add_options(parser, "evaluation", EvalArgs)


def run(args: argparse.Namespace) -> dict[str, Any]:
    eval_args = EvalArgs(**given(args, EvalArgs))
    model = inputs.model_arguments(args)

    from attacktrain.evaluation.evaluate import evaluate

    options = {key: value for key, value in given(args, RecipeOptions).items() if key != "device"}
    attacks: Any = None
    if args.recipe is not None and "^" in args.recipe:  # The recipe is built here, with the options in it.
        attacks, options = [inputs.build_recipe(args, args.recipe)], {}
    elif args.recipe is not None:
        attacks = [] if args.recipe.lower() == "none" else args.recipe.split(",")
    try:
        return evaluate(
            model.pop("model"),
            args.dataset if eval_args.cases is None or "dataset" in args.typed else None,
            eval_args,
            suite=args.suite,
            attacks=attacks,
            recipe_options=options,
            train_dataset=args.train_dataset,
            data_options=inputs.data_options(args),
            split=args.dataset_split,
            **model,
        ).to_dict()
    except KeyboardInterrupt:
        if eval_args.output_dir:
            raise KeyboardInterrupt(f"Interrupted. Add --resume to go on from {eval_args.output_dir}.") from None
        raise
