"""CoNLL files: a token to a line, with its tag in the last column, and an empty line after each sentence."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from attacktrain.data.options import DataOptions
from attacktrain.data.table import SAMPLE_ROWS, Table, records_to_arrow
from attacktrain.data.textfiles import open_lines
from attacktrain.errors import UsageError
from attacktrain.tags import OUTSIDE, is_tag

__all__: list[str] = []


def _cells(line: str) -> list[str]:
    """No cells for a line between sentences, a comment or a document's start."""
    cells = [cell.strip() for cell in line.rstrip().split("\t")] if "\t" in line.rstrip() else line.split()
    is_comment = line.startswith("#") and "\t" not in line and not is_tag(cells[-1])
    return [] if is_comment or line.startswith("-DOCSTART-") else cells


def is_conll(path: Path, options: DataOptions) -> bool:
    """For a suffix that does not say so, as CoNLL-2003's `train.txt`: every line ends in a tag, and some in O."""
    with open_lines(path, options.encoding) as lines:
        rows = [cells for cells in map(_cells, islice(lines, SAMPLE_ROWS)) if cells]
    is_tagged = all(len(cells) > 1 and is_tag(cells[-1]) and " " not in cells[0] for cells in rows)
    return is_tagged and any(cells[-1] == OUTSIDE for cells in rows) and any(cells[-1] != OUTSIDE for cells in rows)


def read_conll(path: Path, options: DataOptions) -> Table:
    """A row for each sentence. The columns are `tokens`, any others by their position, and `tags`."""

    def sentences(lines: Iterator[str]) -> Iterator[dict[str, list[str]]]:
        names: list[str] = []
        for filled, group in groupby(enumerate(map(_cells, lines), 1), lambda line: bool(line[1])):
            rows = list(group) if filled else []
            for number, cells in rows:
                names = names or ["tokens", *map(str, range(1, len(cells) - 1)), "tags"]
                if len(cells) != len(names):
                    raise UsageError(
                        f"{path}, line {number}: {len(cells)} cells where {len(names)} are expected. Give each line "
                        "a token and its tag, and put an empty line after each sentence."
                    )
            if rows:
                yield dict(zip(names, map(list, zip(*(cells for _, cells in rows)))))

    with open_lines(path, options.encoding) as lines:
        return Table(records_to_arrow(sentences(lines), str(path)), str(path), layout=(("tokens",), "tags"))
