"""From a table of tokens and tags to examples for a tagger, and from their entity types to a model's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from attacktrain.data.columns import find_column
from attacktrain.data.examples import Examples
from attacktrain.data.labels import LabelsDoNotFit
from attacktrain.data.limits import MAX_TEXT_CHARACTERS
from attacktrain.data.lists import cells_of
from attacktrain.data.names import TAGS, TOKENS, plain
from attacktrain.data.options import DataOptions
from attacktrain.data.table import Table, batched, spell
from attacktrain.data.token_rows import is_tag_column
from attacktrain.errors import UsageError
from attacktrain.messages import listing
from attacktrain.tags import OUTSIDE, Entity, entities_in, entities_of, follow, is_tag, split_tag, tag_words

__all__: list[str] = []

_UNTAGGED = frozenset({"-100", "-1"})
_TAGGED = pa.large_list(pa.list_(pa.large_string()))
_TYPES = pa.large_list(pa.large_string())
_ROWS_TO_TELL = 50


def has_tags(examples: Examples) -> bool:
    return examples.label_array.type == _TAGGED


def _columns(table: Table, options: DataOptions) -> tuple[str | None, str | None]:
    def named(known: Sequence[str]) -> str | None:
        return next((column for name in known for column in table.columns if plain(column) == name), None)

    tokens, tags = named(TOKENS), named(TAGS)
    if (
        table.layout is not None
        and len(table.layout[0]) == 1
        and {*table.layout[0], table.layout[1]} <= {*table.columns}
    ):
        (tokens,), tags = table.layout
    if options.text_columns:
        tokens = find_column(table, options.text_columns[0], "--text-column")
    if options.label_column is not None:
        tags = find_column(table, options.label_column, "--label-column")
    return tokens, tags


def tokens_column(table: Table, options: DataOptions) -> str | None:
    """The column that holds each text as a list of its words, if one does."""
    tokens = _columns(table, options)[0]
    return tokens if tokens is not None and pa.types.is_nested(table.arrow[tokens].type) else None


def _items(cell: object) -> list[Any] | None:
    if isinstance(cell, list) or cell is None:
        return cell
    return cell.split() if isinstance(cell, str) else [cell]


def looks_tagged(table: Table, options: DataOptions) -> bool:
    """Whether the first rows have a list of labels as long as their tokens, and those are tags or go with a list."""
    try:
        tokens, tags = _columns(table, options)
    except UsageError:  # The options may name columns of another kind.
        return False
    if tokens is None or tags is None or len(set(table.columns)) < len(table.columns):
        return False
    cells = zip(cells_of(table, tokens, _ROWS_TO_TELL), cells_of(table, tags, _ROWS_TO_TELL))
    rows = [(words, labels) for words, labels in cells if words and labels]
    if rows and all(isinstance(words, list) and isinstance(labels, list) for words, labels in rows):
        return True
    labels = [_items(labels) or [] for _, labels in rows]
    spelt = list(map(str, chain(*labels)))
    return any(len(row_tags) > 1 and OUTSIDE in row_tags for row_tags in labels) and is_tag_column(spelt)


def tagged_examples(table: Table, options: DataOptions) -> Examples:
    """Each text is its tokens with a space between them, and its label is each word with its tag."""
    if not len(table):
        raise UsageError(f"{table.name} has no rows.")
    tokens, tags = _columns(table, options)
    if tokens is None or tags is None or len(options.text_columns or ()) > 1:
        raise UsageError(
            f"Tagging takes one column of tokens and one of tags, and {table.name} has {listing(table.columns, 30)}. "
            "Name them with --text-column and --label-column, or give a CoNLL file."
        )
    names, renamed = table.label_names.get(tags), renaming(options.entity_types)
    every_tag = [tag for cell in cells_of(table, tags) for tag in _spelt(_items(cell) or [], names)]
    checked = is_tag_column([tag for tag in every_tag if tag not in _UNTAGGED])
    numbered = enumerate(zip(cells_of(table, tokens), cells_of(table, tags)))
    rows = (
        _tagged(
            _items(words),
            _spelt(_items(labels) or [], names),
            checked,
            renamed,
            f"{table.name}, data row {at} (from 0)",
        )
        for at, (words, labels) in numbered
    )
    examples = _examples_of(rows, Examples(table.name, (tokens,), tags, np.arange(len(table)), (), None, None))
    examples = replace(examples, dropped=dict(table.dropped), notes=table.notes)
    examples = examples.drop(examples.label_array.is_null().to_numpy(zero_copy_only=False), "no tokens or no tags")
    if not len(examples):
        raise UsageError(
            f"No row of {table.name} has tokens and a tag for each. Check --text-column and --label-column, "
            "and remove tokens that are tagged -100."
        )
    return examples


def _examples_of(rows: Iterable[object], like: Examples) -> Examples:
    texts, labels, types = [], [], []
    for batch in batched(rows):
        texts.append(pa.array([row and " ".join(word for word, _ in row) for row in batch], pa.large_string()))
        labels.append(pa.array(batch, _TAGGED))
        types.append(pa.array([[entity.type for entity in entities_in(row or ())] for row in batch], _TYPES))
    text_array, label_array, spelling_array = map(pa.concat_arrays, (texts, labels, types))
    return replace(like, text_arrays=(text_array,), label_array=label_array, spelling_array=spelling_array)


def renaming(typed: str | None) -> dict[str, str]:
    pairs = [[side.strip() for side in pair.split("=")] for pair in typed.split(",")] if typed else []
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise UsageError(f"--entity-types takes pairs such as person=PER,product=O, not {typed!r}.")
    return {old.casefold(): new for old, new in pairs}


def _spelt(tags: list[Any], names: Sequence[str] | None) -> list[str]:
    spelt = (names[tag] if names and tag in range(len(names)) else (spell(tag) or "").strip() for tag in tags)
    return [OUTSIDE if tag == "o" else tag for tag in spelt]


def _tagged(
    tokens: list[Any] | None,
    tags: list[str],
    checked: bool,
    renamed: Mapping[str, str],
    place: str,
) -> list[list[str]] | None:
    if not tokens or not tags or _UNTAGGED.intersection(tags):
        return None
    if len(tokens) != len(tags):
        raise UsageError(f"{place} has {len(tokens)} tokens and {len(tags)} tags. Give one tag for each token.")
    if not checked and (strays := [tag for tag in tags if not is_tag(tag)]):
        advice = "Correct it, or name the tags' column with --label-column."
        if strays[0].isdigit():
            advice = "Write the tags' names in place of their numbers."
        raise UsageError(f"{place} has the tag {listing(strays[:1])}. A tag is O, or a type after B- or I-. {advice}")
    # A token may hold a space, or nothing else.
    words = [(word, at) for at, token in enumerate(tokens) for word in (spell(token) or "").split()]
    if sum(len(word) + 1 for word, _ in words) > MAX_TEXT_CHARACTERS:
        raise UsageError(f"{place} is over the limit of {MAX_TEXT_CHARACTERS:,} characters. Cut it into sentences.")
    entities = [Entity(start, end, renamed.get(kind.casefold(), kind)) for start, end, kind in entities_of(tags)]
    entities = [entity for entity in entities if entity.type != OUTSIDE]
    if (origins := [at for _, at in words]) != list(range(len(tokens))):
        entities = follow(entities, origins)
    return tag_words([word for word, _ in words], entities) or None


def tag_names(*splits: Examples | None) -> list[str]:
    """The outputs of a new head: O, and a B and an I for each entity type."""
    types = {kind.casefold(): kind for part in reversed(splits) if part for kind in reversed(part.label_counts())}
    if not types:
        raise UsageError("Every tag in the data is O, so there is no entity to learn. Check --label-column.")
    return [OUTSIDE, *(f"{prefix}-{types[key]}" for key in sorted(types) for prefix in "BI")]


def encode_tags(examples: Examples, names: Sequence[str] | None, model: str) -> Examples:
    """`examples` with each entity type spelt as the model's tags spell it."""
    if not has_tags(examples):
        raise UsageError(f"{examples.name} has no tag for each token. Give a CoNLL file, or lists of tokens and tags.")
    if not names or OUTSIDE not in names:
        raise LabelsDoNotFit(f"The outputs of {model} are not named as O, B-x and I-x are. Set its config's id2label.")
    known = {kind.casefold(): kind for _, kind in map(split_tag, names) if kind}
    if unknown := [kind for kind in examples.label_counts() if kind.casefold() not in known]:
        raise LabelsDoNotFit(
            f"{examples.name} has the entity types {listing(unknown)}, but those of {model} are "
            f"{listing(known.values())}. Match them with --entity-types, as in "
            f"'{unknown[0]}={next(iter(known.values()), OUTSIDE)}'; a type that is matched to O is no entity."
        )
    if all(known[kind.casefold()] == kind for kind in examples.label_counts()):
        return examples

    def respelt(row: Any) -> Any:
        entities = (entity._replace(type=known.get(entity.type.casefold(), entity.type)) for entity in entities_in(row))
        return tag_words([word for word, _ in row], entities)

    return _examples_of((row and respelt(row) for row in (cell.as_py() for cell in examples.label_array)), examples)
