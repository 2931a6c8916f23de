"""The particle swarms of Zang et al. (2020) and of LEAP (Xiao et al. 2023)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.searches.importance import best_of
from attacktrain.attacks.searches.mixing import mix
from attacktrain.text import Content, Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

_TOP_SPEED = 3.0
_FIRST_INERTIA, _LAST_INERTIA = 0.8, 0.2
_MUTATED_AT_ONCE = 4
"""A mutation tries every edit of a text, so a few fill a batch, and a success among them spares the rest."""


def _differing(a: Text, b: Text) -> np.ndarray:
    marks = np.zeros(len(a.words), dtype=bool)
    marks[[slot for slot in {*a.changed, *b.changed} if a.words[slot] != b.words[slot]]] = True
    return marks


@dataclass(frozen=True)
class ParticleSwarm(Search):
    """Each particle takes words from its own best text and from the swarm's, and then may mutate.

    Args:
        population: Particles.
        iterations: The most moves of the swarm.
        move_tries: Tries at a move that obeys the constraints.
    """

    population: int = 60
    iterations: int = 20
    move_tries: int = 20

    def __post_init__(self) -> None:
        require_positive(self, "population", "iterations", "move_tries")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        neighbours = await self._best_at_each_word(first, probe)
        leader = best_of([first, *neighbours])
        if leader.succeeded or not neighbours:
            return leader
        particles = self._draw_by_gain(first, neighbours, self.population, probe)
        own_bests, starts, leader = list(particles), self._fitness(particles, probe), best_of(particles)
        velocities = np.repeat(self._first_speeds(probe.rng)[:, None], len(first.text.words), axis=1)
        known = {first.text.content: neighbours}
        for step in range(self.iterations):
            # Particles follow their own best at first, and the swarm's towards the end.
            self_reliance = _FIRST_INERTIA - (_FIRST_INERTIA - _LAST_INERTIA) * step / self.iterations
            inertias = self._inertias(self_reliance, self._fitness(particles, probe), starts, probe.rng)
            moves = []
            for particle, own_best, velocity, inertia in zip(particles, own_bests, velocities, inertias):
                pulls = [np.where(_differing(particle.text, best.text), 1, -1) for best in (own_best, leader)]
                velocity[:] = inertia * velocity + (1 - inertia) * _TOP_SPEED * (pulls[0] + pulls[1])
                guides = [(own_best.text, self_reliance), (leader.text, 1 - self_reliance)]
                moves.append(self._move(particle.text, guides, self._switch_chances(velocity), probe))
            particles = await probe.score(await probe.gather(moves))
            if not best_of(particles).succeeded:
                await self._mutate_some(particles, own_bests, known, probe)
            own_bests = [best_of(pair) for pair in zip(own_bests, particles)]
            if (leader := best_of([leader, *own_bests])).succeeded:
                break
        return leader

    async def _move(self, text: Text, guides: list[tuple[Text, float]], chances: np.ndarray, probe: Probe) -> Text:
        for guide, probability in guides:
            if probe.rng.random() < probability:
                text, _ = await mix(
                    text, guide, lambda: probe.rng.random(len(chances)) < chances, self.move_tries, probe
                )
        return text

    async def _mutate_some(
        self, particles: list[Scored], own_bests: list[Scored], known: dict[Content, list[Scored]], probe: Probe
    ) -> None:
        """Particles soon coincide, so `known` keeps each text's best edits and spares their queries."""
        shares = [self._share_changed(particle.text, own_best.text) for particle, own_best in zip(particles, own_bests)]
        chosen = [i for i, share in enumerate(shares) if probe.rng.random() < 1 - 2 * share]
        chosen.sort(key=lambda i: -particles[i].score)  # If the budget ends here, it has gone to the best.
        for start in range(0, len(chosen), _MUTATED_AT_ONCE):
            group = chosen[start : start + _MUTATED_AT_ONCE]
            new = {particles[i].text.content: particles[i] for i in group if particles[i].text.content not in known}
            known.update(zip(new, await probe.gather(self._best_at_each_word(one, probe) for one in new.values())))
            for i in group:
                if options := known[particles[i].text.content]:
                    best = best_of(options)
                    particles[i] = best if best.succeeded else self._mutant(particles[i], options, probe)
            if any(particles[i].succeeded for i in group):
                return

    async def _best_at_each_word(self, particle: Scored, probe: Probe) -> list[Scored]:
        by_slot: dict[int, list[Scored]] = {}
        for entry in await probe.score(await probe.candidates(particle.text)):
            by_slot.setdefault(entry.text.edits[0][0], []).append(entry)
        return [best_of(entries) for entries in by_slot.values()]

    def _fitness(self, scored: list[Scored], probe: Probe) -> np.ndarray:
        return probe.fitness(np.array([entry.score for entry in scored]))

    def _draw_by_gain(self, parent: Scored, options: list[Scored], count: int, probe: Probe) -> list[Scored]:
        gains = np.maximum(self._fitness(options, probe) - self._fitness([parent], probe), 0)
        return [
            options[i] for i in probe.rng.choice(len(options), count, p=gains / gains.sum() if gains.any() else None)
        ]

    def _first_speeds(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-_TOP_SPEED, _TOP_SPEED, self.population)

    def _inertias(self, planned: float, now: np.ndarray, starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.full(len(now), planned)

    def _switch_chances(self, velocity: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-velocity))

    def _share_changed(self, text: Text, own_best: Text) -> float:
        return len(text.changed) / len(text.words)

    def _mutant(self, particle: Scored, options: list[Scored], probe: Probe) -> Scored:
        return self._draw_by_gain(particle, options, 1, probe)[0]


