"""Where replacement words come from: the shipped WordNet table, a user's neighbour table, or word vectors."""

from __future__ import annotations

import hashlib
import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from attacktrain.errors import UsageError
from attacktrain.text.tables import Table, read_table, shipped_table

__all__ = ["Lexicon", "load_lexicon"]

_CACHED_WORDS = 50_000
_FORMATS = "Give a UTF-8 table of `word<TAB>neighbour<TAB>...` lines, or word vectors as `word 0.1 0.2 ...` lines."


class Lexicon:
    """The neighbours of lower-case words, best first. `name` identifies the lexicon in results.

    Args:
        name: What results call it.
        rows: Each word's neighbours.
    """

    has_vectors = False

    def __init__(self, name: str, rows: Mapping[str, tuple[str, ...]]) -> None:
        self.name = name
        self._rows = rows

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Iterable[str]], name: str = "custom") -> Lexicon:
        """A lexicon from `{word: neighbours}`. Words are lower-cased; neighbours are kept as given."""
        rows: dict[str, tuple[str, ...]] = {}
        for word, neighbours in mapping.items():
            if isinstance(neighbours, str):
                raise UsageError(f"The neighbours of {word!r} are one string. Give a list, such as [{neighbours!r}].")
            _add_row(rows, word, neighbours)
        return Lexicon(name, rows)

    def neighbours(self, word: str, limit: int = 50) -> tuple[str, ...]:
        return self._rows.get(word, ())[:limit]

    def words(self) -> tuple[str, ...]:
        """Every word that has an entry."""
        return tuple(self._rows)

    def vector(self, word: str) -> np.ndarray | None:
        """The word's vector as the file gave it, read-only; None for an unknown word or a lexicon without vectors."""
        return None

    def similarity(self, a: str, b: str) -> float | None:
        """The cosine of two words; None if either has no vector."""
        return None

    def __repr__(self) -> str:
        return f"Lexicon({self.name!r})"


class _TaggedRows(Mapping[str, tuple[str, ...]]):
    """Rows of `neighbour:parts-of-speech` entries, split on first use. The cache cannot outgrow the table."""

    def __init__(self, table: Table) -> None:
        self._unsplit = table.rows
        self._split: dict[str, tuple[str, ...]] = {}

    def __getitem__(self, word: str) -> tuple[str, ...]:
        if word not in self._split:
            self._split[word] = tuple(entry.partition(":")[0] for entry in self._unsplit[word].split())
        return self._split[word]

    def __iter__(self) -> Iterator[str]:
        return iter(self._unsplit)

    def __len__(self) -> int:
        return len(self._unsplit)


class _VectorLexicon(Lexicon):
    """Neighbours by cosine, found when a word is first asked for."""

    has_vectors = True

    def __init__(self, name: str, vectors: Mapping[str, np.ndarray]) -> None:
        super().__init__(name, {})
        self._words = tuple(vectors)
        self._index = {word: index for index, word in enumerate(self._words)}
        self._vectors = np.stack(list(vectors.values()))
        self._vectors.flags.writeable = False
        self._norms = np.maximum(np.linalg.norm(self._vectors, axis=1), 1e-12)
        self._nearest: dict[tuple[str, int], tuple[str, ...]] = {}

    def neighbours(self, word: str, limit: int = 50) -> tuple[str, ...]:
        limit = min(limit, len(self._words) - 1)
        if word not in self._index or limit <= 0:
            return ()
        if (word, limit) not in self._nearest:
            if len(self._nearest) >= _CACHED_WORDS:
                del self._nearest[next(iter(self._nearest))]
            self._nearest[word, limit] = self._find_nearest(self._index[word], limit)
        return self._nearest[word, limit]

    def _find_nearest(self, index: int, limit: int) -> tuple[str, ...]:
        closeness = self._vectors @ self._vectors[index] / self._norms
        closeness[index] = -np.inf
        # Ties go to the word that comes first in the file.
        near = np.flatnonzero(closeness >= np.partition(closeness, -limit)[-limit])
        return tuple(self._words[other] for other in near[np.argsort(-closeness[near], kind="stable")][:limit])

    def words(self) -> tuple[str, ...]:
        return self._words

    def vector(self, word: str) -> np.ndarray | None:
        return self._vectors[self._index[word]] if word in self._index else None

    def similarity(self, a: str, b: str) -> float | None:
        i, j = self._index.get(a), self._index.get(b)
        if i is None or j is None:
            return None
        return float(self._vectors[i] @ self._vectors[j] / (self._norms[i] * self._norms[j]))


