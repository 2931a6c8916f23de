"""Edits as token ids: finding what each one replaces, and making many at once on the device."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import regex
import torch

from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.models.networks.network import Network

__all__ = ["TokenEdit", "TokenEditor", "splice"]

_CACHED_CONTEXTS = 50_000
_CONTEXT_CHARACTERS = 12
_JOINED_BEFORE, _JOINED_AFTER = regex.compile(r"\S*$"), regex.compile(r"\S*")
UNLIMITED = 1 << 24


class TokenEdit(NamedTuple):
    number: int
    """Its place among the edits that were asked about."""
    start: int
    end: int
    pieces: list[int]


class TokenEditor:
    """Finds the tokens that an edit changes, by tokenizing the word in its setting before and after.

    An edit is left out if splicing it might not give the tokenizer's own ids: where it changes a neighbour's tokens,
    or where it would move a cut in a way that the kept ids cannot tell.
    """

    def __init__(self, network: Network, fields: int, longest: str) -> None:
        self.network = network
        self._known: dict[str, list[int]] = {}
        one, other, endless = (
            network.encode([text])[0].ids for text in ("a", "a the", f"{longest} the " * 4 + "a " * 600)
        )
        self.fixed_width = len(one) if len(one) == len(endless) else 0
        """Where the tokenizer pads every text to one width."""
        self.limit = min(len(endless), network.max_length or UNLIMITED)
        one, other = self._unpadded(one), self._unpadded(other)
        self._opening = one[0] if len(one) > 2 else None
        self.closing = _common_prefix_length(one[::-1], other[::-1])
        """The tokens that follow every text, and so survive a cut."""
        self.cuts_end = fields == 1 and getattr(network.tokenizer, "truncation_side", "right") == "right"

    def _unpadded(self, ids: Sequence[int]) -> list[int]:
        end = len(ids)
        while self.fixed_width and end and ids[end - 1] == self.network.pad_id:
            end -= 1
        return list(ids[:end])

    def _ids(self, strings: list[str]) -> list[list[int]]:
        if len(self._known) > _CACHED_CONTEXTS:
            self._known.clear()
        if new := [string for string in dict.fromkeys(strings) if string not in self._known]:
            self._known.update(zip(new, (self._unpadded(row.ids) for row in self.network.encode(new))))
        return [self._known[string] for string in strings]

    def edits(self, text: Text, edits: Sequence[tuple[int, str]]) -> tuple[int, int, list[TokenEdit]]:
        """The text's length in tokens, how many more it has room for, and its (slot, new word) edits in slot order."""
        ((row, owners),) = self.network.align([text])
        ids = self._unpadded(row.ids)
        owned = [position for position, slot in enumerate(owners) if slot >= 0]
        slots = [owners[position] for position in owned]
        is_cut = len(ids) >= self.limit
        by_slot: dict[int, list[int]] = {}
        for number, (slot, _) in enumerate(edits):
            by_slot.setdefault(slot, []).append(number)
        found, free = list[TokenEdit](), 0
        for slot, numbers in sorted(by_slot.items()):
            if not text.words[slot]:
                found += self._in_margin(text, slot, {number: edits[number][1] for number in numbers}, ids)
                continue
            first, last = bisect_left(slots, slot), bisect_left(slots, slot + 1)
            if first == last or (
                is_cut and (last == len(slots) or slots[last] >= text.slots_of(text.field_of(slot)).stop)
            ):
                continue  # Unseen, or perhaps only half seen.
            lowest = max(free, owned[first - 1] + 1 if first else 0)
            highest = owned[last] if last < len(owned) else len(ids) - self.closing
            span = owned[first], owned[last - 1] + 1
            for number, edit in zip(numbers, self._of_word(text, slot, [edits[n][1] for n in numbers], ids, *span)):
                if edit is None:
                    continue
                start, end, pieces = edit
                growth = len(pieces) - (end - start)
                cut_is_known = not is_cut or growth == 0 or (growth > 0 and self.cuts_end)
                if lowest <= start and end <= highest and cut_is_known:
                    found.append(TokenEdit(number, start, end, pieces))
                    free = max(free, end)
        return len(ids), UNLIMITED if self.cuts_end else self.limit - len(ids), found

    def _in_margin(self, text: Text, slot: int, added: dict[int, str], ids: list[int]) -> Iterator[TokenEdit]:
        """A margin has no token to replace, so the special token beside it is replaced by itself and the new ones."""
        if not (self.cuts_end and self.closing == 1 and ids[0] == self._opening):
            return
        at = 0 if slot == 0 else len(ids) - 1
        rows = self.network.encode([text.replace(slot, new).content for new in added.values()])
        for number, row in zip(added, rows):
            new = self._unpadded(row.ids)
            pieces = new[at : at + 1 + len(new) - len(ids)]
            if len(ids) < len(new) < self.limit and [*ids[:at], *pieces, *ids[at + 1 :]] == new:
                yield TokenEdit(number, at, at + 1, pieces)

    def _of_word(
        self, text: Text, slot: int, words: list[str], ids: list[int], start: int, end: int
    ) -> list[tuple[int, int, list[int]] | None]:
        string, (left, right) = text.fields[text.field_of(slot)], text.spans[slot]
        before = _JOINED_BEFORE.search(string[max(0, left - _CONTEXT_CHARACTERS) : left] + "x")[0][:-1]
        after = _JOINED_AFTER.match(string, right, right + _CONTEXT_CHARACTERS)[0]
        if opening := left - len(before):  # BPE and SentencePiece spell a word by the space before it.
            gap = string[max(0, opening - 4) : opening]
            before = "a" + (gap[len(gap.rstrip()) :] or " ") + before
        old, *new = self._ids([before + word + after for word in (text.words[slot], *words)])
        old_ids, found = ids[start:end], list[tuple[int, int, list[int]] | None]()
        places = [at for at in range(len(old)) if old[at : at + len(old_ids)] == old_ids]
        for tokens in new:
            head = min(_common_prefix_length(old, tokens), len(old) - 1, len(tokens) - 1)
            tail = min(_common_prefix_length(old[::-1], tokens[::-1]), len(old) - head - 1, len(tokens) - head - 1)
            at = next((at for at in places if head < at + len(old_ids) and at < len(old) - tail), None)
            if at is None and (at := next((at for at in places if at + len(old_ids) == head), None)) is not None:
                head, tail = (
                    head - 1,
                    min(_common_prefix_length(old[::-1], tokens[::-1]), len(old) - head, len(tokens) - head),
                )
            low, high = (0, 0) if at is None else (start + head - at, start + len(old) - tail - at)
            exact = tokens != old and low < high and ids[max(low, 0) : high] == old[head : len(old) - tail]
            found.append((low, high, tokens[head : len(tokens) - tail]) if exact and len(tokens) < self.limit else None)
        return found


