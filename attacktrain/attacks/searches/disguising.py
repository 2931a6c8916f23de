"""A search that combines disguises: of the whole message, of its margins, and then word by word."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.searches.importance import best_of
from attacktrain.attacks.transformations.disguises import Disguise, Disguises, normalizer_of_victim
from attacktrain.errors import UsageError
from attacktrain.text import Candidates, Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

_PADDING_ROUNDS = 3
_PADDED_SHARE = 0.4
"""Of the rows that are drawn at random."""
_SHARES_OF_WORDS = (0.3, 0.6, 1.0, 1.0)


class SamplingSearch(Search):
    """A search whose edits are too many to list, so that training draws them at random."""

    async def sample(self, probe: Probe) -> Text:
        """An admitted text, made without asking the victim."""
        raise NotImplementedError


@dataclass(frozen=True)
class DisguiseSearch(SamplingSearch):
    """Keeps the best disguise of the whole message, then the best padding, then each word's best disguise in turn.

    Texts that the victim's tokenizer folds into one cost one query.

    Args:
        draws: The styles that it tries at each step, and at least one of each kind.
    """

    draws: int = 12

    def __post_init__(self) -> None:
        require_positive(self, "draws")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        disguises, (words, margins) = _disguises(probe), _open_slots(probe)
        read, best = normalizer_of_victim(probe), first
        seen = {tuple(map(read, first.text.fields))}

        async def improve(kinds: Sequence[Disguise], places: Iterable[list[int]], start: Text) -> bool:
            nonlocal best
            draws = max(self.draws, len(kinds)) if kinds else 0
            made = [_drawn(kinds[i % len(kinds)], start, slots, probe) for slots in places for i in range(draws)]
            texts = probe.allowed(text for text in made if text.edits)
            probe.proposed += sum(bool(text.edits) for text in made)
            new = {reading: text for text in texts if (reading := tuple(map(read, text.fields))) not in seen}
            seen.update(new)
            best = best_of([best, *await probe.improvements(best, list(new.values()))])
            return best.succeeded

        if await improve(disguises.rewritings, [words, words], first.text):
            return best
        for _ in range(_PADDING_ROUNDS):
            if await improve(disguises.paddings, [[slot] for slot in margins], best.text):
                return best
        if disguises.rewritings and words:
            importance = await probe.scores(Candidates(first.text, words, [""] * len(words)))
            for rank in np.argsort(-importance, kind="stable").tolist():
                if await improve(disguises.rewritings, [[words[rank]]], best.text):
                    return best
        return None

    async def sample(self, probe: Probe, share: float | None = None) -> Text:
        """A random mix of disguises; or, given a `share` of the words or margins, one style for that many."""
        disguises, (words, margins), rng = _disguises(probe), _open_slots(probe), probe.rng
        text, kinds = probe.original, disguises.rewritings
        pads = bool(disguises.paddings and margins) and (not kinds or rng.random() < _PADDED_SHARE)
        steps: list[tuple[Disguise, list[int]]] = []
        if kinds and (not pads or rng.random() < 0.7):
            chosen = _some(words, rng.choice(_SHARES_OF_WORDS) if share is None else share, rng)
            steps.append((kinds[rng.integers(len(kinds))], chosen))
            if share is None and len(kinds) > 1 and rng.random() < 0.4:  # As the search leaves it: a style each.
                steps += [(kinds[rng.integers(len(kinds))], [slot]) for slot in _some(words, 0.5, rng)]
        for _ in range(pads * (rng.integers(1, 4) if share is None else 1)):
            steps.append((disguises.paddings[0], _some(margins, share or 0.5, rng)))
        for kind, slots in steps:
            edited = _drawn(kind, text, slots, probe)
            text = edited if edited.edits and await probe.admit([edited]) else text
        return text


def _disguises(probe: Probe) -> Disguises:
    if not isinstance(own := probe.attack.transformation, Disguise):
        raise UsageError(f"DisguiseSearch combines disguises, and {type(own).__name__} is none.")
    return own if isinstance(own, Disguises) else Disguises((own,))


def _open_slots(probe: Probe) -> tuple[list[int], list[int]]:
    """Of the words, and of the margins."""
    words, slots = probe.original.words, probe.editable(probe.original)
    return [slot for slot in slots if words[slot]], [slot for slot in slots if not words[slot]]


def _some(slots: list[int], share: float, rng: np.random.Generator) -> list[int]:
    return rng.permutation(slots)[: max(1, round(share * len(slots)))].tolist()


def _drawn(kind: Disguise, text: Text, slots: list[int], probe: Probe) -> Text:
    """Under a limit on the words changed, as many of the slots are taken as it allows."""
    limits = [budget[0] for part in probe.attack.constraints if (budget := part.edit_budget(probe.original))]
    slots = probe.editable(text, slots)
    if (room := min(limits, default=len(text.words)) - len(text.changed)) < len(slots) and limits:
        slots = probe.rng.permutation(slots)[: max(1, int(room))].tolist()
    return text.edit(kind.draw(text, slots, probe))
