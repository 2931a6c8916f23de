"""The genetic searches of Alzantot et al. (2018) and of Wang, Jin and He (2019)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.searches.importance import best_of
from attacktrain.attacks.searches.mixing import mix

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


class _Member(NamedTuple):
    scored: Scored
    weights: np.ndarray
    """How likely each slot is to be the next mutated."""


@dataclass(frozen=True)
class GeneticSearch(Search):
    """Keeps the best member, and breeds the rest from parents drawn by fitness. Children obey every constraint.

    Args:
        population: Texts in each generation.
        generations: The most generations.
        temperature: Lower makes fitter parents likelier.
        crossover_tries: Tries at a child that obeys the constraints.
    """

    population: int = 60
    generations: int = 20
    temperature: float = 0.3
    crossover_tries: int = 20

    def __post_init__(self) -> None:
        require_positive(self, "population", "generations", "temperature", "crossover_tries")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        counts = np.zeros(len(first.text.words))
        for candidate in await probe.candidates(first.text):
            counts[candidate.edits[0][0]] += 1
        if not counts.any():
            return None
        members = await self._founders(first, counts, probe)
        for _ in range(self.generations):
            elite = max(members, key=lambda member: (member.scored.succeeded, member.scored.score))
            if elite.scored.succeeded:
                break
            fitness = probe.fitness(np.array([member.scored.score for member in members]))
            odds = np.exp((fitness - fitness.max()) / self.temperature)
            couples = probe.rng.choice(len(members), (max(1, len(members) - 1), 2), p=odds / odds.sum())
            members = [elite, *await probe.gather(self._breed(members[a], members[b], probe) for a, b in couples)]
        return best_of([member.scored for member in members])

    async def _founders(self, first: Scored, counts: np.ndarray, probe: Probe) -> list[_Member]:
        """A slot's weight is its number of candidates, until it is edited."""
        return await probe.gather(self._mutate(_Member(first, counts), probe) for _ in range(self.population))

    def _from_father(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random(size) < 0.5

    def _after_edit(self, weight: float) -> float:
        return 0

    async def _breed(self, mother: _Member, father: _Member, probe: Probe) -> _Member:
        def draw() -> np.ndarray:
            return self._from_father(len(mother.weights), probe.rng)

        text, taken = await mix(mother.scored.text, father.scored.text, draw, self.crossover_tries, probe)
        (scored,) = await probe.score([text])
        child = _Member(scored, np.where(taken, father.weights, mother.weights))
        return child if scored.succeeded else await self._mutate(child, probe)

    async def _mutate(self, member: _Member, probe: Probe) -> _Member:
        """Tries slots in a weighted random order, and stops at the first whose best edit improves the member."""
        slots = probe.editable(member.scored.text, np.flatnonzero(member.weights).tolist())
        for rank in np.argsort(probe.rng.exponential(size=len(slots)) / member.weights[slots]):
            if len(probe.successes) >= probe.limits.successes:  # Another member got there first.
                break
            if (mutant := await self._mutate_at(member, slots[rank], probe)) is not member:
                return mutant
        return member

    async def _mutate_at(self, member: _Member, slot: int, probe: Probe) -> _Member:
        best = best_of([member.scored, *await probe.score(await probe.candidates(member.scored.text, slot))])
        if best is member.scored:
            return member
        weights = member.weights.copy()
        weights[slot] = self._after_edit(weights[slot])
        return _Member(best, weights)


@dataclass(frozen=True)
class ImprovedGeneticSearch(GeneticSearch):
    """A genetic search with one founder for each word and one-point crossover, which may edit a word again.

    Args:
        population: Texts in each generation.
        generations: The most generations.
        temperature: Lower makes fitter parents likelier.
        crossover_tries: Tries at a child that obeys the constraints.
        edits_per_word: The most times that a word is edited.
    """

    edits_per_word: int = 5

    async def _founders(self, first: Scored, counts: np.ndarray, probe: Probe) -> list[_Member]:
        """A slot's weight is the number of edits that it has left."""
        origin = _Member(first, (counts > 0) * float(self.edits_per_word))
        slots = probe.rng.permutation(np.flatnonzero(counts))[: self.population].tolist()
        return await probe.gather(self._mutate_at(origin, slot, probe) for slot in slots)

    def _from_father(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return np.arange(size) >= rng.integers(size)

    def _after_edit(self, weight: float) -> float:
        return weight - 1
