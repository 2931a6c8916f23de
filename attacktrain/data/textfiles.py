"""Opening a text file, with its failures put in the user's terms."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attacktrain.errors import UsageError

__all__: list[str] = []

_USUAL = ("cp1252", "utf-16", "utf-8")  # Excel on Windows writes the first two.


@contextmanager
def open_lines(path: Path, encoding: str | None) -> Iterator[Iterator[str]]:
    """The file's lines, each ended by "\\n" however it was saved."""
    try:
        file = path.open(encoding=encoding or "utf-8")
    except LookupError:
        raise UsageError(f"Unknown --encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16.") from None

    untried = [name for name in _USUAL if name != codecs.lookup(file.encoding).name]
    advice = f"Pass its --encoding, such as {' or '.join(untried)}, or save it as UTF-8."

    def lines() -> Iterator[str]:
        for line in file:
            if line.count("\0") * 4 > len(line):
                raise UsageError(f"{path} is not {encoding or 'UTF-8'} text: it is full of zero bytes. {advice}")
            yield line.removeprefix("\ufeff")  # on any line, since files get joined

    with file:
        try:
            yield lines()
        except UnicodeError:
            raise UsageError(f"{path} is not {encoding or 'UTF-8'} text. {advice}") from None
