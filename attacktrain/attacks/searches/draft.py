"""Making several of the original's edits together, and choosing them by gradient."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import chain, takewhile
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored
from attacktrain.attacks.searches.mixing import combined
from attacktrain.text import Candidates, Text
from attacktrain.text.text import Edit

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

# A refused edit wastes the checks of those made upon it, so no more than this many are checked at once.
_CHECKED_TOGETHER = 8
# After this many refused drafts, each edit is checked against the constraints before the victim is asked.
_REFUSALS_BEFORE_JUDGING_FIRST = 3


def edits_of(proposals: Sequence[Text]) -> list[tuple[Edit, ...]]:
    if isinstance(proposals, Candidates):
        return [(edit,) for edit in zip(proposals.slots, proposals.words)]
    return [proposal.edits for proposal in proposals]


async def estimated_effects(text: Text, edits: list[tuple[Edit, ...]], probe: Probe, followed: int = 0) -> np.ndarray:
    """What the gradient at `text` expects each group of edits to add to the score."""
    effects = (await probe.gradients(text, list(chain.from_iterable(edits)), followed)).effects
    if len(effects) > len(edits):
        effects = np.add.reduceat(effects, np.cumsum([0, *map(len, edits[:-1])]))
    return effects


def _compatible(text: Text, ranked: Iterable[Text], count: int, probe: Probe) -> list[Text]:
    """The first `count` proposals that edit different words, and that the cheap constraints allow together."""
    chosen: list[Text] = []
    tip, taken = text, set[int]()
    for proposal in ranked:
        slots = [slot for slot, _ in proposal.edits]
        if taken.isdisjoint(slots) and (allowed := probe.allowed([tip.edit(proposal.edits, proposal.kind)])):
            tip = allowed[0]
            taken.update(slots)
            chosen.append(proposal)
            if len(chosen) == count:
                break
    return chosen


async def apply_edits(text: Text, ranked: Iterable[Text], count: int, probe: Probe) -> Text:
    """`text` with up to `count` of the ranked edits made one upon another, less any that a constraint refuses."""
    # From left to right, neighbouring edits share the windows that a sentence encoder has to read.
    waiting = sorted(_compatible(text, ranked, count, probe), key=lambda proposal: proposal.edits)
    while waiting:
        tip = text
        planned = [tip := tip.edit(proposal.edits, proposal.kind) for proposal in waiting[:_CHECKED_TOGETHER]]
        admitted = await probe.admit(planned)
        if admitted:
            text = admitted[-1]
        del waiting[: min(len(planned), len(admitted) + 1)]
    return text


class Draft:
    """The original with some of its proposals made. They are known by their number in `proposals`.

    A constraint's model sees the edits only at `submit`, so it never judges one that is taken back.
    """

    def __init__(self, first: Scored, proposals: Sequence[Text], probe: Probe) -> None:
        self.probe = probe
        self.scored = first
        self.gains: dict[int, float] = {}
        """The proposals made, and what each added to the score."""
        self.spent: set[int] = set()
        """Those that have had their try, or that a constraint refused."""
        self.expected: dict[int, float] = {}
        """What the last ranking expects each to add, from the most to the least."""
        self._proposals, self._edits = proposals, edits_of(proposals)
        self._refusals = 0

    def _with(self, made: Iterable[int], added: list[int]) -> list[int]:
        """An added proposal takes the place of any that edits the same word."""
        taken = {slot for i in added for slot, _ in self._edits[i]}
        return [i for i in made if all(slot not in taken for slot, _ in self._edits[i])] + added

    def _text(self, made: Iterable[int]) -> Text:
        return combined(self.probe.original, [self._proposals[i] for i in made])

    async def rank(self, followed: int) -> None:
        """Estimates here the effect of each proposal that is still to be tried."""
        waiting = [i for i in range(len(self._edits)) if i not in self.spent and i not in self.gains]
        self.expected = {}
        if waiting:
            effects = await estimated_effects(self.scored.text, [self._edits[i] for i in waiting], self.probe, followed)
            order = np.argsort(-effects, kind="stable")
            self.expected = dict(zip(np.array(waiting)[order].tolist(), effects[order].tolist()))

    async def worth(self) -> dict[int, float]:
        """What the gradient here expects the score to lose without each proposal that is made."""
        words = self.probe.original.words
        undone = [tuple((slot, words[slot]) for slot, _ in self._edits[i]) for i in self.gains]
        effects = await estimated_effects(self.scored.text, undone, self.probe, sum(map(len, undone)))
        return dict(zip(self.gains, (-effects).tolist()))

    async def shortlist(self, count: int, size: int, wanted: float, revising: bool, floor: float) -> list[list[int]]:
        """The best `count` groups of the proposals that are still to be tried, and expected to add over `floor`.

        A group ends at `size` proposals, or once it is expected to add `wanted` to the score.
        """
        hopeful = takewhile(lambda i: self.expected[i] > floor, self.expected)
        waiting = [i for i in hopeful if i not in self.spent and i not in self.gains]
        if not revising:  # A new word usually ends the search sooner.
            changed = set(self.scored.text.changed)
            waiting.sort(key=lambda i: self._edits[i][0][0] in changed)
        groups: list[list[int]] = [[]]
        for i in waiting:
            group = groups[-1]
            if await self._may_join(group, i):
                group.append(i)
                if len(group) == size or self.expects(group) >= wanted:
                    if len(groups) == count:
                        break
                    groups.append([])
        return list(filter(None, groups))

    def expects(self, group: list[int]) -> float:
        """What the last ranking expects these proposals to add to the score."""
        return sum(self.expected[i] for i in group)

    async def _may_join(self, group: list[int], i: int) -> bool:
        probe = self.probe
        if len(self._with(group, [i])) <= len(group):  # It edits a word that the group does.
            return False
        if probe.attack.cheap_constraints and not probe.allowed([self._text(self._with(self.gains, [*group, i]))]):
            probe.proposed += 1  # Each refusal that is counted is of a text that was proposed.
            return False
        if self._refusals >= _REFUSALS_BEFORE_JUDGING_FIRST and not await probe.admit([self._proposals[i]]):
            self.spent.add(i)
            return False
        return True

    async def verify(self, groups: list[list[int]]) -> list[Scored]:
        """The victim's answer for the draft with each group made."""
        return await self.probe.preview(self._text(self._with(self.gains, group)) for group in groups)

    def keep(self, group: list[int], found: Scored) -> None:
        """Makes a group that `verify` answered with `found`."""
        shares = np.maximum([self.expected[i] for i in group], 1e-12)
        gains = dict(zip(group, (shares / shares.sum() * (found.score - self.scored.score)).tolist()))
        if found.succeeded and len(group) == 1:  # Without it, the text is known to fail.
            gains[group[0]] = math.inf
        self.gains = {i: (self.gains | gains)[i] for i in self._with(self.gains, group)}
        self.scored = found

    async def drop_if_unneeded(self, group: list[int]) -> bool:
        """Takes these proposals back if the text succeeds without them."""
        rest = {i: gain for i, gain in self.gains.items() if i not in group}
        (found,) = await self.probe.preview([self._text(rest)])
        if found.succeeded:
            self.gains, self.scored = rest, found
        return found.succeeded

    async def submit(self) -> Scored:
        """Has the edits admitted and a success confirmed. Refused edits are dropped."""
        probe = self.probe
        text = await apply_edits(probe.original, [self._proposals[i] for i in self.gains], len(self.gains), probe)
        if text.key == self.scored.text.key:
            self.scored = await probe.settle(self.scored._replace(text=text))
            return self.scored
        words = text.words
        refused = {i for i in self.gains if any(words[slot] != new for slot, new in self._edits[i])}
        self.spent.update(refused)
        self.gains = {i: gain for i, gain in self.gains.items() if i not in refused}
        self._refusals += 1
        (self.scored,) = await probe.score([text])
        return self.scored
