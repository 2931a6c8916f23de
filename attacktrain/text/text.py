"""`Text`: an example's strings, as a row of word slots that edits fill."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Literal

from attacktrain.errors import UsageError
from attacktrain.text.words import Splitter, split_words

__all__ = ["Content", "Text"]

Content = str | tuple[str, ...]
"""What a model reads: one string, or one for each field."""
Edit = tuple[int, str]
Kind = Literal["swap", "delete", "insert", "merge"]


class _Layout:
    """What all the edited forms of one example share: its fields, its words, and what lies between them."""

    __slots__ = ("content", "field_of", "gaps", "names", "slots", "words")

    def __init__(self, content: Content, names: Sequence[str] | None, splitter: Splitter) -> None:
        fields = (content,) if isinstance(content, str) else content
        self.content = content
        self.names = tuple(names or (["text"] if len(fields) == 1 else map(str, range(len(fields)))))
        if len(self.names) != len(fields):
            raise UsageError(f"An example has {len(fields)} fields, but these names were given: {self.names}.")
        self.gaps: list[list[str]] = []
        self.slots: list[range] = []
        words: list[str] = []
        for string in fields:
            spans = list(splitter(string))
            edges = [0, *(edge for span in spans for edge in span), len(string)]
            if edges != sorted(edges) or any(start == end for start, end in spans):
                raise UsageError("A word splitter must return non-empty spans, in order and not overlapping.")
            self.gaps.append([string[start:end] for start, end in zip(edges[::2], edges[1::2])])
            self.slots.append(range(len(words), len(words) + len(spans)))
            words += [string[start:end] for start, end in spans]
        self.words = tuple(words)
        self.field_of = [field for field, slots in enumerate(self.slots) for _ in slots]

    def render(self, field: int, words: Sequence[str]) -> tuple[str, list[tuple[int, int]]]:
        gaps = self.gaps[field]
        string, spans = gaps[0], []
        for slot, gap in zip(self.slots[field], gaps[1:]):
            word = words[slot]
            if not word:  # A deleted word takes one adjoining space with it.
                if string.endswith(" "):
                    string = string[:-1]
                else:
                    gap = gap.removeprefix(" ")
            spans.append((len(string), len(string) + len(word)))
            string += word + gap
        return string, spans


class Text:
    """An immutable text. Each word of the original owns a slot, and keeps it whatever an edit puts there.

    A deleted word leaves an empty slot, and an inserted word shares its neighbour's, so slot numbers never go stale.
    An edited text is cheap: it holds its parent and its edits, and works out the rest when asked.
    """

    __slots__ = ("_changed", "_content", "_layout", "_original", "_spans", "_words", "edits", "kind", "previous")

    previous: Text | None
    """The text one step earlier."""
    edits: tuple[Edit, ...]
    """The (slot, new word) pairs that made this text from `previous`."""
    kind: Kind

    def __init__(self, content: Content, names: Sequence[str] | None = None, splitter: Splitter = split_words) -> None:
        self._layout = _Layout(content, names, splitter)
        self._content: Content | None = content
        self._words: tuple[str, ...] | None = self._layout.words
        self._spans: list[tuple[int, int]] | None = None
        self._changed: tuple[int, ...] | None = ()
        self._original: Text | None = None
        self.previous, self.edits, self.kind = None, (), "swap"

    def _child(self, edits: tuple[Edit, ...], kind: Kind) -> Text:
        child = object.__new__(Text)
        child._layout = self._layout
        child._content = child._words = child._spans = child._changed = None
        child._original = self if self._original is None else self._original
        child.previous, child.edits, child.kind = self, edits, kind
        if self._words is None:  # Resolved now, so that a long chain of edits never recurses.
            self._words = self.words
        return child

    def replace(self, slot: int, word: str) -> Text:
        return self._child(((slot, word),), "swap" if word else "delete")

    def delete(self, slot: int) -> Text:
        return self._child(((slot, ""),), "delete")

    def insert_before(self, slot: int, word: str, separator: str = " ") -> Text:
        return self._child(((slot, separator.join(filter(None, (word, self.words[slot])))),), "insert")

    def insert_after(self, slot: int, word: str, separator: str = " ") -> Text:
        return self._child(((slot, separator.join(filter(None, (self.words[slot], word)))),), "insert")

    def edit(self, edits: Mapping[int, str] | Iterable[Edit], kind: Kind = "swap") -> Text:
        """Several slots at once. Entries that change nothing are left out of `edits`."""
        words = self.words
        return self._child(tuple((slot, new) for slot, new in dict(edits).items() if words[slot] != new), kind)

    @property
    def original(self) -> Text:
        return self if self._original is None else self._original

    @property
    def names(self) -> tuple[str, ...]:
        return self._layout.names

    @property
    def words(self) -> tuple[str, ...]:
        """What each slot holds now; "" where a word was deleted."""
        if self._words is None:
            assert self.previous is not None
            words = list(self.previous.words)
            for slot, word in self.edits:
                words[slot] = word
            self._words = tuple(words)
        return self._words

    @property
    def changed(self) -> tuple[int, ...]:
        """The slots that differ from the original's."""
        if self._changed is None:
            first = self._layout.words
            if self.previous is not None and self.previous._changed is not None:
                slots = {*self.previous._changed}.difference(slot for slot, _ in self.edits)
                self._changed = tuple(sorted(slots.union(slot for slot, new in self.edits if new != first[slot])))
            else:
                self._changed = tuple(slot for slot, word in enumerate(self.words) if word != first[slot])
        return self._changed

    @property
    def content(self) -> Content:
        if self._content is None:
            self._content = self._build_content()
        return self._content

    def _build_content(self) -> Content:
        parent, layout = self.previous, self._layout
        assert parent is not None
        if len(self.edits) == 1 and (parent._content is not None or parent._spans is not None):
            ((slot, word),) = self.edits
            start, end = parent.spans[slot]
            if word and start != end and word[-1] != " ":
                before = parent.content
                if isinstance(before, str):
                    return before[:start] + word + before[end:]
                field = layout.field_of[slot]
                return (*before[:field], before[field][:start] + word + before[field][end:], *before[field + 1 :])
        return self._render()[0]  # Most candidates are only scored, and spans would be ten times their size.

    def _render(self) -> tuple[Content, list[tuple[int, int]]]:
        strings, spans = zip(*(self._layout.render(field, self.words) for field in range(len(self.names))))
        return strings[0] if isinstance(self._layout.content, str) else strings, list(chain.from_iterable(spans))

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Each slot's (start, end) within its own field."""
        if self._spans is None:
            self._content, self._spans = self._render()
        return self._spans

    @property
    def fields(self) -> tuple[str, ...]:
        content = self.content
        return (content,) if isinstance(content, str) else content

    def field_of(self, slot: int) -> int:
        return self._layout.field_of[slot]

    def slots_of(self, field: int) -> range:
        return self._layout.slots[field]

    def window(self, slot: int, size: int) -> str:
        """`size` slots of one field around `slot`, shifted at the field's ends to keep that size."""
        field = self._layout.field_of[slot]
        slots = self._layout.slots[field]
        first = max(slots.start, min(slot - size // 2, slots.stop - size))
        last = min(slots.stop, first + size)
        parent = self.previous
        if self._spans is None and parent is not None and len(self.edits) == 1 and self.edits[0][0] == slot:
            start, end = parent.spans[slot]
            word = self.edits[0][1]
            if word and start != end:  # Cut from the parent, so that a candidate is never rendered for this.
                string = parent.fields[field]
                return string[parent.spans[first][0] : start] + word + string[end : parent.spans[last - 1][1]]
        spans = self.spans
        return self.fields[field][spans[first][0] : spans[last - 1][1]]

    def __repr__(self) -> str:
        return f"Text({self.content!r})"
