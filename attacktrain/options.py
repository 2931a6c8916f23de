"""Options as users type them: dataclass fields that are also flags, and the arguments after a `^`."""

from __future__ import annotations

import ast
import inspect
import textwrap
from dataclasses import field, fields
from typing import Any, TypeVar

from attacktrain.errors import UsageError

T = TypeVar("T")


def option(
    default: object,
    help: str,
    kind: object = None,
    metavar: str | None = None,
    aliases: tuple[str, ...] = (),
    joins: bool = False,
) -> Any:
    """`kind` parses the flag's value, where the field's annotation does not say how.

    A flag that `joins` may be repeated, and its values are then joined by commas.
    """
    return field(
        default=default, metadata={"help": help, "kind": kind, "metavar": metavar, "aliases": aliases, "joins": joins}
    )


def documented(settings: type[T]) -> type[T]:
    """Adds each option's help to a dataclass's docstring, so that `--help` and `help()` say the same."""
    options = (setting for setting in fields(settings) if "help" in setting.metadata)  # type: ignore[arg-type]
    lines = (
        textwrap.fill(f"{setting.name}: {setting.metadata['help']}", 112, subsequent_indent="    ")
        for setting in options
    )
    settings.__doc__ = f"{inspect.getdoc(settings)}\n\nArgs:\n" + textwrap.indent("\n".join(lines), "    ")
    return settings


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
