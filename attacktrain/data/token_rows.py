"""Tagged data with a token to a row: which column holds the tags, and where the sentences start."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import pyarrow as pa

from attacktrain.data.columns import find_column
from attacktrain.data.names import TOKENS, plain
from attacktrain.data.options import DataOptions
from attacktrain.data.table import Table, as_strings
from attacktrain.errors import UsageError
from attacktrain.messages import listing
from attacktrain.tags import OUTSIDE, is_tag, split_tag
from attacktrain.task_specs import spec_of

__all__: list[str] = []

K = TypeVar("K")
_PHRASES = frozenset({"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"})
_SENTENCE_ID = re.compile(r"(sent(ence)?|doc(ument)?)(#|id|idx|index|no|nr|num|number)?")
_ROWS_TO_TELL = 5000


def is_tag_column(cells: Sequence[str], bare_types: bool = True) -> bool:
    """Tags with prefixes; or bare types, as in the IO scheme, which only their many O tell from parts of speech."""
    others = set(cells) - {OUTSIDE}
    if all(map(is_tag, others)):
        return bool(cells)
    are_types = all(tag[:1].isalpha() and " " not in tag and not is_tag(tag) for tag in others)
    return bare_types and are_types and cells.count(OUTSIDE) > len(cells) / 2


def entity_columns(columns: Mapping[K, Sequence[str]]) -> list[K]:
    """The columns of tags. Those of phrase chunks, and those with no entity, count only where there is no other."""
    types = {
        key: {split_tag(tag)[1] for tag in set(cells)} - {""} for key, cells in columns.items() if is_tag_column(cells)
    }
    found = [key for key in types if not types[key] or not types[key] <= _PHRASES] or list(types)
    return [key for key in found if types[key]] or found[-1:]


def sentence_starts(cells: Sequence[str]) -> list[int] | None:
    """From a column that numbers the sentences, or the tokens in each. None for any other."""
    if not all(cell.isdecimal() for cell in cells):
        return None
    numbers = list(map(int, cells))
    steps = list(enumerate(pairwise(numbers), 1))
    if sum(before == after for _, (before, after) in steps) > len(steps) / 2:
        return [0, *(at for at, (before, after) in steps if before != after)]
    restarts = [at for at, (before, after) in steps if after != before + 1]
    return [0, *restarts] if restarts and all(numbers[at] == numbers[0] for at in restarts) else None


def _strings(table: Table, column: str, rows: int | None = None) -> list[str]:
    return [cell.strip() for cell in as_strings(table.arrow[column][:rows]).fill_null("").to_pylist()]


def from_token_rows(table: Table, options: DataOptions) -> Table:
    """A row for each sentence, if `table` has a row for each token. Any other table comes back as it is."""
    if not (options.task is None or spec_of(options.task).has_tags) or len(set(table.columns)) < len(table.columns):
        return table
    kinds = dict(zip(table.columns, table.arrow.schema.types))
    flat = [name for name, kind in kinds.items() if not pa.types.is_nested(kind) and "binary" not in str(kind)]
    head = {name: _strings(table, name, _ROWS_TO_TELL) for name in flat}
    filled = {name: [cell for cell in cells if cell] for name, cells in head.items()}
    tagged = {name: cells for name, cells in filled.items() if OUTSIDE in cells and len(set(cells)) > 1}
    if not (found := entity_columns(tagged)):
        return table
    if options.label_column is not None:
        found = [find_column(table, options.label_column, "--label-column")]
    worded = [name for name in flat if name not in found and not _SENTENCE_ID.fullmatch(plain(name))]
    worded = [name for name in worded if not all(map(str.isdecimal, filled[name]))]
    tokens = next((name for name in worded if plain(name) in TOKENS), next(iter(worded), None))
    if options.text_columns:
        tokens = find_column(table, options.text_columns[0], "--text-column")
    if tokens is None:
        raise UsageError(
            f"{table.name} has tags in {found[0]!r}, and no column of tokens. Name one with --text-column."
        )
    if tokens not in flat or found[0] not in entity_columns({found[0]: filled.get(found[0], [])}):
        return table
    if sum(" " in cell for cell in head[tokens]) > len(head[tokens]) / 10:
        return table
    if len(found) > 1:
        raise UsageError(f"{table.name} has tags in the columns {listing(found)}. Choose one with --label-column.")
    starts = _starts(table, [name for name in flat if name not in (tokens, *found)], tokens, found[0])
    spans = list(pairwise([*starts, len(table)]))
    pairs = list(zip(_strings(table, tokens), _strings(table, found[0])))
    sentences = [[pair for pair in pairs[start:end] if any(pair)] for start, end in spans]
    # The other columns keep their places, so that positions in the flags hold.
    columns = {name: pa.nulls(len(spans)) for name in table.columns}
    for side, name in enumerate((tokens, found[0])):
        columns[name] = pa.array([[pair[side] for pair in rows] for rows in sentences], pa.list_(pa.string()))
    return replace(table, arrow=pa.table(columns), layout=((tokens,), found[0]))


def _filled_down(cells: list[str]) -> list[str]:
    """An id may stand only beside its sentence's first token."""
    last = ""
    return [last := cell or last for cell in cells]


def _starts(table: Table, others: list[str], tokens: str, tags: str) -> list[int]:
    named = [name for name in others if _SENTENCE_ID.fullmatch(plain(name))]
    keys = list(zip(*(_filled_down(_strings(table, name)) for name in named)))
    starts = [at for at in range(len(keys)) if not at or keys[at] != keys[at - 1]]
    if len(starts) > max(len(set(keys)), len(keys) / 2):
        raise UsageError(f"The tokens of each sentence of {table.name} lie apart. Sort its rows by {listing(named)}.")
    if any(plain(name).startswith("sent") for name in named):
        return starts
    numbered = [found for name in others if (found := sentence_starts(_strings(table, name)))]
    gaps = [at + 1 for at, pair in enumerate(zip(_strings(table, tokens), _strings(table, tags))) if not any(pair)]
    if found := max([starts, *numbered, [0, *gaps] if gaps else []], key=len):
        return found
    raise UsageError(
        f"{table.name} has a token and its tag in each row, and no column says where a sentence ends. Add a column "
        "sentence_id, or save it as a .conll file with an empty line after each sentence. If each row is a text with "
        "its class, pass --task classification."
    )
