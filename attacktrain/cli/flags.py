"""Flags from the dataclasses that declare them, and back."""

from __future__ import annotations

import argparse
import ast
from collections.abc import Collection
from dataclasses import fields
from typing import Any

from attacktrain.errors import UsageError


def name_and_arguments(typed: str) -> tuple[str, list[Any], dict[str, Any]]:
    """Reads `name^1,key='value'`. The values are Python literals, and nothing is evaluated."""
    name, _, arguments = typed.partition("^")
    try:
        call = ast.parse(f"f({arguments}\n)", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and all(k.arg for k in call.keywords):
            keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
            return name.strip(), [ast.literal_eval(value) for value in call.args], keywords
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        pass
    raise UsageError(f"Cannot read {typed!r}. After the ^ come plain values, as in \"name^count=3,kind='unk'\".")


def count_or_fraction(typed: str) -> int | float:
    try:
        return int(typed)
    except ValueError:
        return float(typed)


_PARSERS = {"int": int, "float": float, "str": str, "int | float": count_or_fraction}
_METAVARS = {"int": "N", "float": "X", "int | float": "N|FRACTION"}


def add_options(parser: argparse.ArgumentParser, title: str, settings: type, skip: Collection[str] = ()) -> None:
    """A flag for each field made by `option`. One that is not given stays out of the parsed arguments."""
    group = parser.add_argument_group(title)
    for field in fields(settings):
        if "help" not in field.metadata or field.name in skip:
            continue
        kind = str(field.type).removesuffix(" | None")
        details: dict[str, Any] = {"type": field.metadata["kind"] or _PARSERS.get(kind, str)}
        details["metavar"] = field.metadata["metavar"] or _METAVARS.get(kind, "NAME")
        if kind == "bool":
            details = {"action": argparse.BooleanOptionalAction if field.default else "store_true"}
        elif kind.startswith("Sequence"):
            details["action"] = "append"
        shown = "" if field.default in (None, ()) or field.default is False else f" (default: {field.default})"
        names = [f"--{field.name.replace('_', '-')}", *field.metadata["aliases"]]
        help = (field.metadata["help"] + shown).replace("%", "%%")
        group.add_argument(*names, dest=field.name, default=argparse.SUPPRESS, help=help, **details)


def given(args: argparse.Namespace, settings: type) -> dict[str, Any]:
    """The fields of `settings` that were given on the command line."""
    return {field.name: getattr(args, field.name) for field in fields(settings) if hasattr(args, field.name)}
