"""TextAttack's flags. They are hidden from `--help`, and `translate` turns them into our own options."""

from __future__ import annotations

import argparse
import json
import os
from typing import Any

from attacktrain.cli import inputs, textattack_models
from attacktrain.errors import UsageError
from attacktrain.task_specs import CLASSIFICATION, REGRESSION

DROPPED_COMMANDS = {
    "attack-resume": "A pickled checkpoint can run code, so it is never loaded. Attack with --output results.jsonl, "
    "and repeat that command with --resume to go on.",
    "benchmark-recipe": "Use `attacktrain eval --recipe NAME`.",
}
_SWITCH: dict[str, Any] = {"action": "store_true"}
_OPTIONAL_PATH: dict[str, Any] = {"nargs": "?", "const": ""}
LOGS: dict[str, dict[str, Any]] = {
    "--log-to-txt -l": _OPTIONAL_PATH,
    "--log-to-csv": _OPTIONAL_PATH,
    "--log-summary-to-json": _OPTIONAL_PATH,
    "--csv-coloring-style": {},
    "--log-to-visdom": _OPTIONAL_PATH,
    "--log-to-wandb": {"nargs": "?", "const": {"project": "textattack"}, "type": json.loads},
    "--enable-advance-metrics": _SWITCH,
    "--checkpoint-interval": {"type": int},
    "--checkpoint-dir": {},
}
_DATA: dict[str, dict[str, Any]] = {
    "--dataset-from-huggingface": {"dest": "dataset"},
    "--dataset-from-file": {},
    "--dataset-by-model": {},
    "--filter-by-labels": {"nargs": "+"},
}
_FLAGS: dict[str, dict[str, dict[str, Any]]] = {
    "attack": {
        **_DATA,
        **LOGS,
        "--model-from-huggingface": {"dest": "model"},
        "--attack-recipe": {"dest": "recipe"},
        "--attack-from-file": {},
        "--search-method --search -s": {},
        "--transformation": {},
        "--constraints": {"nargs": "*"},
        "--goal-function -g": {},
        "--disable-stdout": _SWITCH,  # No result is printed there in any case.
        "--model-batch-size": {"type": int},
        "--model-cache-size": {"type": int},
        "--constraint-cache-size": {"type": int},
        "--num-workers-per-device": {"type": int},
    },
    "eval": {
        **_DATA,
        "--model-from-huggingface": {"dest": "model", "action": "append"},
        "--num-examples-offset -o": {"type": int},
        "--model-batch-size --batch-size": {"type": int},
    },
    "peek-dataset": _DATA,
    "train": {
        "--model-name-or-path": {"dest": "model"},
        "--model-num-labels": {"type": int},
        "--attack": {"dest": "recipe"},
        "--task-type": {"dest": "task", "choices": (CLASSIFICATION.name, REGRESSION.name)},
        "--dataset-from-file": {},
        "--dataset-train-split": {"dest": "dataset_split"},
        "--dataset-eval-split": {},
        "--filter-train-by-labels": {"nargs": "+"},
        "--filter-eval-by-labels": {"nargs": "+"},
        "--attack-num-workers-per-device": {"type": int},
    },
    "augment": {
        "--input-csv": {"dest": "dataset"},
        "--output-csv": {"dest": "output"},
        "--input-column --i": {"dest": "text_column"},
        "--p": {"dest": "pct_words_to_swap", "type": float},
        "--t": {"dest": "transformations_per_example", "type": int},
        "--high_yield": _SWITCH,
        "--fast_augment": _SWITCH,
        "--enable_advanced_metrics": _SWITCH,
    },
}
_NO_EFFECT = {
    "Answers are kept until their example's search ends.": ("model_cache_size", "constraint_cache_size"),
    "One process fills a device's batches.": ("num_workers_per_device", "attack_num_workers_per_device"),
    "Up to --transformations-per-example different variants are always made.": ("high_yield", "fast_augment"),
}
_NEEDS = {"csv_coloring_style": "log_to_csv", "checkpoint_dir": "checkpoint_interval"}


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    for names, details in _FLAGS.get(command, {}).items():
        parser.add_argument(*names.split(), default=argparse.SUPPRESS, help=argparse.SUPPRESS, **details)
    if command in _FLAGS:
        parser.epilog = "TextAttack's flags for this command work too; see 'Moving from TextAttack' in the manual."


def log_options(args: argparse.Namespace) -> dict[str, Any]:
    names = (flags.split()[0].lstrip("-").replace("-", "_") for flags in LOGS)
    return {name: getattr(args, name) for name in names if name in args}