def _common_prefix_length(one: Sequence[int], other: Sequence[int]) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))


def splice(
    inputs: dict[str, torch.Tensor],
    lengths: torch.Tensor,
    edits: torch.Tensor,
    pieces: torch.Tensor,
    width: int,
    editor: TokenEditor,
) -> dict[str, torch.Tensor]:
    """The right-padded `inputs` with the edits made, `width` wide. Every shape is known beforehand.

    `edits` is rows × words × (start, end, first piece, number of pieces). A word without an edit is all zeros.
    """
    ids = inputs["input_ids"]
    rows, old_width = ids.shape
    start, end, first, count = edits.unbind(-1)
    start, end = (torch.where(count > 0, bound, old_width) for bound in (start, end))  # A spare column takes the rest.

    def placed(values: torch.Tensor, at: torch.Tensor) -> torch.Tensor:
        return ids.new_zeros(rows, old_width + 1).scatter_add_(1, at, values)[:, :old_width]

    replaced = (placed(torch.ones_like(start), start) - placed(torch.ones_like(end), end)).cumsum(1) > 0
    kept = (torch.arange(old_width, device=ids.device) < lengths[:, None]) & ~replaced
    ends = (kept + placed(count, start)).cumsum(1)
    # A row that has outgrown the limit loses the tokens just before its closing ones.
    position, total = torch.arange(width, device=ids.device).expand(rows, width), ends[:, -1:]
    position = position + (position >= editor.limit - editor.closing) * (total - editor.limit).clamp(min=0)
    source = torch.searchsorted(ends, position, right=True).clamp(max=old_width - 1)
    piece = placed(first + count, start).gather(1, source) - (ends.gather(1, source) - position)
    new = torch.where(replaced.gather(1, source), pieces[piece.clamp(0, len(pieces) - 1)], ids.gather(1, source))
    real = position < total
    others = {name: values.gather(1, source) * real for name, values in inputs.items()}
    return others | {"input_ids": torch.where(real, new, editor.network.pad_id)}
