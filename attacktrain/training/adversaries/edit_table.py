"""The edit table: each row's admitted single edits as token ids, worked out once and kept in an Arrow file."""

from __future__ import annotations

import hashlib
import json
import math
import mmap
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from filelock import FileLock
from rapidfuzz.distance import Levenshtein

from attacktrain.attacks import Attack, Probe
from attacktrain.attacks.fit import MIN_FIT, FitScorer
from attacktrain.attacks.transformations import AnyOf
from attacktrain.attacks.transformations.characters import CharacterEdit
from attacktrain.data import Examples
from attacktrain.engine import run_all
from attacktrain.models.tokens.token_edits import UNLIMITED, TokenEditor
from attacktrain.reporting.files import flush, writing
from attacktrain.seeds import derive_seed
from attacktrain.text import Content, Text

TABLE_FORMAT = 3
ROWS_IN_A_PART = 512
_SCHEMA = pa.schema({"numbers": pa.list_(pa.int32()), "words": pa.list_(pa.string())})


class Header(IntEnum):
    """The numbers that open a row. Each edit's numbers follow, and then the edits' pieces."""

    LENGTH = 0  # In tokens.
    NUM_WORDS = 1
    MAX_WORDS = 2  # That may be edited.
    MAX_DISTANCE = 3  # Of all its edits together.
    ROOM = 4  # The tokens that it may grow by.
    NUM_EDITS = 5


class Edit(IntEnum):
    """An edit's numbers. It puts its pieces, which are token ids, in place of the tokens from `START` up to `END`."""

    START = 0
    END = 1
    FIRST_PIECE = 2
    NUM_PIECES = 3
    SLOT = 4
    WORD = 5  # Counts only the row's words that have edits.
    DISTANCE = 6  # Levenshtein's, from the old word.
    GROUP = 7


class Group(IntEnum):
    """A gradient chooses among the edits of the first two groups. The others are drawn at random."""

    DOUBTFUL = 0
    FITTING = 1
    SLIP = 2
    STYLE = 3
    ASIDE = 4


_GROUP_OF_KIND = {
    "slip": Group.SLIP,
    "informal": Group.SLIP,
    "case": Group.STYLE,
    "punctuation": Group.STYLE,
    "contraction": Group.STYLE,
    "aside": Group.ASIDE,
}
_HEADER_SIZE, _EDIT_SIZE = len(Header), len(Edit)


class Entry(NamedTuple):
    """One row of the table."""

    numbers: np.ndarray
    words: Callable[[], list[str]]
    """Gives each edit's new word. Most steps need none."""

    @property
    def header(self) -> np.ndarray:
        return self.numbers[:_HEADER_SIZE]

    @property
    def edits(self) -> np.ndarray:
        return self.numbers[_HEADER_SIZE : self._end_of_edits].reshape(-1, _EDIT_SIZE)

    @property
    def pieces(self) -> np.ndarray:
        return self.numbers[self._end_of_edits :]

    @property
    def _end_of_edits(self) -> int:
        return _HEADER_SIZE + int(self.numbers[Header.NUM_EDITS]) * _EDIT_SIZE


class _Part(NamedTuple):
    """A record batch: where each row starts in its two columns, and where their three buffers start in the file."""

    first_number: np.ndarray
    first_word: np.ndarray
    numbers: int
    word_bounds: int
    letters: int

    @classmethod
    def of(cls, batch: pa.RecordBatch, file_address: int) -> _Part:
        numbers, words = batch.columns
        buffers = numbers.values.buffers()[1], *words.values.buffers()[1:]
        places = (buffer.address - file_address if buffer.size else 0 for buffer in buffers)
        return cls(np.array(numbers.offsets), np.array(words.offsets), *places)


class NoTable(Exception):
    """Says why a recipe or a tokenizer needs a search over strings."""


