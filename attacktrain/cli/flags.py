"""Flags from the dataclasses that declare them, and back."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from dataclasses import fields
from typing import Any


def count_or_fraction(typed: str) -> int | float:
    try:
        return int(typed)
    except ValueError:
        return float(typed)


_PARSERS = {"int": int, "float": float, "str": str, "int | float": count_or_fraction}
_METAVARS = {"int": "N", "float": "X", "int | float": "N|FRACTION"}


class Join(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, ",".join(filter(None, [getattr(namespace, self.dest, None), value])))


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
            details = {"action": "store_true" if field.default is False else argparse.BooleanOptionalAction}
        elif field.metadata["joins"]:
            details["action"] = Join
        elif kind.startswith("Sequence"):
            details["action"] = "append"
        shown = "" if field.default in (None, ()) or field.default is False else f" (default: {field.default})"
        names = [f"--{field.name.replace('_', '-')}", *field.metadata["aliases"]]
        help = (field.metadata["help"] + shown).replace("%", "%%")
        group.add_argument(*names, dest=field.name, default=argparse.SUPPRESS, help=help, **details)


def given(args: argparse.Namespace, settings: type) -> dict[str, Any]:
    """The fields of `settings` that were given on the command line."""
    return {field.name: getattr(args, field.name) for field in fields(settings) if hasattr(args, field.name)}
