"""The genetic search of Alzantot et al. (2018)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, Search
from attacktrain.attacks.searches.importance import best_of
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


@dataclass(frozen=True)
class GeneticSearch(Search):
    """Keeps the best member, and breeds the rest from parents drawn by fitness. Children obey every constraint."""

    population: int = 60
    generations: int = 20
    temperature: float = 0.3
    crossover_tries: int = 20

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        # A slot is drawn in proportion to its number of candidates.
        weights = np.zeros(len(first.text.words))
        for candidate in await probe.candidates(first.text):
            weights[candidate.edits[0][0]] += 1
        if not weights.any():
            return None
        members = await probe.gather(self._mutate(first, weights, probe) for _ in range(self.population))
        for _ in range(self.generations):
            elite = best_of(members)
            if elite.succeeded:
                break
            fitness = probe.attack.goal.fitness(np.array([member.score for member in members]))
            odds = np.exp((fitness - fitness.max()) / self.temperature)
            couples = probe.rng.choice(len(members), (self.population - 1, 2), p=odds / odds.sum())
            children = await probe.gather(
                self._breed(members[a].text, members[b].text, weights, probe) for a, b in couples
            )
            members = [elite, *children]
        return best_of(members)

    async def _breed(self, mother: Text, father: Text, weights: np.ndarray, probe: Probe) -> Scored:
        (child,) = await probe.score([await self._cross(mother, father, probe)])
        return child if child.succeeded else await self._mutate(child, weights, probe)

    async def _cross(self, mother: Text, father: Text, probe: Probe) -> Text:
        slots = sorted({*mother.changed, *father.changed})
        for _ in range(self.crossover_tries):
            tosses = probe.rng.random(len(slots)) < 0.5
            child = probe.original.edit(
                (slot, (mother if toss else father).words[slot]) for slot, toss in zip(slots, tosses)
            )
            if child.words in (mother.words, father.words):
                return mother if child.words == mother.words else father
            if await probe.admit([child]):
                return child
        return mother if probe.rng.random() < 0.5 else father

    async def _mutate(self, member: Scored, weights: np.ndarray, probe: Probe) -> Scored:
        """Tries slots in a weighted random order, and stops at the first whose best edit improves the member."""
        slots = [slot for slot in probe.editable(member.text) if weights[slot]]
        for rank in np.argsort(probe.rng.exponential(size=len(slots)) / weights[slots]):
            best = best_of([member, *await probe.score(await probe.candidates(member.text, slots[rank]))])
            if best is not member:
                return best
        return member
