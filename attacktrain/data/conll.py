"""CoNLL files: a token to a line, with its tag in another column, and an empty line after each sentence."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice, pairwise
from pathlib import Path

from attacktrain.data.grid import usual
from attacktrain.data.names import TAGS, TOKENS, plain
from attacktrain.data.options import DataOptions
from attacktrain.data.table import SAMPLE_ROWS, Table, records_to_arrow
from attacktrain.data.textfiles import open_lines
from attacktrain.data.token_rows import entity_columns, is_tag_column, sentence_starts
from attacktrain.errors import UsageError
from attacktrain.tags import OUTSIDE, is_tag

__all__: list[str] = []

Sentence = list[list[str]]
_METADATA = re.compile(r"#\s+[\w.\- ]+ = ")
_POSITION = re.compile(r"\d+([-.:]\d+)?")
_SENTENCES_TO_TELL = 5000
_LONGEST_LONE_SENTENCE = 1000


def _cells(line: str) -> list[str]:
    """No cells for a line between sentences or a document's start."""
    if line.startswith("-DOCSTART-"):
        return []
    return [cell.strip() for cell in line.rstrip().split("\t")] if "\t" in line.rstrip() else line.split()


def _lines(lines: Iterable[str]) -> list[tuple[int, list[str]]]:
    """Each line's number and cells, without comments and a header. "#" may be a token too, and then has a tag."""
    rows = [(number, _cells(line)) for number, line in enumerate(lines, 1) if not _METADATA.match(line)]
    sample = list(islice((cells for _, cells in rows if cells and not cells[0].startswith("#")), SAMPLE_ROWS))
    width = usual(map(len, sample))
    known = {cells[-1] for cells in sample}

    def is_comment(cells: list[str]) -> bool:
        if not cells or not cells[0].startswith("#"):
            return False
        return len(cells) != width or not (cells[-1] in known or any(map(is_tag, cells[1:])))

    rows = [(number, cells) for number, cells in rows if not is_comment(cells)]
    first = next((at for at, (_, cells) in enumerate(rows) if cells), None)
    return rows[first + 1 :] if first is not None and _is_header(rows[first][1]) else rows


def _is_header(cells: Sequence[str]) -> bool:
    names = set(map(plain, cells))
    return bool(names & set(TOKENS) and names & set(TAGS))


def is_conll(path: Path, options: DataOptions) -> bool:
    """For a suffix that does not say so, as CoNLL-2003's `train.txt`: single words, and a column of tags."""
    with open_lines(path, options.encoding) as lines:
        head = list(islice(lines, SAMPLE_ROWS))
    numbered = _lines(head)
    rows = [cells for _, cells in numbered if cells]
    has_gaps = any(before and not after for (_, before), (_, after) in pairwise(numbered[:-1]))
    if not rows or min(map(len, rows)) < 2 or (_is_header(_cells(head[0])) and not has_gaps):
        return False
    if sum(" " in cell for cells in rows for cell in cells) > len(rows) / 10:
        return False
    columns = [*zip(*rows), [cells[-1] for cells in rows]]
    return any(is_tag_column(tags, bare_types=has_gaps) and OUTSIDE in tags and len(set(tags)) > 1 for tags in columns)


def read_conll(path: Path, options: DataOptions) -> Table:
    """A row for each sentence. The columns are `tokens`, `tags`, and any others by their position."""
    with open_lines(path, options.encoding) as lines:
        numbered = _lines(lines)
    width = max(2, next((len(cells) for _, cells in numbered if cells), 0))
    for number, cells in numbered:
        if cells and len(cells) != width:
            raise UsageError(
                f"{path}, line {number}: {len(cells)} cells where {width} are expected. Give each line "
                "a token and its tag, and put an empty line after each sentence."
            )
    sentences = [list(rows) for filled, rows in groupby((cells for _, cells in numbered), bool) if filled]
    if len(sentences) == 1:
        sentences = _parted_by_numbers(sentences[0], path)
    names = _column_names(sentences[:_SENTENCES_TO_TELL], path, options) if sentences else []
    records = (dict(zip(names, map(list, zip(*rows)))) for rows in sentences)
    layout = ("tokens",), "tags" if "tags" in names else None
    return Table(records_to_arrow(records, str(path)), str(path), layout=layout)


def _parted_by_numbers(rows: Sentence, path: Path) -> list[Sentence]:
    """In a file without empty lines, a first column may number the sentences, or the tokens in each."""
    starts = sentence_starts([cells[0] for cells in rows]) if len(rows[0]) > 2 else None
    if starts is None and len(rows) > _LONGEST_LONE_SENTENCE:
        raise UsageError(f"{path} has {len(rows):,} tokens in one sentence. Put an empty line after each sentence.")
    return [rows[start:end] for start, end in pairwise([*(starts or [0]), len(rows)])]


def _column_names(sentences: list[Sentence], path: Path, options: DataOptions) -> list[str]:
    columns = dict(enumerate(zip(*chain(*sentences))))
    found = entity_columns(columns)
    if len(found) > 1 and options.labelled and options.label_column is None:
        examples = (f"{at} (with {next(tag for tag in columns[at] if tag != OUTSIDE)!r})" for at in found)
        raise UsageError(
            f"{path} has tags in the columns {' and '.join(examples)}. Choose one, as in --label-column {found[0]}."
        )
    tags = found[-1] if found else len(columns) - 1

    def holds_words(at: int) -> bool:
        """Not positions, and not the name of a sentence or its document."""
        varies = any(len({cells[at] for cells in rows}) > 1 for rows in sentences)
        return varies and not all(map(_POSITION.fullmatch, columns[at]))

    others = [at for at in columns if at != tags]
    tokens = next(filter(holds_words, others), others[0])
    return [{tokens: "tokens", tags: "tags"}.get(at, str(at)) for at in columns]
