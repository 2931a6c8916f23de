"""Tables from Python objects: rows of several shapes, DataFrames and `datasets.Dataset`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from attacktrain.data.options import DataOptions
from attacktrain.data.table import Table, records_to_arrow, to_array
from attacktrain.errors import UsageError
from attacktrain.imports import is_instance
from attacktrain.messages import listing
from attacktrain.tags import is_tag

__all__: list[str] = []


def object_to_table(source: Any, options: DataOptions) -> Table:
    if isinstance(source, pa.Table):
        return Table(source.flatten(), "the table")
    if is_instance(source, "datasets", "Dataset"):
        return dataset_to_table(source, "the data set")
    if is_instance(source, "datasets", "IterableDataset"):
        return replace(items_to_table(source, "the data set"), label_names=_class_names(source))
    if is_instance(source, "pandas", "DataFrame"):
        columns = [to_array(_frame_cells(source.iloc[:, position])) for position in range(source.shape[1])]
        named = not all(isinstance(name, int) for name in source.columns)
        return Table(pa.table(columns, names=[str(name) for name in source.columns]), "the DataFrame", named)
    if isinstance(source, Mapping):
        return mapping_to_table(source, "the data", options)
    if hasattr(source, "__len__") and hasattr(source, "__getitem__") and not isinstance(source, Iterable):
        return items_to_table((source[position] for position in range(len(source))), "the data")
    if isinstance(source, Iterable) and not isinstance(source, bytes):
        return items_to_table(source, "the data")
    raise UsageError(f"Cannot read data from a {type(source).__name__}. Give a path, or a list of (text, label).")


def _frame_cells(series: Any) -> Any:
    return series.astype(object).where(series.notna(), None) if series.dtype.name in ("object", "category") else series


def _class_names(dataset: Any) -> dict[str, list[str]]:
    kinds = {column: getattr(kind, "feature", kind) for column, kind in (dataset.features or {}).items()}
    return {column: kind.names for column, kind in kinds.items() if hasattr(kind, "names")}


def dataset_to_table(dataset: Any, name: str) -> Table:
    # Slicing honours an earlier shuffle or select; `dataset.data` does not.
    return Table(dataset.with_format("arrow")[:].flatten(), name, label_names=_class_names(dataset))


def mapping_to_table(mapping: Mapping[Any, Any], name: str, options: DataOptions) -> Table:
    """Rows under a key, columns by name, what pandas writes by default, or a single row."""
    nested = [key for key, rows in mapping.items() if isinstance(rows, list) and rows and isinstance(rows[0], Mapping)]
    if options.subset in nested:
        nested = [options.subset]
    if len(nested) > 1:
        raise UsageError(f"{name} holds rows under {listing(nested)}. Choose one with --subset.")
    values = list(mapping.values())
    rows: Iterable[Any] = [mapping]
    if nested:
        rows = mapping[nested[0]]
    elif isinstance(mapping.get("columns"), list) and isinstance(mapping.get("data"), list):
        rows = (dict(zip(mapping["columns"], row)) for row in mapping["data"])
    elif values and all(isinstance(value, Mapping) for value in values):
        by_column = all(str(key).isdigit() for key in values[0])
        rows = ({column: mapping[column].get(key) for column in mapping} for key in values[0]) if by_column else values
    elif values and all(hasattr(value, "__len__") and not isinstance(value, str) for value in values):
        if len(set(map(len, values))) > 1:
            raise UsageError(f"The columns of {name} differ in length: {listing(map(len, values))}.")
        rows = (dict(zip(mapping, row)) for row in zip(*values))
    return items_to_table(rows, name)


def items_to_table(items: Iterable[object], name: str) -> Table:
    layouts: set[tuple[tuple[str, ...], str | None] | None] = set()

    def records() -> Iterator[Mapping[Any, Any]]:
        for position, item in enumerate(items):
            if isinstance(item, Mapping):
                layouts.add(None)
                yield {key: _native(value) for key, value in item.items()}
            else:
                texts, label = _texts_and_label(_native(item), position, name)
                layouts.add((tuple(texts), "label" if label else None))
                yield {**texts, **label}
            if len(layouts) > 1:
                raise UsageError(f"Row {position} of {name} differs in form from the rows before. Give all one form.")

    arrow, layout = records_to_arrow(records(), name).flatten(), next(iter(layouts), None)
    if layout and layout[1] not in arrow.column_names:  # A dict of labels is spread over columns.
        layout = layout[0], None
    return Table(arrow, name, layout=layout)


def _native(value: object) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _texts_and_label(item: object, position: int, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    if isinstance(item, str):
        return {"text": item}, {}
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise UsageError(f"Row {position} of {name} is {item!r:.60}. Give a (text, label), a dict or a string.")
    text, label = item[0] if len(item) == 2 else item[:-1], {"label": _native(item[-1])}
    if isinstance(text, Mapping):
        return {str(key): value for key, value in text.items()}, label
    tags = label["label"] if isinstance(label["label"], tuple | list) else None
    if isinstance(text, tuple | list) and tags is not None and (not text or (tags and all(map(is_tag, tags)))):
        return {"tokens": list(text)}, label
    fields = text if isinstance(text, tuple | list) else [text]
    if not all(field is None or isinstance(field, str) or field != field for field in fields):
        raise UsageError(f"Row {position} of {name} has {text!r:.60} where its text belongs. Give (text, label).")
    if len(fields) == 1:
        return {"text": fields[0]}, label
    return {f"text{number}": field for number, field in enumerate(fields, 1)}, label