def _levy(low: float, high: float, count: int, rng: np.random.Generator, alpha: float = 1.5) -> np.ndarray:
    """Steps of a Lévy flight by Mantegna's method, keeping those between the bounds."""
    scale = math.gamma(1 + alpha) * math.sin(math.pi * alpha / 2)
    scale /= math.gamma((1 + alpha) / 2) * alpha * 2 ** ((alpha - 1) / 2)
    kept = np.empty(0)
    while len(kept) < count:
        steps = rng.normal(0, scale ** (1 / alpha), 16 * count) / np.abs(rng.normal(size=16 * count)) ** (1 / alpha)
        kept = np.concatenate([kept, steps[(low <= steps) & (steps <= high)]])
    return kept[:count]


class LeapSearch(ParticleSwarm):
    """A particle swarm with Lévy flights, an inertia for each particle, and greedy mutation.

    Args:
        population: Particles.
        iterations: The most moves of the swarm.
        move_tries: Tries at a move that obeys the constraints.
    """

    def _first_speeds(self, rng: np.random.Generator) -> np.ndarray:
        flights = _levy(-_TOP_SPEED, _TOP_SPEED, self.population, rng)
        return np.where(rng.random(self.population) < 0.5, flights, super()._first_speeds(rng))

    def _inertias(self, planned: float, now: np.ndarray, starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        lowest, mean = starts.min(), starts.mean()
        standing = np.clip((now - lowest) / max(mean - lowest, 1e-12), 0, 1)
        laggards = _LAST_INERTIA + (_FIRST_INERTIA - _LAST_INERTIA) * standing
        return np.where(now < mean, laggards, _levy(0.5, _FIRST_INERTIA, len(now), rng))

    def _switch_chances(self, velocity: np.ndarray) -> np.ndarray:
        return np.exp(velocity) / np.exp(velocity).sum()

    def _share_changed(self, text: Text, own_best: Text) -> float:
        return float(_differing(text, own_best).mean())

    def _mutant(self, particle: Scored, options: list[Scored], probe: Probe) -> Scored:
        return best_of(options)
