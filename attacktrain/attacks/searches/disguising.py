"""A search that combines disguises: of the whole message, of its margins, and then word by word."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, require_positive
from attacktrain.attacks.reading import normalizer_of_victim
from attacktrain.attacks.searches.importance import best_of
from attacktrain.attacks.searches.sampling import SamplingSearch
from attacktrain.attacks.transformations.disguises import Disguise, Disguises
from attacktrain.errors import UsageError
from attacktrain.text import Candidates, Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

_PADDING_ROUNDS = 3
_TRIES_FOR_A_NEW_ONE = 3
_PADDED_SHARE = 0.4
"""The share of sampled disguises that have padding."""
_SHARES_OF_WORDS = (0.3, 0.6, 1.0, 1.0)


@dataclass(frozen=True)
class DisguiseSearch(SamplingSearch):
    """Keeps the best disguise of the whole message, then the best padding, then each word's best disguise in turn.

    It knows what the victim folds and repairs, and spends its queries on disguises that outlast that.

    Args:
        draws: The styles that it tries at each step, and at least one of each kind.
        passes: The most times that it goes through the words. Each starts from those that matter by then, which for a
            filter with windows are the words of the window that is now the highest.
    """

    draws: int = 12
    passes: int = 4
    needs_scores = False  # Without them it is a random search, which disguises suit.

    def __post_init__(self) -> None:
        require_positive(self, "draws", "passes")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        disguises, (words, margins) = _disguises(probe), _open_slots(probe)
        drawer, best = _Drawer(probe), first

        async def improve(kinds: Sequence[Disguise], places: Iterable[list[int]], start: Text) -> bool:
            nonlocal best
            turns = list(islice(cycle(kinds), max(self.draws, len(kinds))))
            texts = [text for slots in places for kind in turns if (text := drawer.draw([kind], start, slots))]
            probe.proposed += len(texts)
            best = best_of([best, *await probe.improvements(best, probe.allowed(texts))])
            return best.succeeded

        if await improve(disguises.rewritings, [words, words], first.text):
            return best
        for _ in range(_PADDING_ROUNDS):
            if await improve(disguises.paddings, [[slot] for slot in margins], best.text):
                return best
        if not disguises.rewritings or not words:
            return None
        for number in range(self.passes):
            start = best.text if number else first.text
            before = best.score
            left = [slot for slot in words if start.words[slot]]
            importance = await probe.scores(Candidates(start, left, [""] * len(left)))
            for rank in np.argsort(-importance, kind="stable").tolist():
                if number and importance[rank] <= before:  # Deleting it does not help, so skip the rest.
                    break
                if await improve(disguises.rewritings, [[left[rank]]], best.text):
                    return best
            if best.score <= before:
                break
        return None

    async def sample(self, probe: Probe, share: float | None = None) -> Text:
        """A random mix of disguises; or, given a `share` of the words or margins, one style for that many."""
        disguises, (words, margins), rng = _disguises(probe), _open_slots(probe), probe.rng
        text, kinds = probe.original, disguises.rewritings
        pads = bool(disguises.paddings and margins) and (not kinds or rng.random() < _PADDED_SHARE)
        steps: list[tuple[Sequence[Disguise], list[int]]] = []
        if kinds and (not pads or rng.random() < 0.7):
            steps.append((kinds, _some(words, rng.choice(_SHARES_OF_WORDS) if share is None else share, rng)))
            if share is None and len(kinds) > 1 and rng.random() < 0.4:  # Mix styles, as the search's results do.
                steps += [(kinds, _some(words, 0.3, rng)) for _ in range(2)]
        paddings = rng.integers(1, 4) if share is None else 1
        if pads:
            steps += [(disguises.paddings, _some(margins, share or 0.5, rng)) for _ in range(paddings)]
        drawer = _Drawer(probe)
        for options, slots in steps:
            if (edited := drawer.draw(options, text, slots)) and await probe.admit([edited]):
                text = edited
        return text


class _Drawer:
    """Draws disguises that are new to the victim. One that its tokenizer undoes, or has met, is drawn again."""

    def __init__(self, probe: Probe) -> None:
        self.probe, self.read = probe, cache(normalizer_of_victim(probe))
        budgets = (part.edit_budget(probe.original) for part in probe.attack.constraints)
        self.most_words = min((budget[0] for budget in budgets if budget), default=math.inf)
        self.seen: set[Hashable] = set()
        self.context = max(probe.original.words, key=len, default="")
        """Only the edited words are read, after this one, since folding depends on the script of the text."""

    def draw(self, kinds: Sequence[Disguise], text: Text, slots: list[int]) -> Text | None:
        """In one of `kinds`, at as many of the slots as a limit on the words changed allows."""
        probe, rng = self.probe, self.probe.rng
        slots, room = probe.editable(text, slots), max(1, self.most_words - len(text.changed))
        if not slots:
            return None
        for _ in range(_TRIES_FOR_A_NEW_ONE):
            chosen = slots if room >= len(slots) else rng.permutation(slots)[: int(room)].tolist()
            edits = kinds[int(rng.integers(len(kinds)))].draw(text, chosen, probe)
            sides = [text.words[slot] for slot in edits], edits.values()
            old, new = (self.read(" ".join([self.context, *side])) for side in sides)
            if old != new and (key := (text.key, tuple(edits), new)) not in self.seen:
                self.seen.add(key)
                return text.edit(edits)
        return None


def _disguises(probe: Probe) -> Disguises:
    transformation = probe.attack.transformation
    if not isinstance(transformation, Disguise):
        raise UsageError(f"DisguiseSearch combines disguises, and {type(transformation).__name__} is none.")
    return transformation if isinstance(transformation, Disguises) else Disguises((transformation,))


def _open_slots(probe: Probe) -> tuple[list[int], list[int]]:
    """The editable slots: those of words, and those of margins."""
    words, slots = probe.original.words, probe.editable(probe.original)
    return [slot for slot in slots if words[slot]], [slot for slot in slots if not words[slot]]


def _some(slots: list[int], share: float, rng: np.random.Generator) -> list[int]:
    return rng.permutation(slots)[: max(1, round(share * len(slots)))].tolist()
