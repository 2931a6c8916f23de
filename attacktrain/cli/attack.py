"""`attacktrain attack`."""

from __future__ import annotations

import argparse
from collections import deque
from typing import Any

from attacktrain.cli import inputs, interactive
from attacktrain.cli.flags import add_options, given
from attacktrain.evaluation.attack_args import AttackArgs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model_options(parser)
    inputs.add_data_options(parser)
    inputs.add_recipe_options(parser)
    add_options(parser, "run", AttackArgs)
    parser.add_argument("--interactive", action="store_true", help="attack lines as they are typed, not a data set")


def run(args: argparse.Namespace) -> dict[str, Any]:
    attack_args = AttackArgs(**given(args, AttackArgs))
    model = inputs.model_arguments(args)
    if args.interactive:
        return interactive.run(args, attack_args, model)

    from attacktrain.evaluation.attacker import Attacker

    attack = inputs.build_recipe(args, args.recipe)
    options = inputs.data_options(args)
    attacker = Attacker(attack, args.dataset, attack_args, data_options=options, split=args.dataset_split, **model)
    try:
        deque(attacker.stream(), maxlen=0)
    except KeyboardInterrupt:
        if attack_args.output:
            raise KeyboardInterrupt(
                f"Interrupted. {attack_args.output} holds the results so far; add --resume to go on."
            ) from None
        raise
    return attacker.summary()
