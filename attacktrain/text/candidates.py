"""`Candidates`: many texts that are one edit away from the same parent, kept as arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import overload

from attacktrain.text.text import Content, Text

__all__ = ["Candidates"]


class Candidates(Sequence[Text]):
    """A sequence whose entry `i` is `parent.replace(slots[i], words[i])`. That `Text` is made only if it is read.

    Args:
        parent: The text that they are all made from.
        slots: The slot that each one edits.
        words: What each one puts there; "" deletes the word.

    Example:
        >>> Candidates(Text("A good film"), [1, 2], ["fine", ""]).contents()
        ['A fine film', 'A good']
    """

    __slots__ = ("parent", "slots", "words")

    def __init__(self, parent: Text, slots: list[int], words: list[str]) -> None:
        self.parent = parent
        self.slots = slots
        self.words = words

    def __len__(self) -> int:
        return len(self.words)

    @overload
    def __getitem__(self, index: int) -> Text: ...
    @overload
    def __getitem__(self, index: slice) -> Candidates: ...
    def __getitem__(self, index: int | slice) -> Text | Candidates:
        if isinstance(index, slice):
            return Candidates(self.parent, self.slots[index], self.words[index])
        return self.parent.replace(self.slots[index], self.words[index])

    def __iter__(self) -> Iterator[Text]:
        return map(self.parent.replace, self.slots, self.words)

    def where(self, mask: Iterable[bool]) -> Candidates:
        """Those for which `mask` is true."""
        mask = list(mask)
        return Candidates(self.parent, list(compress(self.slots, mask)), list(compress(self.words, mask)))

    def contents(self) -> list[Content]:
        """What each one's `content` would be."""
        parent = self.parent
        return [parent.content_with(*edit) or parent.replace(*edit).content for edit in zip(self.slots, self.words)]
