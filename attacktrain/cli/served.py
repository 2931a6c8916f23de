"""The flags of a model behind a chat endpoint."""

from __future__ import annotations

import argparse
from typing import Any

from attacktrain.cli.flags import add_options, given
from attacktrain.errors import UsageError
from attacktrain.served_args import ServedArgs, is_address


def add_served_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--served-model", metavar="NAME", help="the model's name, where --model is an endpoint's URL")
    add_options(parser, "served model", ServedArgs)


def with_served_models(args: argparse.Namespace, prompt: str | None) -> Any:
    """`--model`, one or several, with a victim in place of each address."""
    models, settings = args.model if isinstance(args.model, list) else [args.model], given(args, ServedArgs)
    if not any(map(is_address, models)):
        if args.served_model or settings:
            flag = next(iter(settings), "served_model").replace("_", "-")
            raise UsageError(f"--{flag} is for an endpoint. Give its address, as in --model http://localhost:8000/v1.")
        return args.model
    if not (args.served_model and prompt and args.label_words):
        raise UsageError("An endpoint needs --served-model, a --prompt with {text} in it, and --label-words.")
    from attacktrain.models.victims.served.classifier import ServedClassifier

    rest = args.served_model, prompt, args.label_words, ServedArgs(**settings)
    victims = [ServedClassifier(model, *rest) if is_address(model) else model for model in models]
    return victims if isinstance(args.model, list) else victims[0]
