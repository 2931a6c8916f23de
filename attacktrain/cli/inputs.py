"""The model, data and attack options that every command shares."""

from __future__ import annotations

import argparse
import os
import re
import runpy
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attacktrain.cli.flags import add_options, given
from attacktrain.cli.served import with_served_models
from attacktrain.data.options import DataOptions
from attacktrain.errors import UsageError
from attacktrain.options import name_and_arguments
from attacktrain.recipes.options import RecipeOptions
from attacktrain.task_specs import TASKS

if TYPE_CHECKING:
    from attacktrain.attacks import Attack

_OUTPUTS = "output report junit save_cases save_changes table log_to_csv log_to_txt log_summary_to_json"
_INPUTS = (
    "dataset eval_dataset test_dataset train_dataset lexicon stopwords entities config model_from_file "
    "dataset_from_file calibration_dataset cases unlabelled_dataset"
)
_OPTIONAL_MODEL_OPTIONS = ("prompt", "label_words", "label_thresholds")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    add = group.add_argument
    add("--dataset", default="demo", help="a file, a folder of splits, a hub name, or demo (the default)")
    add("--dataset-split", metavar="NAME", help="which split of a folder or hub data set to read")
    add("--subset", metavar="NAME", help="the configuration of a hub data set")
    add("--text-column", metavar="A[,B]", help="names, or positions from 0")
    add(
        "--label-column",
        metavar="C",
        help="a name or a position from 0; A,B,C for a yes/no column for each label; or none",
    )
    add("--no-header", action="store_true", help="the first row is data")
    add("--separator", metavar="CHAR", help="between cells; 'tab' or 'space' for those")
    add("--quote-char", metavar="CHAR", help="around cells, or 'none'")
    add("--encoding", metavar="NAME", help="of a file that is not UTF-8, such as cp1252")
    add("--entity-types", metavar="A=B[,C=O]", help="rename the types in tagged data to the model's; O drops one")
    add("--task", choices=list(TASKS), help="inferred where the model and the labels settle it")


def data_options(args: argparse.Namespace, labelled: bool = True) -> DataOptions:
    return DataOptions(
        text_columns=args.text_column and tuple(name.strip() for name in args.text_column.split(",")),
        labelled=labelled,
        entity_types=args.entity_types,
        **{
            name: getattr(args, name)
            for name in ("label_column", "no_header", "separator", "quote_char", "encoding", "subset", "task")
        },
    )


def refuse_output_over_input(args: argparse.Namespace) -> None:
    """Whatever the command, and by whatever path or link the two are named."""

    def paths(names: str) -> list[tuple[str, Path]]:
        typed = ((name, getattr(args, name, None)) for name in names.split())
        return [(name, Path(os.path.expanduser(value))) for name, value in typed if value and isinstance(value, str)]

    for output, written in paths(_OUTPUTS):
        if not os.path.isfile(written):
            continue
        for source, read in paths(_INPUTS):
            is_split = os.path.isdir(read) and re.match(r"(?i)train|val|dev|eval|test", written.name)
            if os.path.exists(read) and os.path.samefile(read, written.parent if is_split else written):
                raise UsageError(
                    f"{written} already exists, and {flag(source)} reads it. Choose another {flag(output)}."
                )


def add_model_options(parser: argparse.ArgumentParser, **model_flag: Any) -> None:
    group = parser.add_argument_group("model")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--model", **{"help": "a hub name, a folder, or a run's saved model", **model_flag})
    source.add_argument(
        "--model-from-file", metavar="FILE.py", help="a Python file that defines `model`, and `tokenizer` if needed"
    )
    group.add_argument(
        "--model-max-length", type=int, metavar="N", help="cut texts at this many tokens (default: the model's limit)"
    )
    group.add_argument(
        "--source-prefix", metavar="TEXT", help="goes before each input of a generative model, as T5's task does"
    )
    group.add_argument(
        "--prompt", metavar="TEMPLATE", help="makes a language model a classifier; {text} marks the text"
    )
    group.add_argument("--label-words", metavar="A,B", help="its answer for each class, in the order of the classes")
    group.add_argument(
        "--label-thresholds",
        metavar="P|A=P,B=P",
        help="the probability above which a multi-label model gives a label (default: those tuned in training, or 0.5)",
    )
    group.add_argument("--parallel", action="store_true", help="start one process for each GPU")


def add_repair_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-repair-spelling", action="store_true", help="use the weights alone, as plain transformers loads them"
    )


def run_file(path: str, required: str) -> dict[str, Any]:
    """Runs a Python file that the user named for the purpose, and returns its variables."""
    path = os.path.expanduser(path)
    if not Path(path).is_file():
        raise UsageError(f"There is no file {path}.")
    sys.path.append(str(Path(path).resolve().parent))
    try:
        variables = runpy.run_path(path)
    except ModuleNotFoundError as error:
        if error.name != "textattack":
            raise
        raise UsageError(f"{path} imports textattack. In its imports, write attacktrain.compat instead.") from None
    if required not in variables:
        raise UsageError(f"{path} must define a variable called `{required}`.")
    return variables


def model_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments that name the model, for `Attacker`, `Trainer` and `load_victim`."""
    shared = {"max_length": args.model_max_length, "source_prefix": args.source_prefix}
    shared |= {name: value for name in _OPTIONAL_MODEL_OPTIONS if (value := getattr(args, name)) is not None}
    if args.prompt:
        shared["prompt"] = args.prompt.replace("\\n", "\n")  # A shell leaves it as two characters.
    if getattr(args, "no_repair_spelling", False):
        shared["repair_spelling"] = False
    if "model_batch_size" in args:
        shared["batch_size"] = args.model_batch_size
    if args.model_from_file:
        if args.model:
            raise UsageError("Name the model with --model or with --model-from-file, not both.")
        path, _, name = args.model_from_file.partition("^")
        variables = run_file(path, name or "model")
        found: dict[str, Any] = {
            key: variables[key] for key in ("tokenizer", "pad_id", "embedding") if key in variables
        }
        return {"model": variables[name or "model"], **found, **shared}
    if not args.model:
        raise UsageError("Name the model with --model or --model-from-file.")
    model = with_served_models(args, shared.get("prompt")) if "served_model" in args else args.model
    return {"model": model, **shared}


def add_recipe_options(
    parser: argparse.ArgumentParser,
    help: str = "the attack; see `attacktrain list recipes`",
    default: str = "textfooler",
) -> None:
    parser.add_argument("--recipe", "-r", default=default, help=f"{help} (default: {default})")
    add_options(parser, "recipe", RecipeOptions)


def recipe_names(typed: str) -> list[str]:
    """After a ^, commas part one recipe's arguments."""
    return [typed] if "^" in typed else typed.split(",")


def build_recipe(args: argparse.Namespace, name: str) -> Attack:
    return build_recipes(args, [name])[0]


def build_recipes(args: argparse.Namespace, names: list[str]) -> list[Attack]:
    from attacktrain.models.processes import Processes
    from attacktrain.recipes import as_attacks

    device = getattr(args, "device", None)
    options = {**given(args, RecipeOptions), "device": Processes.join(device).device_name(device)}
    if "^" not in names[0]:
        return as_attacks(names, **options)
    from attacktrain.compat.attack_recipes import build_recipe

    name, unnamed, arguments = name_and_arguments(names[0])
    if unnamed:
        raise UsageError(f"Name each argument of {name}, as in pruthi^max_num_word_swaps=2.")
    return [build_recipe(name, **(options | arguments))]
