"""`attacktrain train`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from attacktrain.cli import config, inputs
from attacktrain.cli.flags import add_options, given
from attacktrain.errors import UsageError
from attacktrain.training.args import TrainingArgs

_NOT_STORED = ("output_dir", "resume")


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
        parser,
        "the attack to train against, or a mix as a,b; `none` trains clean and scores under textfooler",
        "everyday",
    )
    add_options(parser, "training", TrainingArgs)


def run(args: argparse.Namespace) -> dict[str, Any]:
    training_args = TrainingArgs(**given(args, TrainingArgs))
    if args.num_examples < -1 or args.num_examples in (0, 1):
        raise UsageError(f"--num-examples takes a count from 2, or -1 for every row, not {args.num_examples}.")

    from attacktrain.training.run.migrations import recipe_of
    from attacktrain.training.setup import DEFAULT_MODEL, TrainingData
    from attacktrain.training.trainer import Trainer

    if "recipe" not in args.typed and training_args.resume and training_args.output_dir:
        args.recipe = recipe_of(Path(training_args.output_dir)) or args.recipe
    defaults = {"recipe": args.recipe}
    if not args.model and not args.model_from_file:
        args.model = defaults["model"] = DEFAULT_MODEL
    trains_clean = args.recipe.lower() == "none"
    attacks = inputs.build_recipes(args, ["textfooler"] if trains_clean else inputs.recipe_names(args.recipe))
    trainer = Trainer(
        attack=None if trains_clean else attacks,
        eval_attack=attacks[0],
        train_dataset=TrainingData(args.dataset, args.dataset_split, args.num_examples),
        eval_dataset=args.eval_dataset,
        test_dataset=getattr(args, "test_dataset", None),
        training_args=training_args,
        data_options=inputs.data_options(args),
        **inputs.model_arguments(args),
    )
    if "model_num_labels" in args and args.model_num_labels != trainer.network.num_outputs:
        raise UsageError(
            f"--model-num-labels is {args.model_num_labels}, but the labels and the model give a head of "
            f"{trainer.network.num_outputs}. Leave it out."
        )
    trainer.command = defaults | {key: value for key, value in args.options.items() if key not in _NOT_STORED}
    if args.config and isinstance(stored := config.read(args.config).get("data"), dict):
        _warn_of_other_rows(stored, trainer)
    return trainer.train()


def _warn_of_other_rows(stored: dict[str, Any], trainer: Any) -> None:
    from attacktrain.reporting.terminal import warn
    from attacktrain.training.report.summary import content_of

    splits = {"train": trainer.train_dataset, "validation": trainer.eval_dataset, "test": trainer.test_dataset}
    for name, rows in splits.items():
        if (stored.get(name) or {}).get("content") != (rows and content_of(rows)):
            warn(f"The {name} rows are not those of the run that --config names.")
