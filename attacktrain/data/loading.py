"""From any source to examples."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from attacktrain.data.columns import choose_columns
from attacktrain.data.examples import Examples
from attacktrain.data.label_sets import holds_sets, label_sets, set_in, with_one_label_column, yes_no_columns
from attacktrain.data.labels import looks_like_text
from attacktrain.data.limits import MAX_TEXT_CHARACTERS
from attacktrain.data.lists import is_list
from attacktrain.data.options import DataOptions
from attacktrain.data.sources import find_splits, splits_to_try
from attacktrain.data.table import SAMPLE_ROWS, Table, as_strings, spell
from attacktrain.data.tagged import looks_tagged, tagged_examples
from attacktrain.errors import UsageError
from attacktrain.label_names import NUMBER
from attacktrain.messages import listing
from attacktrain.task_specs import MULTI_LABEL, spec_of

__all__ = ["Splits", "load_examples", "load_splits"]

_MISSING_NUMBERS = r"(?i)^(n/?a|nan|null|none|<na>|\\N|-|\?|#n/a|#[a-z/0]+[!?])$"  # the last are a spreadsheet's errors
#: From this many rows up, a column that is all -1 or all empty is not so by chance.
_NO_ACCIDENT = 10


class Splits(NamedTuple):
    train: Examples
    validation: Examples | None = None
    test: Examples | None = None


class NoLabels(UsageError):
    """A split with no labelled row. Benchmarks publish their test splits so."""


def load_examples(source: object, options: DataOptions | None = None, split: str | None = None) -> Examples:
    """The examples of `source`. Of several splits the default is test, else validation, else train.

    Args:
        source: A list of rows, a `datasets.Dataset`, a DataFrame, a file, a folder of splits or a hub name.
        options: Columns, separator and the like, where a file cannot say.
        split: Of a data set that has several. By default test, else validation, else train.

    Returns:
        The rows, as (text, label).

    Example:
        >>> from attacktrain.data import load_examples
        >>> len(load_examples("demo", split="validation"))
        200
    """
    if isinstance(source, Examples):
        return source
    options = options or DataOptions()
    readers = find_splits(source, options)
    *preferred, last = splits_to_try(readers, split, source)
    for name in preferred:
        if (examples := _unless_unlabelled(readers[name](), options)) is not None:
            return examples
    examples = _examples(readers[last](), options)
    if split is None and last == "train" and len(readers) > 1:
        others = listing(name for name in readers if name != last)
        return examples.noting(f"These are the rows of the split 'train', not of {others}. --dataset-split chooses.")
    return examples


def load_splits(source: object, options: DataOptions | None = None) -> Splits:
    """Train, validation and test. A source without splits is train; a test split without labels is left out.

    Args:
        source: A list of rows, a `datasets.Dataset`, a DataFrame, a file, a folder of splits or a hub name.
        options: Columns, separator and the like, where a file cannot say.

    Returns:
        A tuple of `train`, `validation` and `test`, with None for a split that is missing.
    """
    if isinstance(source, Examples):
        return Splits(source)
    options = options or DataOptions()
    readers = find_splits(source, options)
    train = _examples(readers[splits_to_try(readers, "train", source)[0]](), options)
    validation = _examples(readers["validation"](), options) if "validation" in readers else None
    test = _unless_unlabelled(readers["test"](), options) if "test" in readers else None
    for other in (validation, test):
        if other is not None and len(other.text_columns) != len(train.text_columns):
            raise UsageError(
                f"{train.name} has the text columns {listing(train.text_columns)}, but {other.name} has "
                f"{listing(other.text_columns)}. Give the splits the same columns, or pass --text-column."
            )
    return Splits(train, validation, test)


def _unless_unlabelled(table: Table, options: DataOptions) -> Examples | None:
    try:
        return _examples(table, options)
    except NoLabels:
        return None


def _examples(table: Table, options: DataOptions) -> Examples:
    spec, infers = spec_of(options.task), options.task is None and options.labelled
    if (spec.has_tags and options.labelled) or (infers and looks_tagged(table, options)):
        return tagged_examples(table, options)
    if options.entity_types:
        raise UsageError(f"--entity-types is for tagged data, and {table.name} is not read as such. Leave it out.")
    if (spec.has_label_sets or infers) and (columns := yes_no_columns(table, options)):
        table = with_one_label_column(table, columns)
        options = replace(options, label_column=table.columns[-1], task=MULTI_LABEL.name)
    text_columns, label_column = choose_columns(table, options)
    texts = tuple(texts_in(table, column) for column in text_columns)
    label_names = table.label_names.get(label_column or "")
    if label_column is None:
        labels = spellings = pa.nulls(len(table), pa.large_string())
    elif spec_of(options.task).has_label_sets or (infers and holds_sets(table, label_column)):
        labels, label_names = label_sets(table, label_column)
        spellings = labels
    elif spec.generative:
        labels = spellings = _blank_to_null(_label_cells(table, label_column))
        if label_names:
            labels = spellings = _named_ids(table, label_column)[1]
    elif label_names:
        labels, spellings = _named_ids(table, label_column)
    else:
        spellings = _blank_to_null(pc.utf8_trim_whitespace(_label_cells(table, label_column)))
        decimal_comma = spec_of(options.task).has_scores or (options.task is None and _has_decimal_commas(spellings))
        labels = _typed(spellings, decimal_comma)
    names = tuple(label_names) if label_names and not spec_of(options.task).generative else None
    rows = np.arange(len(table))
    examples = Examples(
        table.name, text_columns, label_column, rows, texts, labels, spellings, names, dict(table.dropped), table.notes
    )
    if label_column is not None and options.labelled:
        examples = examples.drop(is_null(labels), "no label")
        withheld = pa.types.is_integer(labels.type) and len(examples) >= _NO_ACCIDENT and _span(labels) == [-1, -1]
        if withheld or not len(examples):
            raise NoLabels(f"No row of {table.name} has a label in {label_column!r}. Check --label-column.")
    for array in texts:
        examples = examples.drop(is_null(array)[examples.row_ids], "no text")
    for column, array in zip(text_columns, texts):
        is_no_accident = len(array) >= (_NO_ACCIDENT if len(texts) > 1 else 2)
        if not len(examples) or (is_no_accident and is_empty(array)):
            raise UsageError(f"No row of {table.name} has a text in {column!r}. Check --text-column.")
    if options.labelled and options.label_column is None and not is_list(labels.type):
        examples = _noting_one_class(examples, table)
    if table.layout is None:
        examples = _without_total(examples, table)
    if options.labelled and not spec_of(options.task).generative and pa.types.is_large_string(labels.type):
        if looks_like_text(examples) and label_column is not None:
            # A completion's leading space is part of it.
            return replace(examples, label_array=_blank_to_null(_label_cells(table, label_column)))
        _refuse_multi_label(examples)
    return examples


def _noting_one_class(examples: Examples, table: Table) -> Examples:
    """A column called `label` may hold the question that was asked, and another the answers."""
    labels = examples.spelling_array.unique().drop_null()
    if len(labels) != 1 or len(examples) < _NO_ACCIDENT:
        return examples
    head = table.arrow.slice(0, SAMPLE_ROWS).drop_columns(list(examples.text_columns)).to_pydict()
    varied = [name for name, cells in head.items() if 1 < len(set(map(spell, cells))) <= len(cells) / 5]
    if not varied:
        return examples
    return examples.noting(
        f"Every row of {table.name} has the label {listing(labels.to_pylist())}. "
        f"If the classes are in {listing(varied)}, name that column with --label-column."
    )


def _span(numbers: pa.Array) -> list[float]:
    return list(pc.min_max(numbers).as_py().values())


def is_null(array: pa.Array) -> np.ndarray:
    return array.is_null().to_numpy(zero_copy_only=False)


def is_empty(texts: pa.Array) -> bool:
    return not pc.max(pc.binary_length(texts)).as_py()


def _blank_to_null(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)), None, cells)


def _strings(table: Table, column: str) -> pa.Array:
    try:
        cells = as_strings(table.arrow[column])
    except pa.ArrowException as error:
        raise UsageError(f"{table.name}: column {column!r} cannot be read as text ({error}).") from None
    row = pc.index(pc.greater(pc.utf8_length(cells), MAX_TEXT_CHARACTERS), True).as_py()
    if row >= 0:
        raise UsageError(
            f"{table.name}, data row {row} (from 0): {column!r} is over the limit of {MAX_TEXT_CHARACTERS:,} "
            "characters. Cut it into shorter texts."
        )
    return cells


def texts_in(table: Table, column: str) -> pa.Array:
    if pa.types.is_nested(table.arrow[column].type):
        raise UsageError(
            f"{table.name}: column {column!r} holds lists, not texts. Join them, or pass --text-column. Tokens with "
            "their tags are for --task tagging."
        )
    return _strings(table, column)


def _label_cells(table: Table, column: str) -> pa.Array:
    cells = table.arrow[column]
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        lengths = pc.list_value_length(cells)
        if pc.max(lengths).as_py() == 1:
            return as_strings(pc.list_element(pc.if_else(pc.equal(lengths, 1), cells, None), 0))
    return _strings(table, column)


def _named_ids(table: Table, column: str) -> tuple[pa.Array, pa.Array]:
    names = pa.array(table.label_names[column], pa.large_string())
    if is_list(table.arrow[column].type):
        raise UsageError(
            f"{table.name}: {column!r} holds a list of labels for each row. Pass --task multi-label or --task tagging."
        )
    ids = table.arrow[column].combine_chunks().cast(pa.int64())
    ids = pc.if_else(pc.and_(pc.greater_equal(ids, 0), pc.less(ids, len(names))), ids, None)
    return ids, names.take(ids)


def _has_decimal_commas(spellings: pa.Array) -> bool:
    """Labels that are all like "1,2" may be sets of classes. But a set is written in rising order, unlike "4,2"."""
    pairs = (re.fullmatch(r"(-?\d{1,9}),(\d{1,20})", cell) for cell in spellings[:SAMPLE_ROWS].drop_null().to_pylist())
    return any(pair and not 0 <= int(pair[1]) < int(pair[2]) for pair in pairs)


def _without_total(examples: Examples, table: Table) -> Examples:
    """A spreadsheet's closing sum would pass for an example of a class of its own."""
    text, label = examples[-1]
    called = text if isinstance(text, str) else " ".join(text)
    if not called.strip():  # The word stands in the first column, which may be an id's.
        called = spell(table.arrow.column(0)[int(examples.row_ids[-1])].as_py()) or ""
    called = called.strip(" :").casefold()
    if called not in ("total", "totals", "grand total", "sum") or not isinstance(label, int | float):
        return examples
    above = examples[:-1].label_values()
    is_sum = len(above) > 1 and (math.isclose(pc.sum(above).as_py() or 0, label, rel_tol=1e-3) or label == len(above))
    return examples.drop(np.arange(len(examples)) == len(above), "total row") if is_sum else examples


def _typed(spellings: pa.Array, decimal_comma: bool) -> pa.Array:
    """Integers if every label is whole, floats if every label is a number, else the words themselves."""
    cells = pc.if_else(pc.match_substring_regex(spellings, _MISSING_NUMBERS), None, spellings)
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    if decimal_comma:
        cells = pc.replace_substring(cells, ",", ".")
    if not pc.all(pc.match_substring_regex(cells, f"^{NUMBER}$")).as_py():
        return spellings
    numbers = pc.utf8_ltrim(cells, "+").cast(pa.float64())
    if max(map(abs, _span(numbers))) >= 2**53:
        return spellings  # codes too long to survive as numbers
    return numbers.cast(pa.int64()) if pc.all(pc.equal(pc.floor(numbers), numbers)).as_py() else numbers


def _refuse_multi_label(examples: Examples) -> None:
    if label := set_in(list(examples.label_counts())):
        scores = " If the comma is a decimal mark, pass --task regression." if re.fullmatch(r"\d+,\d+", label) else ""
        raise UsageError(
            f"{examples.name} is multi-label data: {examples.label_column!r} holds {listing([label])}. "
            f"Pass --task multi-label, or keep one label for each row.{scores}"
        )
