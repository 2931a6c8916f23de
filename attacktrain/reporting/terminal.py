"""Results as plain text. Nothing from the data reaches a terminal without `terminal_safe`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tqdm.auto import tqdm

from attacktrain.messages import terminal_safe
from attacktrain.messages import warn as warn
from attacktrain.reporting.results import AttackResult
from attacktrain.tags import is_tagged, runs_of

_CONTEXT_CHARACTERS = 120


def progress(total: int, description: str, unit: str, shown: bool = True, initial: int = 0) -> Any:
    """A bar on stderr that shows the time left; a widget in a notebook; nothing in a log."""
    hidden = None if shown else True  # With None, tqdm asks whether it writes to a terminal.
    return tqdm(total=total, initial=initial, desc=description, unit=unit, disable=hidden, leave=False, mininterval=1)


def marked(result: AttackResult) -> str:
    """The text with each edit shown as [old → new]. Long stretches without an edit are shortened."""

    def shown(old: str, new: str | None) -> str:
        if new is not None:
            return f"[{old} → {new}]"
        half = _CONTEXT_CHARACTERS // 2
        return old if len(old) <= _CONTEXT_CHARACTERS else f"{old[:half]} … {old[-half:]}"

    fields = ("".join(shown(*segment) for segment in result.segments(i)) for i in range(result.num_fields))
    return terminal_safe(" | ".join(fields))


def name_of(value: Any, label_names: Sequence[str] | None = None) -> Any:
    """A label or an output in words: a class's name, the names of a row's labels, or a tagged text's entities."""
    if is_tagged(value):
        return ", ".join(f"{words} ({kind})" for words, kind in runs_of(value) if kind) or "no entity"
    if isinstance(value, list) and all(isinstance(mark, int) for mark in value):
        value = [label_names[at] if label_names else at for at, mark in enumerate(value) if mark > 0]
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "no label"
    return label_names[value] if label_names and isinstance(value, int) else value


def describe_result(result: AttackResult, label_names: Sequence[str] | None = None) -> str:
    def name(output: object) -> str:
        return cell(name_of(output, label_names))

    if result.status == "succeeded":
        return f"{name(result.original_output)} → {name(result.perturbed_output)}: {marked(result)}"
    return f"{result.status} ({result.stop_reason}): {marked(result)}"


def cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else terminal_safe(value)


def table(rows: Sequence[Sequence[Any]]) -> str:
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(text.ljust(width) for text, width in zip(row, widths)).rstrip() for row in cells)


def describe_profile(profile: Mapping[str, Any]) -> str:
    line = "Time: " + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in profile["seconds"].items())
    if profile["batches"]:
        line += (
            f". {profile['batches']} batches, {profile['batch_fill']:.0%} full "
            f"({profile['tokens_per_batch']} tokens each), {profile['padding']:.0%} padding"
        )
    return line + "."


def describe_provenance(made_by: Mapping[str, object]) -> str:
    return terminal_safe(", ".join(f"{k.replace('_', ' ')} {v}" for k, v in made_by.items() if v is not None))
