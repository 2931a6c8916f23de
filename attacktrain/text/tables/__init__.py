"""The word tables that ship with attacktrain, and their one format. `scripts/build_lexicon.py` builds them.

A table is gzipped UTF-8: a header line `attacktrain-table<TAB>version<TAB>name`, then `word<TAB>row` lines.
"""

import gzip
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from attacktrain.errors import UsageError

__all__ = ["FOLDER", "FORMAT_VERSION", "Table", "read_table", "shipped_table", "write_table"]

FOLDER = Path(__file__).parent
FORMAT_VERSION = 1
_MAGIC = "attacktrain-table"


class Table(NamedTuple):
    name: str
    # Rows stay unsplit until a word is asked for, which keeps loading quick.
    rows: dict[str, str]


def read_table(path: Path) -> Table:
    header, _, body = gzip.decompress(path.read_bytes()).decode("utf-8").partition("\n")
    fields = header.split("\t")
    if len(fields) < 3 or fields[0] != _MAGIC or not fields[1].isdigit():
        raise UsageError(
            f"{path} is not an attacktrain table. If it holds neighbours or word vectors, unpack it first."
        )
    if int(fields[1]) > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {fields[1]}, and this attacktrain reads up to version {FORMAT_VERSION}. "
            "Upgrade attacktrain."
        )
    return Table(fields[2], dict(line.partition("\t")[::2] for line in body.splitlines()))


def write_table(path: Path, name: str, rows: Mapping[str, str]) -> None:
    lines = [f"{_MAGIC}\t{FORMAT_VERSION}\t{name}", *(f"{word}\t{rows[word]}" for word in sorted(rows))]
    path.write_bytes(gzip.compress("".join(f"{line}\n" for line in lines).encode("utf-8"), mtime=0))


@cache
def shipped_table(stem: str) -> Table:
    return read_table(FOLDER / f"{stem}.tsv.gz")


@cache
def word_list(stem: str) -> frozenset[str]:
    """One of the short lists that are plain text."""
    return frozenset((FOLDER / f"{stem}.txt").read_text(encoding="utf-8").split())
