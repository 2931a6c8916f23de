"""Entities as character offsets into a text, as doccano, Prodigy, Label Studio and spaCy give them."""

from __future__ import annotations

import ast
import json
import unicodedata
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import regex

from attacktrain.data import names
from attacktrain.data.columns import choose_columns, find_column
from attacktrain.data.options import DataOptions
from attacktrain.data.table import SAMPLE_ROWS, Table, as_strings
from attacktrain.data.tagged import looks_tagged, renaming
from attacktrain.errors import UsageError
from attacktrain.messages import listing
from attacktrain.tags import OUTSIDE
from attacktrain.task_specs import spec_of

__all__: list[str] = []

# Every text is cut by one rule. Cutting only at the entities' edges would show the model where they are.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}"  # Korean joins particles to a name.
_TOKEN = regex.compile(rf"(?V1)[\w--[{_UNSPACED}]]+|(?=\S)\X")
_STARTS, _ENDS = ("start", "start_offset", "start_char", "begin"), ("end", "end_offset", "end_char")
_TYPES = ("label", "labels", "type", "entity", "entity_type", "entity_group", "tag")


class Span(NamedTuple):
    start: int
    end: int
    type: str
    text: str | None = None


def _span(item: object) -> Span | None:
    if isinstance(item, dict):
        parts = [next((item[k] for k in keys if item.get(k) is not None), None) for keys in (_STARTS, _ENDS, _TYPES)]
        start, end, kind = parts
        kind = kind[0] if isinstance(kind, list) and kind else kind
        text = item.get("text")
    elif isinstance(item, list | tuple) and len(item) == 3:
        (start, end, kind), text = item, None
    else:
        return None
    if not (str(start).isdecimal() and str(end).isdecimal() and isinstance(kind, str | int)):
        return None
    return Span(int(str(start)), int(str(end)), str(kind).strip(), text if isinstance(text, str) else None)


