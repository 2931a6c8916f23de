"""`attacktrain list`."""

from __future__ import annotations

import argparse
import inspect
from importlib import import_module
from typing import Any

_REGISTRIES = {
    "recipes": ("recipes", "RECIPES"),
    "augmenters": ("recipes.augmenters", "AUGMENTERS"),
    "methods": ("training.methods", "METHODS"),
    "tasks": ("task_specs", "TASKS"),
    "models": ("cli.textattack_models", "MODELS"),
}
_PARTS = ("searches", "transformations", "constraints", "goals")
_TEXTATTACK_NAMES = {
    "attack-recipes": "recipes",
    "augmentation-recipes": "augmenters",
    "search-methods": "searches",
    "goal-functions": "goals",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kind",
        nargs="?",
        default="recipes",
        type=lambda typed: _TEXTATTACK_NAMES.get(typed, typed),
        choices=[*_REGISTRIES, *_PARTS],
        help="what to list (default: recipes)",
    )
    parser.add_argument("--plain", action="store_true", help="the names alone")


def _descriptions(kind: str) -> dict[str, str]:
    if kind in _PARTS:
        parts = import_module(f"attacktrain.attacks.{kind}")
        return {name: (inspect.getdoc(getattr(parts, name)) or "").partition("\n")[0] for name in parts.__all__}
    module, name = _REGISTRIES[kind]
    registry = getattr(import_module(f"attacktrain.{module}"), name)
    return {name: entry if isinstance(entry, str) else "" for name, entry in registry.items()}


def run(args: argparse.Namespace) -> dict[str, Any]:
    descriptions = _descriptions(args.kind)
    if not args.json:
        width = max(map(len, descriptions))
        for name, description in descriptions.items():
            print(name if args.plain else f"{name:{width}}  {description}".rstrip())
    return {"names": list(descriptions), "descriptions": descriptions}
