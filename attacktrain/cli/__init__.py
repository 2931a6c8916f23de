"""The `attacktrain` command. Each subcommand is a module with `add_arguments(parser)` and `run(args) -> dict`."""

from __future__ import annotations

import argparse
import io
import json
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from attacktrain.cli import config, inputs, textattack_flags
from attacktrain.cli.help import about_unknown, add_help
from attacktrain.errors import RunError, UsageError, explaining_memory, on_command_line
from attacktrain.messages import terminal_safe

__all__ = ["main"]

COMMANDS = {
    "train": "train a model against an attack",
    "attack": "attack a model on a data set",
    "eval": "measure and compare the robustness of models",
    "predict": "write a model's answer for each row of a data set",
    "augment": "write variants of each row of a data set",
    "trim-vocab": "shrink a model and its tokenizer to a corpus",
    "list": "show the recipes, augmenters, methods and parts",
    "peek-dataset": "show how a data set is read",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="attacktrain", description="Make NLP models robust.", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        module = import_module(f"{__name__}.{name.replace('-', '_')}")
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose.capitalize() + ".",
            usage=None if name == "list" else "%(prog)s [options]",
            add_help=False,
            allow_abbrev=False,
        )
        add_help(command, name)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object on stdout, and nothing else")
        if name != "list":
            command.add_argument(
                "--config",
                metavar="FILE",
                help="options from a YAML or JSON file, or a run to repeat; flags override it",
            )
        textattack_flags.add_arguments(command, name)
        command.set_defaults(run=module.run)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The arguments, in which `typed` has the names that were given and `options` what a run stores of them."""
    parser, name = build_parser(), argv[0] if argv else ""
    if name in textattack_flags.DROPPED_COMMANDS:
        raise UsageError(f"There is no `{name}`. {textattack_flags.DROPPED_COMMANDS[name]}")
    if name not in COMMANDS:
        return parser.parse_args(argv)
    command = next(action for action in parser._actions if action.dest == "command").choices[name]  # type: ignore[index]
    words = config.with_config(command, argv[1:])
    args, unknown = parser.parse_known_args([name, *words])
    if unknown:
        command.error(terminal_safe(about_unknown(command, unknown)))
    args.typed = config.typed(command, words)
    args.options = {key: getattr(args, key) for key in sorted(args.typed - {"config", "json"})}
    return args


@on_command_line()
def main(argv: Sequence[str] | None = None) -> int:
    """Exits 2 for a user's mistake, 1 for a run that could not go on, and 130 when interrupted."""
    argv = [*(sys.argv[1:] if argv is None else argv)]  # Here `list` is the command's module, once imported.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it has no code for most of Unicode.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("attacktrain"), logging.StreamHandler(sys.stderr)
    logger.addHandler(handler)
    try:
        args = parse(argv)
        inputs.refuse_output_over_input(args)
        if getattr(args, "parallel", False):
            from attacktrain.cli.parallel import run_on_each_gpu

            if (status := run_on_each_gpu(argv)) is not None:
                return status
        with redirect_stdout(sys.stderr if args.json else sys.stdout), explaining_memory():
            textattack_flags.translate(args)
            outcome = args.run(args)
        if args.json and os.environ.get("RANK", "0") == "0":
            print(json.dumps(outcome))
        return int(outcome.get("passed") is False)
    except (UsageError, RunError) as error:
        print(f"attacktrain: error: {terminal_safe(error, keep_newlines=True)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as interrupt:
        print(terminal_safe(str(interrupt) or "Interrupted."), file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
