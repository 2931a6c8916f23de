"""A text as overlapping windows of tokens, of which the most harmful counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np

from attacktrain.decisions import Classes, log_odds
from attacktrain.errors import UsageError
from attacktrain.models.tokens.tokens import TextEncoder, Tokens
from attacktrain.text import Content

MOST_TOKENS = 100_000
"""A longer text is refused. Reading a part of it could pass it as harmless."""


@dataclass(frozen=True)
class Windows:
    """Windows overlap by half, and the last ends with the text.

    Args:
        size: The tokens of text in each.
        harmful: The class whose log-odds choose the window.
        usual: Each window is one more chance of a false alarm. So beyond this many, those log-odds are lowered.
        most: What they lose in an endless text.
        power: How fast the loss nears that.
    """

    size: int
    harmful: Classes
    usual: float = 1.0
    most: float = 0.0
    power: float = 0.0

    @property
    def stride(self) -> int:
        return max(1, self.size // 2)

    def starts(self, tokens: int) -> list[int]:
        last = max(0, tokens - self.size)
        return [*range(0, last, self.stride), last]

    def penalty(self, count: Any) -> Any:
        return self.most * (1 - np.maximum(1, count / self.usual) ** -self.power)

    def highest(self, logits: np.ndarray, rows: Sequence[Sequence[int]]) -> list[int]:
        """For each text, the most harmful of its windows. `rows` are their places in `logits`. NaN is the highest."""
        odds = log_odds(logits, self.harmful)
        return [row[int(odds[row].argmax())] for row in rows]

    def lowered(self, logits: np.ndarray, counts: Sequence[int]) -> np.ndarray:
        """The logits of texts with these numbers of windows, from those of the highest of each."""
        harmful = np.isin(np.arange(logits.shape[1]), self.harmful)
        return (logits - self.penalty(np.asarray(counts))[:, None] * harmful).astype(logits.dtype)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Windows:
        harmful = stored["harmful"]
        curve = (float(stored[name]) for name in ("usual", "most", "power"))
        return cls(int(stored["size"]), harmful if isinstance(harmful, int) else tuple(harmful), *curve)


class WindowCutter:
    """Cuts texts into rows for a model. Of a pair, the last field is cut, and the others go with each window."""

    def __init__(self, encoder: TextEncoder) -> None:
        self.limit = encoder.max_length
        self.encoder = TextEncoder(encoder.tokenizer, MOST_TOKENS + encoder.max_length)
        marks = self.encoder.backend.encode("a").special_tokens_mask
        self.opening, self.closing = marks.index(0), marks[::-1].index(0)

    @property
    def room(self) -> int:
        """The largest window."""
        return self.limit - self.opening - self.closing

    def uncut(self, contents: Sequence[Content]) -> list[Tokens]:
        rows = self.encoder(contents)
        if any(len(row.ids) > MOST_TOKENS + self.opening + self.closing for row in rows):
            raise UsageError(
                f"A filter reads texts of up to {MOST_TOKENS:,} tokens, and one is longer. Refuse or split it."
            )
        return rows

    def places(self, windows: Windows, content: Content, row: Tokens) -> list[list[slice]]:
        """For each window, the parts of the uncut row that it is made of."""
        head, end = self.opening, len(row.ids) - self.closing
        kept = [slice(0, head)]
        if not isinstance(content, str):
            head = len(self.encoder([(*content[:-1], "a")])[0].ids) - 1 - self.closing
            spare = max(0, head + min(windows.size, self.limit // 2) + self.closing - self.limit)
            kept = [slice(0, self.opening), slice(self.opening + spare, head)]
            windows = Windows(min(windows.size, self.limit - self.closing - head + spare), windows.harmful)
        closing = slice(end, len(row.ids))
        return [
            [*kept, slice(head + at, min(end, head + at + windows.size)), closing] for at in windows.starts(end - head)
        ]

    def cut(self, windows: Windows, contents: Sequence[Content]) -> tuple[list[Tokens], list[list[int]]]:
        """The distinct windows, and for each text where its own are among them. A search's texts share most."""
        known: dict[tuple[Any, ...], int] = {}
        places = []
        for content, row in zip(contents, self.uncut(contents)):
            types = None if isinstance(content, str) else row.type_ids
            keys = [
                (picked(row.ids, parts), types and picked(types, parts)) for parts in self.places(windows, content, row)
            ]
            places.append([known.setdefault(key, len(known)) for key in keys])
        return [Tokens(list(ids), types and list(types)) for ids, types in known], places


def picked(values: Sequence[int], parts: Sequence[slice]) -> tuple[int, ...]:
    return tuple(chain.from_iterable(values[part] for part in parts))