def translate(args: argparse.Namespace) -> None:
    """Afterwards `model` is a name that loads, and `dataset` is a source that `load_examples` takes."""
    if args.command not in _FLAGS:
        return
    _warn_of_no_effect(args)
    if getattr(args, "model_batch_size", 1) < 1:
        raise UsageError(f"The batch size must be above 0, not {args.model_batch_size}.")
    sources = [name for name in ("dataset", "dataset_from_file", "dataset_by_model") if name in args.typed]
    if len(sources) > 1:
        raise UsageError(f"{' and '.join(map(inputs.flag, sources))} each name the data. Give one.")
    if "dataset_from_file" in args:
        _read_module(args)
    elif "^" in args.dataset and not os.path.exists(args.dataset):
        args.dataset, *rest = args.dataset.split("^", 2)
        for name, value in zip(("subset", "dataset_split"), rest):
            setattr(args, name, getattr(args, name) or (None if value in ("", "None") else value))
    textattack_models.translate(args, implies_data=not sources and not getattr(args, "interactive", False))
    if "[" in (args.dataset_split or ""):
        from attacktrain.compat.datasets import sliced

        args.dataset = sliced(args.dataset, args.subset, args.dataset_split)
    if args.command == "train":
        _choose_training_rows(args)
    else:
        _choose_rows(args)


def _warn_of_no_effect(args: argparse.Namespace) -> None:
    idle = [(name, reason) for reason, names in _NO_EFFECT.items() for name in names if name in args]
    idle += [(a, f"It goes with {inputs.flag(b)}.") for a, b in _NEEDS.items() if a in args and b not in args]
    for name, reason in idle:
        from attacktrain.reporting.terminal import warn

        warn(f"{inputs.flag(name)} has no effect here. {reason}")


def _read_module(args: argparse.Namespace) -> None:
    path, _, name = args.dataset_from_file.partition("^")
    wanted = f"{name}train_dataset" if args.command == "train" else name or "dataset"
    variables = inputs.run_file(path, wanted)
    args.dataset = variables[wanted]
    if args.command == "train":
        args.eval_dataset = args.eval_dataset or variables.get(f"{name}eval_dataset")


def _choose_rows(args: argparse.Namespace) -> None:
    has_offset = args.command == "eval" and "num_examples_offset" in args
    if "filter_by_labels" not in args and not has_offset:
        return
    from attacktrain.data import load_examples

    args.dataset = load_examples(args.dataset, inputs.data_options(args), args.dataset_split)
    if "filter_by_labels" in args:
        args.dataset = args.dataset.keep_labels(args.filter_by_labels)
    if has_offset:
        from attacktrain.evaluation.attacker import from_offset
        from attacktrain.evaluation.eval_args import EvalArgs

        count = getattr(args, "num_examples", EvalArgs.num_examples)
        args.dataset = from_offset(args.dataset, args.num_examples_offset)[: count if count > 0 else None]


def _choose_training_rows(args: argparse.Namespace) -> None:
    if not args.typed & {"dataset_eval_split", "filter_train_by_labels", "filter_eval_by_labels"}:
        return
    from attacktrain.data import Splits, load_examples, load_splits
    from attacktrain.data.sources import find_splits
    from attacktrain.training.setup import load_validation

    options = inputs.data_options(args)
    if "dataset_eval_split" in args and (args.eval_dataset is not None or "" in find_splits(args.dataset, options)):
        raise UsageError("--dataset-eval-split picks a split of a folder or hub data set, in place of --eval-dataset.")
    if "dataset_eval_split" in args or args.dataset_split not in (None, "train"):
        splits = Splits(load_examples(args.dataset, options, args.dataset_split or "train"))
    else:
        splits = load_splits(args.dataset, options)
    train, validation, test = splits
    if "dataset_eval_split" in args:
        validation = load_examples(args.dataset, options, args.dataset_eval_split)
    elif args.eval_dataset is not None:
        validation = load_validation(args.eval_dataset, options)
    if "filter_train_by_labels" in args:
        train = train.keep_labels(args.filter_train_by_labels)
    if "filter_eval_by_labels" in args:
        if validation is None:
            raise UsageError("--filter-eval-by-labels needs validation rows. Name them with --eval-dataset.")
        validation, test = (rows and rows.keep_labels(args.filter_eval_by_labels) for rows in (validation, test))
    args.dataset, args.eval_dataset, args.test_dataset = train, validation, test
