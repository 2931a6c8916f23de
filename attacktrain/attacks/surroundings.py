"""The text on either side of a word, cut to a window, for helper models."""

from __future__ import annotations

from attacktrain.text import Text


def around(text: Text, first: int, last: int, before: int, after: int) -> tuple[str, str]:
    """What precedes slot `first` and what follows slot `last` in their field, at most so many words of each."""
    field = text.field_of(first)
    slots, string, spans = text.slots_of(field), text.fields[field], text.spans
    start = spans[first - before][0] if first - before > slots.start else 0
    end = spans[last + after][1] if last + after < slots.stop - 1 or not after else len(string)
    return string[start : spans[first][0]], string[spans[last][1] : end]


def continuation(text: Text, slot: int, word: str, before: int, after: int) -> tuple[str, str]:
    """A language model's item: the context, and what is scored after it with `word` in the slot."""
    left, right = around(text, slot, slot, before, after)
    context = left.rstrip(" ")
    return context, (left[len(context) :] + word if word else "") + right


def adjoining(text: Text, slot: int) -> bool:
    """Whether the next slot holds a word of the same field, with one space between the two."""
    field = text.field_of(slot)
    if slot + 1 not in text.slots_of(field) or not text.words[slot + 1]:
        return False
    return text.fields[field][text.spans[slot][1] : text.spans[slot + 1][0]] == " "
