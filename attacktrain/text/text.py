"""`Text`: an example's strings, as a row of word slots that edits fill."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Literal

from attacktrain.errors import UsageError
from attacktrain.text.words import Splitter, WithMargins, split_words

__all__ = ["Content", "Text"]

Content = str | tuple[str, ...]
"""What a model reads: one string, or one for each field."""
Edit = tuple[int, str]
EverydayKind = Literal["slip", "informal", "case", "punctuation", "contraction", "name", "number", "aside"]
Kind = Literal["swap", "delete", "insert", "merge"] | EverydayKind
Span = tuple[int, int]

# A search makes more texts the longer they are, so beyond this many characters they do not each keep a copy.
_LONG = 2048


def key_of(content: Content) -> Hashable:
    """Stands for `content` in a dict: itself if it is short, else a digest."""
    if (len(content) if isinstance(content, str) else sum(map(len, content))) <= _LONG:
        return content
    fields = (content,) if isinstance(content, str) else content
    return b"".join(hashlib.sha256(field.encode(errors="surrogatepass")).digest() for field in fields)


def spliced_string(string: str, start: int, end: int, word: str) -> str:
    """`string` with `word` in place of a span. A deleted word takes one adjoining space with it."""
    before, after = string[:start], string[end:]
    if word or start == end:
        return before + word + after
    return before[:-1] + after if before.endswith(" ") else before + after.removeprefix(" ")


class _Layout:
    """What all the edited forms of one example share: its fields, and its words and where they stand."""

    __slots__ = ("content", "field_of", "fields", "long", "names", "slots", "spans", "words")

    def __init__(self, content: Content, names: Sequence[str] | None, splitter: Splitter) -> None:
        self.content = content
        self.fields = fields = (content,) if isinstance(content, str) else content
        self.names = tuple(names or (["text"] if len(fields) == 1 else map(str, range(len(fields)))))
        if len(self.names) != len(fields):
            raise UsageError(f"An example has {len(fields)} fields, but these names were given: {self.names}.")
        self.long = sum(map(len, fields)) > _LONG
        self.slots: list[range] = []
        self.spans: list[Span] = []
        self.field_of: list[int] = []
        words: list[str] = []
        for field, string in enumerate(fields):
            spans = split_words(string) if splitter is split_words else _checked(splitter, string)
            self.slots.append(range(len(words), len(words) + len(spans)))
            self.spans += spans
            self.field_of += [field] * len(spans)
            words += [string[start:end] for start, end in spans]
        self.words = tuple(words)

    def render(self, field: int, words: Sequence[str]) -> tuple[str, list[Span]]:
        original, slots = self.fields[field], self.slots[field]
        old_spans = self.spans[slots.start : slots.stop]
        starts = [*(start for start, _ in old_spans), len(original)]
        string, spans = original[: starts[0]], []
        for slot, (start, end), following in zip(slots, old_spans, starts[1:]):
            word, gap = words[slot], original[end:following]
            if not word and start < end:  # A deleted word takes one adjoining space with it.
                if string.endswith(" "):
                    string = string[:-1]
                else:
                    gap = gap.removeprefix(" ")
            spans.append((len(string), len(string) + len(word)))
            string += word + gap
        return string, spans


def _checked(splitter: Splitter, string: str) -> list[Span]:
    spans = [(start, end) for start, end in splitter(string)]
    edges = [0, *chain.from_iterable(spans), len(string)]
    words = spans[1:-1] if isinstance(splitter, WithMargins) else spans
    if edges != sorted(edges) or any(start == end for start, end in words):
        raise UsageError("A word splitter must return non-empty spans, in order and not overlapping.")
    return spans


class Text:
    """An immutable text. Each word of the original owns a slot, and keeps it whatever an edit puts there.

    A deleted word leaves an empty slot, and an inserted word shares its neighbour's, so slot numbers never go stale.
    An edited text is cheap: it holds its parent and its edits, and works out the rest when asked.

    Args:
        content: A string, or a tuple with one for each field.
        names: The fields' names.
        splitter: Maps a string to the (start, end) of each word.

    Example:
        >>> Text("A good film.").replace(1, "fine").delete(0).content
        'fine film.'
    """

    __slots__ = (
        "_changed",
        "_content",
        "_key",
        "_layout",
        "_original",
        "_spans",
        "_words",
        "edits",
        "has_deletions",
        "kind",
        "previous",
    )

    previous: Text | None
    """The text one step earlier."""
    edits: tuple[Edit, ...]
    """The (slot, new word) pairs that made this text from `previous`."""
    kind: Kind
    """What sort of step that was. A constraint on pairs of words binds only a "swap"."""
    has_deletions: bool
    """Whether any step so far has emptied a slot."""

    def __init__(self, content: Content, names: Sequence[str] | None = None, splitter: Splitter = split_words) -> None:
        self._layout = _Layout(content, names, splitter)
        self._content: Content | None = content
        self._words: tuple[str, ...] | None = self._layout.words
        self._spans: list[Span] | None = self._layout.spans
        self._changed: tuple[int, ...] | None = ()
        self._key: Hashable | None = None
        self._original: Text | None = None
        self.previous, self.edits, self.kind, self.has_deletions = None, (), "swap", False

    def _child(self, edits: tuple[Edit, ...], kind: Kind, deletes: bool) -> Text:
        child = object.__new__(Text)
        child._layout = self._layout
        child._content = child._words = child._spans = child._changed = child._key = None
        child._original = self if self._original is None else self._original
        child.previous, child.edits, child.kind = self, edits, kind
        child.has_deletions = deletes or self.has_deletions
        if self._words is None:
            self._become_parent()
        return child

    def _become_parent(self) -> None:
        """Keeps what children are made from. In a long text, an earlier step gives up its copies in return."""
        self._words = self.words
        if self._layout.long:
            self._content, self._changed = self.content, self.changed
            earlier = self.previous and self.previous.previous
            if earlier is not None and earlier.previous is not None:
                earlier._words = earlier._content = earlier._spans = earlier._changed = None

    def replace(self, slot: int, word: str) -> Text:
        """A text with `word` in `slot`."""
        return self._child(((slot, word),), "swap" if word else "delete", not word)

    def delete(self, slot: int) -> Text:
        """A text without the word in `slot`, and without one space beside it."""
        return self._child(((slot, ""),), "delete", True)

    def insert_before(self, slot: int, word: str, separator: str = " ") -> Text:
        """A text with `word` and then `separator` before what `slot` holds."""
        new = separator.join(filter(None, (word, self.words[slot])))
        return self._child(((slot, new),), "insert", not new)

    def insert_after(self, slot: int, word: str, separator: str = " ") -> Text:
        """A text with `separator` and then `word` after what `slot` holds."""
        new = separator.join(filter(None, (self.words[slot], word)))
        return self._child(((slot, new),), "insert", not new)

    def edit(self, edits: Mapping[int, str] | Iterable[Edit], kind: Kind = "swap") -> Text:
        """Changes several slots at once.

        Args:
            edits: The new word for each slot. Entries that change nothing are left out of the result's `edits`.
            kind: What constraints are told of the step.

        Returns:
            The new text.
        """
        words, wanted = self.words, dict(edits)
        made = tuple([(slot, new) for slot, new in wanted.items() if words[slot] != new])
        return self._child(made, kind, "" in wanted.values())

    @property
    def original(self) -> Text:
        """The text before any edit."""
        return self if self._original is None else self._original

    @property
    def names(self) -> tuple[str, ...]:
        """The fields' names."""
        return self._layout.names

    @property
    def words(self) -> tuple[str, ...]:
        """What each slot holds now; "" where a word was deleted."""
        if self._words is not None:
            return self._words
        text, steps = self, []
        while text._words is None:
            assert text.previous is not None
            steps.append(text.edits)
            text = text.previous
        edited = list(text._words)
        for edits in reversed(steps):
            for slot, word in edits:
                edited[slot] = word
        words = tuple(edited)
        if not self._layout.long:
            self._words = words
        return words

    @property
    def changed(self) -> tuple[int, ...]:
        """The slots that differ from the original's."""
        if self._changed is not None:
            return self._changed
        first = self._layout.words
        if self.previous is not None and self.previous._changed is not None:
            slots = set(self.previous._changed)
            for slot, new in self.edits:
                if new == first[slot]:
                    slots.discard(slot)
                else:
                    slots.add(slot)
            changed = tuple(sorted(slots))
        else:
            changed = tuple(slot for slot, word in enumerate(self.words) if word != first[slot])
        if not self._layout.long:
            self._changed = changed
        return changed

    @property
    def content(self) -> Content:
        """The string, or a tuple with one for each field."""
        if self._content is not None:
            return self._content
        assert self.previous is not None
        content = None
        if len(self.edits) == 1 and self.previous._content is not None:
            content = self.previous.content_with(*self.edits[0])
        if content is None:
            content = self._render()[0]  # Most candidates are only scored, and spans would be ten times their size.
        if not self._layout.long:
            self._content = content
        return content

    @property
    def key(self) -> Hashable:
        """Equal for two forms of an example just when their contents are, and small however long they are."""
        if self._key is None:
            self._key = key_of(self.content) if self._layout.long else self.content
        return self._key

    def content_with(self, slot: int, word: str) -> Content | None:
        """`replace(slot, word).content`, cut from this text's. None where an earlier deletion could move a space."""
        start, end = self.span(slot)
        if (self.has_deletions and (not word or start == end or word[-1] == " ")) or not self._layout.words[slot]:
            return None
        content, field = self.content, self._layout.field_of[slot]
        string = spliced_string(content if isinstance(content, str) else content[field], start, end, word)
        return string if isinstance(content, str) else (*content[:field], string, *content[field + 1 :])

    def _render(self) -> tuple[Content, list[Span]]:
        words = self.words
        strings, spans = zip(*(self._layout.render(field, words) for field in range(len(self.names))))
        return strings[0] if isinstance(self._layout.content, str) else strings, list(chain.from_iterable(spans))

    @property
    def spans(self) -> list[Span]:
        """Each slot's (start, end) within its own field."""
        if self._spans is None:
            self._content, self._spans = self._render()
        return self._spans

    def span(self, slot: int) -> Span:
        """`spans[slot]`, without working out the others where that is cheaper."""
        if self._spans is not None:
            return self._spans[slot]
        if self.has_deletions or len(changed := self.changed) > 16:
            return self.spans[slot]
        layout, words = self._layout, self.words
        start, first = layout.spans[slot][0], layout.slots[layout.field_of[slot]].start
        for other in changed:
            if first <= other < slot:
                start += len(words[other]) - len(layout.words[other])
        return start, start + len(words[slot])

    @property
    def fields(self) -> tuple[str, ...]:
        """Each field's string."""
        content = self.content
        return (content,) if isinstance(content, str) else content

    def field_of(self, slot: int) -> int:
        """The number of the field that `slot` is in."""
        return self._layout.field_of[slot]

    def slots_of(self, field: int) -> range:
        """The slots of the field with this number."""
        return self._layout.slots[field]

    def window(self, slot: int, size: int) -> str:
        """`size` slots of one field around `slot`, shifted at the field's ends to keep that size."""
        field = self._layout.field_of[slot]
        slots = self._layout.slots[field]
        first = max(slots.start, min(slot - size // 2, slots.stop - size))
        last = min(slots.stop, first + size)
        parent = self.previous
        if self._spans is None and parent is not None and len(self.edits) == 1 and self.edits[0][0] == slot:
            start, end = parent.span(slot)
            word = self.edits[0][1]
            if word and start != end:  # Cut from the parent, so that a candidate is never rendered for this.
                string = parent.fields[field]
                return string[parent.span(first)[0] : start] + word + string[end : parent.span(last - 1)[1]]
        return self.fields[field][self.span(first)[0] : self.span(last - 1)[1]]

    def __repr__(self) -> str:
        return f"Text({self.content!r})"
