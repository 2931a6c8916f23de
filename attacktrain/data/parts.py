"""Reading a source a part at a time, for a file that need not fit in memory."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from attacktrain.data.exports import unpack
from attacktrain.data.files import read_file_in_parts
from attacktrain.data.options import DataOptions
from attacktrain.data.sources import read_table
from attacktrain.data.table import BATCH_ROWS, Table

__all__: list[str] = []


def read_parts(source: object, options: DataOptions, split: str | None = None) -> Iterator[Table]:
    """Tables of up to `BATCH_ROWS` rows. They may differ in their columns, as the lines of a JSONL file may."""
    if isinstance(source, str | os.PathLike) and (path := Path(source).expanduser()).is_file():
        tables: Iterator[Table] = (unpack(table, options) for table in read_file_in_parts(path, options, BATCH_ROWS))
    else:
        tables = iter([read_table(source, options, split)])
    for table in tables:
        for start in range(0, max(1, len(table)), BATCH_ROWS):
            yield replace(table, arrow=table.arrow.slice(start, BATCH_ROWS))