class EditTable:
    """One recipe's edits. With a `scorer`, each has its fit; otherwise all count as fitting."""

    def __init__(self, attack: Attack, rows: Examples, editor: TokenEditor, scorer: FitScorer | None) -> None:
        self.attack, self.rows, self.editor, self.scorer = attack, rows, editor, scorer
        self.is_random = False
        """Whether making the entries so far has drawn random numbers."""
        kinds = [part for part in attack.transformation.parts() if not isinstance(part, AnyOf)]
        self.makes_typos = all(isinstance(part, CharacterEdit) for part in kinds)
        self.seed = self.num_edits = 0
        self._close: Callable[[], object] | None = None
        for part in attack.constraints:
            if not part.per_edit and part.edit_budget(self.text(rows[0][0])) is None:
                raise NoTable(f"{type(part).__name__} judges a text's edits together")
        if any(part.needs_gradients for part in attack.transformation.parts()):
            raise NoTable("its edits depend on the model")

    def text(self, content: Content) -> Text:
        return Text(content, self.rows.text_columns, self.attack.splitter)

    def make(self, contents: Sequence[Content], labels: Sequence[object] | None = None) -> list[Entry]:
        """A tagger's constraints need the `labels`."""
        return run_all(map(self._entry, contents, labels or [None] * len(contents)))

    async def _entry(self, content: Content, label: object) -> Entry:
        text = self.text(content)
        probe = Probe(self.attack, None, text, label, derive_seed(self.seed, ascii(content)))
        probe.see_only(self.editor.network.visible_slots(text))
        before = probe.rng.bit_generator.state
        proposals = await probe.proposals(text)
        candidates = await probe.admit(proposals) if self.attack.model_constraints else proposals
        self.is_random |= probe.rng.bit_generator.state != before
        if any(len(candidate.edits) != 1 or not candidate.edits[0][1] for candidate in candidates):
            raise NoTable("its edits delete or merge words")
        edits = [candidate.edits[0] for candidate in candidates]
        length, room, found = self.editor.edits(text, edits)
        edits = [edits[edit.number] for edit in found]
        fits = await self.scorer.edits_fit(text, edits, MIN_FIT) if self.scorer else [True] * len(edits)
        budgets = (budget for part in self.attack.constraints if (budget := part.edit_budget(text)))
        max_words, max_distance = (int(min(limits)) for limits in zip((UNLIMITED, UNLIMITED), *budgets))
        numbers = [length, len(text.words), max_words, max_distance, room, len(found)]
        pieces, word_numbers = list[int](), dict[int, int]()
        for (number, start, end, new), (slot, word), fit in zip(found, edits, fits):
            distance = Levenshtein.distance(text.words[slot], word)
            word_number = word_numbers.setdefault(slot, len(word_numbers))
            group = _GROUP_OF_KIND.get(candidates[number].kind, Group.FITTING if fit else Group.DOUBTFUL)
            numbers += [start, end, len(pieces), len(new), slot, word_number, distance, group]
            pieces += new
        return Entry(np.array(numbers + pieces, np.int32), lambda: [word for _, word in edits])

    def cache_name(self, sample: Sequence[Entry]) -> str | None:
        """None where something could change the edits unseen: a user's code, or a lexicon made in Python."""
        network, attack = self.editor.network, self.attack
        is_built_in = all(part.__module__.startswith("attacktrain.") for part in (*attack.parts(), attack.splitter))
        lexicon = attack.provenance().get("lexicon", "wordnet")
        lexicon_is_known = "@" in lexicon or lexicon.startswith("wordnet")
        if self.is_random or not is_built_in or not lexicon_is_known:
            return None
        if backend := getattr(network.tokenizer, "backend_tokenizer", None):
            tokenizer = json.loads(backend.to_str()) | {"padding": 0, "truncation": 0}
        elif to_dict := getattr(network.tokenizer, "to_dict", None):
            tokenizer = to_dict()
        else:
            return None
        recipe = replace(attack, name="").describe() | {"search": self.scorer and self.scorer.describe(), "goal": 0}
        # The sample's edits stand for what no setting shows: a helper model's weights, and our own code.
        shown = [
            (entry.header[: Header.NUM_EDITS].tolist(), entry.edits[:, : Edit.GROUP].tolist(), entry.pieces.tolist())
            for entry in sample
        ]
        key = [
            TABLE_FORMAT,
            self.rows.fingerprint(),
            self.rows.text_columns,
            self.editor.limit,
            tokenizer,
            network.describe(),
            recipe,
            shown,
        ]
        return hashlib.sha256(json.dumps(key, sort_keys=True, default=str).encode()).hexdigest()[:32]

    def _batch(self, start: int) -> pa.RecordBatch:
        numbers, words = zip(*self.make(*zip(*self.rows[start : start + ROWS_IN_A_PART])))
        return pa.record_batch([list(numbers), [read() for read in words]], _SCHEMA)

    def build_unnamed(self, after_part: Callable[[int], None]) -> None:
        """Into a file that has no name, so that nothing of the rows is left however the process ends."""
        with writing(Path(tempfile.gettempdir())):
            file = tempfile.TemporaryFile()  # noqa: SIM115
            with pa.ipc.new_file(file, _SCHEMA) as writer:
                for start in range(0, len(self.rows), ROWS_IN_A_PART):
                    writer.write_batch(batch := self._batch(start))
                    after_part(len(batch))
            file.flush()
        self._open(file)

    def build(self, path: Path, rank: int, count: int, after_part: Callable[[int], None]) -> None:
        """Part by part, so that a stopped build goes on where it was, and processes on one disk share the work."""
        folder, starts = path.with_suffix(".parts"), range(0, len(self.rows), ROWS_IN_A_PART)
        for start in sorted(starts, key=lambda start: start // ROWS_IN_A_PART % count != rank):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(f".{start // ROWS_IN_A_PART % count}.lock")):
                if not path.exists() and not _is_whole(part := folder / f"{start}.arrow"):
                    _write(part, [self._batch(start)])
            after_part(min(ROWS_IN_A_PART, len(self.rows) - start))
        with FileLock(path.with_suffix(".0.lock")):
            if not path.exists():
                _write(path, (pa.ipc.open_file((folder / f"{s}.arrow").read_bytes()).get_batch(0) for s in starts))
            shutil.rmtree(folder, ignore_errors=True)

    def open(self, path: Path) -> bool:
        """False if the file is missing, or damaged and now deleted."""
        if not _is_whole(path):
            return False
        self._open(path.open("rb"))
        return True

    @property
    def is_open(self) -> bool:
        return self._close is not None

    def _open(self, file: IO[bytes]) -> None:
        """Notes where each row lies. Rows are then read, since mapped pages would count as this process's memory."""
        if self._close:
            self._close()
        self._file, self._parts, self._close = file, list[_Part](), weakref.finalize(self, file.close)
        for at in range(math.ceil(len(self.rows) / ROWS_IN_A_PART)):
            whole = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            self._parts.append(_Part.of(pa.ipc.open_file(whole).get_batch(at), whole.address))
        self.num_edits = sum(int(part.first_word[-1]) for part in self._parts)

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def entry(self, position: int, content: Content) -> Entry:
        """A position of -1 is a text that is not in the table."""
        if position < 0:
            return self.make([content])[0]
        part, at = self._parts[position // ROWS_IN_A_PART], position % ROWS_IN_A_PART

        def integers(place: int, start: int, end: int) -> np.ndarray:
            return np.frombuffer(self._read(place + 4 * start, 4 * (end - start)), np.int32)

        def read_words() -> list[str]:
            first, last = part.first_word[at : at + 2].tolist()
            if first == last:
                return []
            bounds = integers(part.word_bounds, first, last + 1).tolist()
            letters = self._read(part.letters + bounds[0], bounds[-1] - bounds[0])
            return [letters[start - bounds[0] : end - bounds[0]].decode() for start, end in pairwise(bounds)]

        return Entry(integers(part.numbers, *part.first_number[at : at + 2].tolist()), read_words)


def _write(path: Path, batches: Iterable[pa.RecordBatch]) -> None:
    partial = path.with_suffix(".partial")
    with pa.ipc.new_file(str(partial), _SCHEMA) as writer:
        for batch in batches:
            writer.write_batch(batch)
    flush(partial)
    partial.replace(path)


def _is_whole(path: Path) -> bool:
    """Deletes a file that is cut short, as a partial copy of the cache leaves it."""
    try:
        with pa.OSFile(str(path)) as file:
            return pa.ipc.open_file(file).schema == _SCHEMA
    except FileNotFoundError:
        return False
    except (pa.ArrowInvalid, OSError):
        path.unlink(missing_ok=True)
        return False