def load_lexicon(source: str | Path | Lexicon | None = None) -> Lexicon:
    """The shipped lexicon (None or "wordnet"), or the neighbour table or text-format word vectors at a path.

    Args:
        source: A path, "wordnet" or None, or a lexicon, which is returned as it is.

    Returns:
        The lexicon.
    """
    if isinstance(source, Lexicon):
        return source
    if source is None or source == "wordnet":
        return _shipped_lexicon()
    path = Path(source).expanduser()
    if not path.is_file():
        raise UsageError(f"There is no lexicon file at {path}. Give the path of a file, or 'wordnet' for the built-in.")
    try:
        if path.suffix == ".gz":
            table = read_table(path)
            return Lexicon(_file_identity(path), _TaggedRows(table))
        return _read_text_lexicon(path)
    except UnicodeDecodeError:
        raise _not_text(path) from None
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"Cannot read the lexicon {path}: {error}. Check the file and its permissions.") from None


@cache
def _shipped_lexicon() -> Lexicon:
    table = shipped_table("neighbours")
    return Lexicon(table.name, _TaggedRows(table))


def _not_text(path: Path) -> UsageError:
    return UsageError(f"The lexicon {path} is not UTF-8 text; binary and pickled files are not read. {_FORMATS}")


def _file_identity(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return f"{path.name}@{digest.hexdigest()[:8]}"


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise _not_text(path)
            if line.strip():
                yield number, line.strip(" \t\n")


def _read_text_lexicon(path: Path) -> Lexicon:
    lines = _numbered_lines(path)
    head = list(itertools.islice(lines, 20))
    if not head:
        raise UsageError(f"The lexicon {path} is empty. {_FORMATS}")
    first = head[0][1].split()
    if len(head) > 1 and len(first) == 2 and first[0].isdecimal() and first[1] == str(len(head[1][1].split()) - 1):
        head = head[1:]  # word2vec's header: the counts of words and of dimensions
    if all(_are_numbers(line.split()[1:]) for _, line in head[:3]):
        vectors = _read_vectors(itertools.chain(head, lines), len(head[0][1].split()) - 1, path)
        return _VectorLexicon(_file_identity(path), vectors)
    return Lexicon(_file_identity(path), _read_neighbours(itertools.chain(head, lines), path))


def _are_numbers(fields: Sequence[str]) -> bool:
    try:
        return np.array(fields, dtype=np.float64).size > 0
    except ValueError:
        return False


def _add_row(rows: dict[str, tuple[str, ...]], word: str, neighbours: Iterable[str]) -> None:
    key = word.lower()
    rows[key] = tuple(dict.fromkeys((*rows.get(key, ()), *neighbours)))


def _read_neighbours(lines: Iterable[tuple[int, str]], path: Path) -> dict[str, tuple[str, ...]]:
    rows: dict[str, tuple[str, ...]] = {}
    for _, line in lines:
        word, *neighbours = (field.strip() for field in line.split("\t"))
        _add_row(rows, word, filter(None, neighbours))
    if not any(rows.values()):
        raise UsageError(f"The lexicon {path} has no tab between a word and its neighbours. {_FORMATS}")
    return rows


def _read_vectors(lines: Iterable[tuple[int, str]], width: int, path: Path) -> dict[str, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    for number, line in lines:
        # Split from the right: a few entries of the large GloVe files have spaces inside the word.
        word, *numbers = line.rsplit(None, width)
        try:
            vector = np.array(numbers, dtype=np.float32)
        except ValueError:
            vector = np.empty(0, dtype=np.float32)
        if vector.size != width or not np.isfinite(vector).all() or _are_numbers(word.split()[1:]):
            raise UsageError(f"Line {number} of {path} is not a word and {width} finite numbers. Mend or remove it.")
        # A lower-case entry wins over its capitalised forms.
        if word == word.lower() or word.lower() not in vectors:
            vectors[word.lower()] = vector
    return vectors
