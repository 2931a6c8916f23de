"""The single edits that an attack admits in a text. They do not depend on any victim."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from attacktrain.attacks.attack import Attack
from attacktrain.attacks.probe import Probe
from attacktrain.engine import run_all
from attacktrain.errors import UsageError
from attacktrain.seeds import derive_seed
from attacktrain.text import Content, Text

__all__ = ["single_edits"]

Span = tuple[int, int, str]


def single_edits(
    attack: Attack, texts: Iterable[Content], field_names: Sequence[str] | None, seed: int
) -> list[list[Span]]:
    """For each text, (start, end, replacement). A pair's offsets run through its fields laid end to end."""
    if any(part.needs_gradients for part in attack.transformation.parts()):
        raise UsageError(f"The edits of `{attack.name}` depend on a victim's gradients, so they cannot be listed.")

    async def edits_of(index: int, content: Content) -> list[Span]:
        text = Text(content, field_names, attack.splitter)
        candidates = await Probe(attack, None, text, None, derive_seed(seed, index)).candidates(text)
        return sorted({_span(text, candidate) for candidate in candidates})

    return run_all(edits_of(*numbered) for numbered in enumerate(texts))


def _span(text: Text, candidate: Text) -> Span:
    slots = sorted(slot for slot, _ in candidate.edits)
    first, last = (sum(map(len, text.fields[: text.field_of(slot)])) for slot in (slots[0], slots[-1]))
    start, end = first + text.spans[slots[0]][0], last + text.spans[slots[-1]][1]
    old, new = "".join(text.fields), "".join(candidate.fields)
    if len(new) < start + len(old) - end:  # A deleted word takes a space with it: the one before, if there is one.
        if start > first and old[start - 1] == " ":
            start -= 1
        else:
            end += 1
    return start, end, new[start : len(new) - (len(old) - end)]
