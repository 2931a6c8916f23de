"""`Augmenter`: random edits that obey the constraints, batched across texts by the engine."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from attacktrain.attacks import Attack, Constraint, Goal, Probe, Search, Transformation
from attacktrain.engine import run_all
from attacktrain.errors import UsageError
from attacktrain.seeds import derive_seed
from attacktrain.text import Content, Splitter, Text, split_words

__all__ = ["Augmenter"]

CHUNK_ROWS = 256
"""Rows that share batches. A helper model's answers move with batch shape, so only whole chunks repeat exactly."""
_TRIES_FOR_EACH = 3
_TRIES_AT_A_WORD = 8


def _content(text: object, row: int) -> Content:
    """An empty cell, which pandas gives as None, NaN or NA, is a text with nothing to change."""
    if isinstance(text, str):
        return text
    if isinstance(text, tuple | list) and all(isinstance(field, str) for field in text):
        return tuple(text)
    if text is None or str(text) in ("nan", "<NA>"):
        return ""
    raise UsageError(f"Text {row} is {text!r:.60}. Give a string, or a tuple of strings, without its label.")


class Augmenter:
    """Makes up to `transformations_per_example` different variants of a text, none equal to the text itself.

    A variant changes `pct_words_to_swap` of the words (at least one), or as many as can be. Given several
    transformations, each variant uses one of them, in a random rotation.

    Args:
        transformation: Proposes the edits. Several may be given.
        constraints: Rules that every variant must obey.
        pct_words_to_swap: The share of the words to change.
        transformations_per_example: The most variants of each text.
        random_seed: Seeds each text's draws.
        splitter: From a string to the (start, end) of each word.
        name: What the record of a run calls it.
    """

    def __init__(
        self,
        transformation: Transformation | Sequence[Transformation],
        constraints: Sequence[Constraint] = (),
        pct_words_to_swap: float = 0.1,
        transformations_per_example: int = 1,
        *,
        random_seed: int = 42,
        splitter: Splitter = split_words,
        name: str = "custom",
    ) -> None:
        if not 0 <= pct_words_to_swap <= 1:
            raise UsageError(f"--pct-words-to-swap is a fraction from 0 to 1, not {pct_words_to_swap}.")
        if transformations_per_example < 1:
            raise UsageError(f"--transformations-per-example must be at least 1, not {transformations_per_example}.")
        self.pct_words_to_swap = pct_words_to_swap
        self.transformations_per_example = transformations_per_example
        self.random_seed = random_seed
        self.name = name
        self.splitter = splitter
        each = transformation if isinstance(transformation, Sequence) else [transformation]
        # A probe enforces an attack's constraints. Its goal and search are never called here.
        self.edits = [Attack(Goal(), constraints, one, Search(), name, splitter) for one in each]

    def augment(self, text: Content) -> list[Content]:
        """The variants of one text, or of a tuple of fields. The same text and seed give the same variants."""
        if not isinstance(text, str | tuple):
            raise UsageError(f"augment takes one text, not a {type(text).__name__}. For several, call augment_many.")
        return self.augment_many([text])[0]

    def augment_many(self, texts: Iterable[Content]) -> list[list[Content]]:
        """The variants of each text. Helper models are asked in batches across texts."""
        return list(self.stream(texts))

    def stream(
        self, texts: Iterable[Content], field_names: Sequence[str] | None = None, start: int = 0
    ) -> Iterator[list[Content]]:
        """`augment_many` in flat memory. `start` is the first text's row, which seeds it."""
        if isinstance(texts, str):
            raise UsageError("This takes a list of texts. For one text, call augment.")
        if isinstance(texts, Mapping) or hasattr(texts, "columns") or hasattr(texts, "column_names"):
            raise UsageError("This takes texts, not a table. Give its column of texts, or call augment_file.")
        rows = ((row, _content(text, row)) for row, text in enumerate(texts, start))
        while chunk := list(islice(rows, CHUNK_ROWS)):
            yield from run_all(
                self.variants(
                    Text(content, field_names, self.splitter), derive_seed(self.random_seed, row, ascii(content))
                )
                for row, content in chunk
            )

    async def variants(self, original: Text, seed: int) -> list[Content]:
        probes = [Probe(edit, None, original, None, derive_seed(seed, i)) for i, edit in enumerate(self.edits)]
        rotation = [probes[i] for i in probes[0].rng.permutation(len(probes))]
        wanted, tried = self.transformations_per_example, 0
        found: dict[Content, None] = {}
        while len(found) < wanted and tried < _TRIES_FOR_EACH * max(wanted, len(probes)):
            text = await self._edited(rotation[tried % len(rotation)])
            tried += 1
            if text.content != original.content:
                found[text.content] = None
        return list(found)

    async def _edited(self, probe: Probe) -> Text:
        text = probe.original
        wanted = max(1, math.floor(round(self.pct_words_to_swap * len(text.words), 9)))
        for slot in probe.rng.permutation(probe.editable(text)).tolist():
            proposals = await probe.proposals(text, [slot])
            for i in probe.rng.permutation(len(proposals))[:_TRIES_AT_A_WORD]:
                if await probe.admit([proposals[i]]):
                    text = proposals[i]
                    break
            if len(text.changed) >= wanted:
                break
        return text

    def check(self, field_names: Sequence[str]) -> None:
        """Raises `UsageError` if a part cannot work with these fields, or needs a model to attack."""
        for part in (part for edit in self.edits for part in edit.parts()):
            if part.needs_gradients:
                raise UsageError(f"{type(part).__name__} needs a model's gradients, so it cannot augment.")
            part.check(None, field_names)  # type: ignore[arg-type]

    def provenance(self) -> dict[str, Any]:
        """The word lists and models that make the variants."""
        named = {key: value for edit in self.edits for key, value in edit.provenance().items() if key != "goal"}
        return named | {"recipe": self.name, "seed": self.random_seed}

    def describe(self) -> dict[str, Any]:
        """Every setting, for the record of a run."""
        return {
            "made_by": self.provenance(),
            "pct_words_to_swap": self.pct_words_to_swap,
            "transformations_per_example": self.transformations_per_example,
            "edits": [edit.describe() for edit in self.edits],
        }
