"""`attacktrain attack`."""

from __future__ import annotations

import argparse
from collections import deque
from dataclasses import replace
from typing import Any

from attacktrain.cli import inputs, interactive, textattack_flags, textattack_parts
from attacktrain.cli.flags import add_options, given
from attacktrain.cli.served import add_served_options
from attacktrain.evaluation.attack_args import AttackArgs
from attacktrain.filters import options as filter_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model_options(parser)
    inputs.add_repair_option(parser)
    add_served_options(parser)
    inputs.add_data_options(parser)
    inputs.add_recipe_options(parser)
    add_options(parser, "run", AttackArgs)
    parser.add_argument("--interactive", action="store_true", help="attack lines as they are typed, not a data set")


def run(args: argparse.Namespace) -> dict[str, Any]:
    settings = AttackArgs(**given(args, AttackArgs))
    model = inputs.model_arguments(args)
    logs: Any = textattack_flags.log_options(args)
    if args.interactive:
        interactive.refuse_file_options(args, *logs, *filter_options.NAMES)
    if logs:
        from attacktrain import compat

        shared: dict[str, Any] = {name: getattr(settings, name) for name in ("output", "random_seed", "silent")}
        logs = compat.AttackArgs(**logs, **shared, disable_stdout=True).with_checkpoint()
        settings = replace(settings, output=logs.output)
    if args.typed & textattack_parts.FLAGS:
        attack, settings, model = textattack_parts.build(args, settings, model)
    else:
        attack = inputs.build_recipe(args, args.recipe)
    if args.interactive:
        return interactive.run(args, attack, settings, model)

    from attacktrain.evaluation.attacker import Attacker
    from attacktrain.training.randomness import seeded_rng

    options = inputs.data_options(args)
    attacker = Attacker(attack, args.dataset, settings, data_options=options, split=args.dataset_split, **model)
    try:
        with compat.attacker.logged(attacker, logs) if logs else seeded_rng(settings.random_seed):
            deque(attacker.stream(), maxlen=0)
    except KeyboardInterrupt:
        if settings.output:
            raise KeyboardInterrupt(
                f"Interrupted. {settings.output} holds the results so far; add --resume to go on."
            ) from None
        raise
    return attacker.summary()
