"""Dataclass fields that are also command-line flags, so that each option is declared once."""

from __future__ import annotations

from dataclasses import field
from typing import Any


def option(default: Any, help: str, kind: Any = None, metavar: str | None = None, aliases: tuple[str, ...] = ()) -> Any:
    """`kind` parses the flag's value, where the field's annotation does not say how."""
    return field(default=default, metadata={"help": help, "kind": kind, "metavar": metavar, "aliases": aliases})
