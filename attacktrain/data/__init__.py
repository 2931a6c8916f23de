"""Reading data sets as people save them, and writing tables that are safe to open."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attacktrain.data.columns import Columns, choose_columns
    from attacktrain.data.examples import Examples
    from attacktrain.data.labels import class_names, encode_classes, encode_scores, looks_like_scores, looks_like_text
    from attacktrain.data.loading import Splits, load_examples, load_splits
    from attacktrain.data.options import DataOptions
    from attacktrain.data.sources import read_table
    from attacktrain.data.summary import describe
    from attacktrain.data.table import Table
    from attacktrain.data.writing import TableWriter, spreadsheet_safe

__all__ = [
    "Columns",
    "DataOptions",
    "Examples",
    "Splits",
    "Table",
    "TableWriter",
    "choose_columns",
    "class_names",
    "describe",
    "encode_classes",
    "encode_scores",
    "load_examples",
    "load_splits",
    "looks_like_scores",
    "looks_like_text",
    "read_table",
    "spreadsheet_safe",
]

_NAMES_BY_MODULE = {
    "columns": ("Columns", "choose_columns"),
    "examples": ("Examples",),
    "labels": ("class_names", "encode_classes", "encode_scores", "looks_like_scores", "looks_like_text"),
    "loading": ("Splits", "load_examples", "load_splits"),
    "options": ("DataOptions",),
    "sources": ("read_table",),
    "summary": ("describe",),
    "table": ("Table",),
    "writing": ("TableWriter", "spreadsheet_safe"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
