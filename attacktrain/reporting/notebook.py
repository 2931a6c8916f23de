"""Results as HTML for a notebook's cell. Every value from the data or the model goes through `shown`."""

from __future__ import annotations

import html
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult

MOST_ROWS = 50
# Inline and translucent, since notebooks strip style sheets and may be dark.
_OLD, _NEW = "background:rgba(220,50,50,.25)", "background:rgba(40,170,80,.3);text-decoration:none"


def in_notebook() -> bool:
    """Or in IPython's terminal: wherever the process outlives an interrupted call."""
    return "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None


def shown(value: object) -> str:
    """Jupyter would typeset what lies between two dollar signs, unless each has an element to itself."""
    return html.escape(terminal.cell(value)).replace("$", "<span>$</span>")


def marked(result: AttackResult) -> str:
    def segment(old: str, new: str | None) -> str:
        if new is None:
            return shown(old)
        return f'<del style="{_OLD}">{shown(old)}</del>' + (f' <ins style="{_NEW}">{shown(new)}</ins>' if new else "")

    return "<br>".join("".join(segment(*part) for part in result.segments(i)) for i in range(result.num_fields))


def _table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', map(shown, header))}</thead><tbody>{body}</tbody></table>"


def figures_table(records: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> str:
    header = [key.replace("_", " ") for key in keys]
    return _table(header, ([shown(record.get(key)) for key in keys] for record in records))


def results_table(results: Sequence[AttackResult], label_names: Sequence[str] | None = None) -> str:
    def name(output: object) -> str:
        return shown(terminal.name_of(output, label_names))

    def row(result: AttackResult) -> list[str]:
        status = result.status if result.status == "succeeded" else f"{result.status} ({result.stop_reason})"
        outputs = f"{name(result.original_output)} → {name(result.perturbed_output)}"
        return [shown(result.index), shown(status), name(result.label), outputs, marked(result), shown(result.queries)]

    table = _table(["row", "status", "label", "output", "text", "queries"], map(row, results[:MOST_ROWS]))
    more = len(results) - MOST_ROWS
    return (table if results else "") + notes([f"And {more} more: see to_pandas()."] if more > 0 else [])


def notes(lines: Iterable[str]) -> str:
    return "".join(f"<p>{shown(line)}</p>" for line in lines)
