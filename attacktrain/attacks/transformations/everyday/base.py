"""What the kinds of everyday edit share, and their sum."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, ClassVar, TypeVar

from attacktrain.attacks.parts import Transformation
from attacktrain.errors import UsageError, unknown_name
from attacktrain.tags import is_tagged
from attacktrain.text import Text
from attacktrain.text.text import Kind
from attacktrain.text.wordlists import is_english

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

T = TypeVar("T")


@cache
def table_lines(name: str) -> list[str]:
    lines = files("attacktrain.attacks.transformations").joinpath(f"tables/{name}.txt").read_text("utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def drawn(options: Sequence[T], count: int, salt: int) -> list[T]:
    """Up to `count` of the options. The same `salt` gives the same ones."""
    step = len(options) // count or 1
    return [options[(salt + step * number) % len(options)] for number in range(min(count, len(options)))]


class EverydayEdit(Transformation):
    """One kind of edit. Each fills one slot and empties none, and a text always gets the same few."""

    kind: ClassVar[Kind]
    """Its name, which each text that it proposes has as its `kind`."""
    english_only = False
    changes_content = False
    """It would make a pair's relation, a translation or a row's tags untrue, so such rows are left alone."""

    def variants(self, original: Text, slot: int, salt: int) -> Iterable[str]:
        """What may stand in a slot. `salt` comes from the text and the slot, for choosing among many."""
        raise NotImplementedError

    def applies(self, probe: Probe) -> bool:
        fields, label = probe.original.fields, probe.label
        if self.changes_content and (len(fields) > 1 or isinstance(label, str) or is_tagged(label)):
            return False
        return not self.english_only or is_english(" ".join(fields))

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        if not self.applies(probe):
            return []
        original = text.original
        seed = zlib.crc32(ascii(original.key).encode())
        salts = {slot: zlib.crc32(f"{slot} {self.kind}".encode(), seed) for slot in slots}
        edits = ((slot, new) for slot in slots for new in self.variants(original, slot, salts[slot]))
        return [text.edit([(slot, new)], self.kind) for slot, new in edits if new and new != text.words[slot]]


@dataclass(frozen=True)
class Everyday(Transformation):
    """All that its kinds propose. Several may meet in one text, each at a word of its own.

    Args:
        edits: One for each kind.
    """

    edits: tuple[EverydayEdit, ...]

    @property
    def kinds(self) -> dict[str, EverydayEdit]:
        """Each kind's transformation, by its name."""
        return {edit.kind: edit for edit in self.edits}

    def only(self, names: Iterable[str]) -> Everyday:
        """With these kinds alone."""
        kinds, names = self.kinds, list(names)
        for name in names:
            if name not in kinds:
                raise unknown_name("kind of everyday edit", name, kinds)
        if not names:
            raise UsageError(f"Name at least one kind of everyday edit: {', '.join(kinds)}.")
        return Everyday(tuple(edit for edit in self.edits if edit.kind in names))

    def kinds_for(self, texts: Iterable[str]) -> list[str]:
        """The names of the kinds that apply to the language of most of these texts."""
        english = [is_english(text) for text in texts]
        mostly_english = 2 * sum(english) >= len(english)
        return [edit.kind for edit in self.edits if mostly_english or not edit.english_only]

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        return [proposal for edit in self.edits for proposal in await edit.propose(text, slots, probe)]