def _parsed(cell: Any) -> Any:
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(cell.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    return cell


def _verdicts(cell: Any) -> list[list[Span]] | None:
    """Each annotator's spans. None for a cell that holds something else."""
    cell = _parsed(cell) or []
    cell = cell.get("entities") if isinstance(cell, dict) else cell
    if not isinstance(cell, list):
        return None
    if cell and all(isinstance(item, dict) and "result" in item for item in cell):  # Label Studio's annotations.
        values = ([r.get("value") for r in item["result"] or ()] for item in cell if not item.get("was_cancelled"))
        return [sorted(filter(None, map(_span, marked)), key=lambda span: span[:3]) for marked in values]
    spans = [span for span in map(_span, cell) if span]
    return [sorted(spans, key=lambda span: span[:3])] if len(spans) == len(cell) else None


def _holds_spans(table: Table, column: str) -> bool:
    found = [_verdicts(cell) for cell in table.arrow[column][:SAMPLE_ROWS].to_pylist()]
    return None not in found and any(spans for verdicts in found for spans in verdicts or ())


def _span_column(table: Table, options: DataOptions) -> str | None:
    """Beside a column of classes or tags, spans are the labels only if the options say so."""
    found = [name for name in table.columns if _holds_spans(table, name)]
    if options.label_column is not None:
        found = [name for name in found if name == find_column(table, options.label_column, "--label-column")]
    if not found:
        return None
    tagging = spec_of(options.task).has_tags
    if options.label_column is None:
        others = [name for name in table.columns if name not in found]
        has_classes = any(names.plain(name) in names.LABELS | (names.OTHER_LABELS - {"score"}) for name in others)
        if (has_classes and not tagging) or looks_tagged(replace(table, arrow=table.arrow.select(others)), options):
            return None
        found = [name for name in found if name not in ("predictions", "drafts")] or found
    if not tagging and options.task is not None:
        if found == ["annotations"]:  # Label Studio keeps a text's classes there too.
            return None
        raise UsageError(
            f"{table.name}: {found[0]!r} holds spans of entities, which are for --task tagging. For {options.task}, "
            "name another column with --label-column."
        )
    if len(found) > 1:
        raise UsageError(f"{table.name} has spans in the columns {listing(found)}. Choose one with --label-column.")
    return found[0]


def from_spans(table: Table, options: DataOptions) -> Table:
    """`table` with tokens in place of its texts, and tags in place of its spans. Any other comes back as it is."""
    if len(set(table.columns)) < len(table.columns) or (column := _span_column(table, options)) is None:
        return table
    if not any(table.arrow[name].type in (pa.string(), pa.large_string()) for name in table.columns if name != column):
        raise UsageError(
            f"{table.name}: the spans in {column!r} have no text to count characters in. If they count tokens, "
            "write a tag for each token in their place."
        )
    text_column = choose_columns(table, replace(options, label_column=column)).text_columns[0]
    unwanted = {kind for kind, new in renaming(options.entity_types).items() if new == OUTSIDE}
    answers = table.arrow["answer"].to_pylist() if "answer" in table.columns else [None] * len(table)
    cells = zip(as_strings(table.arrow[text_column]).to_pylist(), table.arrow[column].to_pylist(), answers)
    rows: list[tuple[list[str], list[str]]] = []
    split_words = total = 0
    for at, (text, cell, answer) in enumerate(cells):
        place = f"{table.name}, data row {at} (from 0)"
        if (verdicts := _verdicts(cell)) is None:
            raise UsageError(f"{place}: {column!r} is not a list of spans. Give each a start, an end and a label.")
        unseen = column == "annotations" and not cell
        if not text or unseen or answer in ("reject", "ignore") or len(set(map(tuple, verdicts))) != 1:
            rows.append(([], []))
            continue
        spans = [span for span in dict.fromkeys(verdicts[0]) if span.type.casefold() not in unwanted]
        tokens, tags, inside = _tagged(text, spans, place)
        rows.append((tokens, tags))
        split_words, total = split_words + inside, total + len(spans)
    if split_words > max(1, total / 3):
        raise UsageError(
            f"{split_words} of the {total} spans of {table.name} start or end inside a word. Count characters from 0, "
            "and make each end the offset after the span's last character."
        )
    arrow = table.arrow
    for name, values in zip((text_column, column), zip(*rows)):
        arrow = arrow.set_column(table.columns.index(name), name, pa.array(values, pa.list_(pa.string())))
    return replace(table, arrow=arrow, layout=((text_column,), column))


def _tagged(text: str, spans: list[Span], place: str) -> tuple[list[str], list[str], int]:
    """The tokens, their tags, and how many spans part a word."""
    words = [match.span() for match in _TOKEN.finditer(text)]
    inner = {at for start, end in words for at in range(start + 1, end)} if spans else set()
    for start, end, kind, spelt in spans:
        # A browser counts an emoji as two characters, and an accent may have been saved apart from its letter since.
        may_shift = max(text[:end], default="") > "\uffff" or not unicodedata.is_normalized("NFC", text)
        is_shifted = len({start, end} & inner) >= (1 if may_shift else 2)
        if not start < end <= len(text) or is_shifted or (spelt and spelt.split() != text[start:end].split()):
            raise UsageError(
                f"{place}: the {kind!r} span from {start} to {end} does not fit the text, which has "
                f"{listing([text[start:end]])} there. Count characters from 0, and an emoji as one."
            )
    for first, second in pairwise(spans):
        if second.start < first.end:
            shorter = min(first, second, key=lambda span: span.end - span.start)
            raise UsageError(
                f"{place}: a {first.type!r} span and a {second.type!r} span overlap, and a word takes one tag. Remove "
                f"one, or leave out its type with --entity-types '{shorter.type}=O'."
            )
    cuts = {edge for span in spans for edge in span[:2]} & inner
    tokens, tags, waiting, begun = [], [], spans[::-1], None
    for low, high in words:
        for start, end in pairwise([low, *sorted(cut for cut in cuts if low < cut < high), high]):
            while waiting and waiting[-1].end <= start:
                waiting.pop()
            span = waiting[-1] if waiting and waiting[-1].start <= start else None
            tokens.append(text[start:end])
            tags.append(f"{'I' if span is begun else 'B'}-{span.type}" if span else OUTSIDE)
            begun = span
    return tokens, tags, sum(bool({span.start, span.end} & cuts) for span in spans)
