"""Opening a text file, with its failures put in the user's terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attacktrain.errors import UsageError

__all__: list[str] = []


@contextmanager
def open_lines(path: Path, encoding: str | None) -> Iterator[Iterator[str]]:
    """The file's lines, each ended by "\\n" however it was saved."""
    advice = "Pass its --encoding (Excel on Windows writes cp1252 or utf-16), or save it as UTF-8."
    try:
        file = path.open(encoding=encoding or "utf-8")
    except LookupError:
        raise UsageError(f"Unknown --encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16.") from None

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
