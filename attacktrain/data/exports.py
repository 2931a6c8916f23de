"""Exports whose text or label is no plain column: chats, Prodigy's answers and Label Studio's annotations."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from attacktrain.data import names
from attacktrain.data.options import DataOptions
from attacktrain.data.soft_labels import from_label_dicts, from_probabilities
from attacktrain.data.spans import from_spans
from attacktrain.data.table import Table, as_strings, batched, to_array
from attacktrain.data.token_rows import from_token_rows
from attacktrain.errors import UsageError
from attacktrain.messages import listing

__all__: list[str] = []

_TURN_KEYS = (("role", "content"), ("from", "value"))
_ROLES = {"user": "prompt", "human": "prompt", "assistant": "completion", "gpt": "completion", "model": "completion"}
_ROLES |= {"system": "system", "developer": "system"}


def unpack(table: Table, options: DataOptions) -> Table:
    """`table` with plain columns for what an export has packed. Any other table comes back as it is."""
    table = _from_chat(table, options)
    if not options.labelled:
        return table
    for read in (from_spans, from_token_rows, from_label_dicts, from_probabilities):
        table = read(table, options)
    if options.label_column is None and table.layout is None:
        return _from_label_studio(_from_prodigy(table))
    return table


def _item_keys(table: Table, column: str) -> set[str]:
    """The keys of the records in a column of lists of them."""
    kind = table.arrow[column].type
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return {field.name for field in kind.value_type} if is_list and pa.types.is_struct(kind.value_type) else set()


def _cells(table: Table, column: str) -> Iterator[Any]:
    return (cell for batch in batched(table.arrow[column]) for cell in (scalar.as_py() for scalar in batch))


def _with_label(table: Table, column: str, labels: pa.Array) -> Table:
    arrow = table.arrow.drop_columns([column] if column in table.columns else []).append_column(column, labels)
    return replace(table, arrow=arrow, layout=((), column))


def _from_chat(table: Table, options: DataOptions) -> Table:
    if len(set(table.columns)) < len(table.columns):
        return table
    chats = {column: keys for column in table.columns for keys in _TURN_KEYS if set(keys) <= _item_keys(table, column)}
    others = [column for column in table.columns if column not in chats]
    has_text = "text" in map(names.plain, others) or set(others) & set(options.text_columns or ())
    if not chats or has_text:
        return table
    parts: dict[str, list[Any]] = {"prompt": [], "completion": [], "system": []}
    for row, cells in enumerate(zip(*(_cells(table, column) for column in chats))):
        turns = [(turn[role], turn[said]) for cell, (role, said) in zip(cells, chats.values()) for turn in cell or ()]
        exchange = {_ROLES.get(str(role).lower()): content for role, content in turns}
        if len(exchange) < len(turns) or None in exchange or not all(isinstance(c, str) for c in exchange.values()):
            raise UsageError(
                f"{table.name} is in chat format, and data row {row} (from 0) is not one text and one reply: its "
                f"turns are {listing(role for role, _ in turns)}. Save each as a prompt and a completion."
            )
        for name, found in parts.items():
            found.append(exchange.get(name, "" if name == "system" else None))
    made = {name: pa.array(found, pa.large_string()) for name, found in parts.items() if any(found)}
    arrow = pa.table({column: table.arrow[column] for column in others} | made)
    notes = table.notes
    if "system" in made and not options.text_columns:
        if len(set(filter(None, parts["system"]))) > 1:
            raise UsageError(
                f"The system turns of {table.name} differ from row to row, so the reply may depend on them. To read "
                "them, name system,prompt with --text-column; to leave them out, name prompt."
            )
        notes += (f"The one system turn of {table.name} is not read. For it, name system,prompt with --text-column.",)
    return replace(table, arrow=arrow, notes=notes)


def _from_prodigy(table: Table) -> Table:
    """`answer` is the class where every row asks one question. Else it says whether the row's label stands."""
    if table.columns.count("answer") != 1 or not {"label", "accept", "_input_hash"} & set(table.columns):
        return table
    answers = as_strings(table.arrow["answer"])
    given = set(pc.unique(answers).drop_null().to_pylist())
    if not given or not given <= {"accept", "reject", "ignore"}:
        return table
    column = next((name for name in ("accept", "label") if name in table.columns), None)
    if column is None or (column == "label" and len(pc.unique(as_strings(table.arrow[column]))) == 1):
        return _with_label(table, "answer", pc.if_else(pc.equal(answers, "ignore"), None, answers))
    accepted = (
        cell if answer == "accept" else None for cell, answer in zip(_cells(table, column), answers.to_pylist())
    )
    return _with_label(table, column, to_array(list(accepted)))


def _from_label_studio(table: Table) -> Table:
    """A row's label is the choice that its annotators agree on."""
    if table.columns.count("annotations") != 1 or "result" not in _item_keys(table, "annotations"):
        return table
    if names.LABELS & set(map(names.plain, table.columns)):
        return table

    def choices(annotation: dict[str, Any]) -> tuple[str, ...]:
        values = (result.get("value") or {} for result in annotation["result"] or ())
        return tuple(sorted(choice for value in values for choice in value.get("choices") or ()))

    verdicts = [
        {choices(annotation) for annotation in cell or () if not annotation.get("was_cancelled")} - {()}
        for cell in _cells(table, "annotations")
    ]
    if not any(verdicts):
        return table
    labels = to_array([list(*verdict) if len(verdict) == 1 else None for verdict in verdicts])
    if disputed := sum(len(verdict) > 1 for verdict in verdicts):
        note = f"The annotators of {table.name} disagree on {disputed} rows, which therefore have no label."
        table = replace(table, notes=(*table.notes, note))
    return _with_label(table, "annotations", labels)
