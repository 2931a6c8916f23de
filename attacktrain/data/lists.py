"""Columns whose cells are lists, as Arrow holds them or as a CSV spells them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from attacktrain.data.table import BATCH_ROWS, Table

__all__: list[str] = []

# A quoted string, a number, or bare words up to a comma. NumPy prints an array without commas.
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\d.]+(?![^\s,])|[^\s,](?:[^,]*[^\s,])?""")


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def parsed(cell: object) -> Any:
    """A list where the cell spells one, as pandas, NumPy and JSON do. Any other cell comes back as it is."""
    if not isinstance(cell, str) or cell.strip()[:1] + cell.strip()[-1:] != "[]":
        return cell
    try:
        return [_item(item) for item in _ITEM.findall(cell.strip()[1:-1])]
    except (ValueError, SyntaxError):
        return cell


def _item(spelt: str) -> str:
    return ast.literal_eval(spelt) if spelt[0] in "'\"" else spelt


def cells_of(table: Table, column: str, rows: int | None = None) -> Iterator[Any]:
    """The column's cells, or its first `rows`, with spelt lists parsed."""
    values = table.arrow[column][:rows]
    for start in range(0, len(values), BATCH_ROWS):
        yield from map(parsed, values[start : start + BATCH_ROWS].to_pylist())
