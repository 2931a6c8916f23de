"""Differential evolution over a fixed number of edits, as Boucher et al. (2021) use it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.searches.mixing import combined, most_edits, proposals_by_word
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe

_EDITS_WITHOUT_A_CAP = 3
_MOST_MEMBERS = 1024


@dataclass(frozen=True)
class DifferentialEvolution(Search):
    """Evolves vectors with two numbers for each edit: which word, and which of that word's proposals.

    The number of edits is the attack's `MaxWordsChanged`, or 3 without one. The strategy is best/1/bin, with a
    generation scored at once; there are `members_per_number` members for each number in a vector, up to 1,024.

    Args:
        members_per_number: The population, for each number in a vector.
        generations: The most generations.
        recombination: The chance that a number comes from the mutant.
    """

    members_per_number: int = 32
    generations: int = 10
    recombination: float = 0.7

    def __post_init__(self) -> None:
        require_positive(self, "members_per_number", "generations", "recombination")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        by_word = await proposals_by_word(probe)
        if not by_word:
            return None
        edits = min(most_edits(probe) or _EDITS_WITHOUT_A_CAP, len(by_word))
        options = list(by_word)
        if edits > 1:
            options.append([first.text])  # The original stands for "no edit".
        rng, size = probe.rng, max(4, min(self.members_per_number * 2 * edits, _MOST_MEMBERS))
        # A Latin hypercube: each number's range is covered evenly.
        trials = (rng.random((size, 2 * edits)).argsort(0) + rng.random((size, 2 * edits))) / size
        members, scores = trials, np.full(size, -np.inf)
        known: dict[tuple[str, ...], float] = {first.text.words: first.score}
        for _ in range(self.generations + 1):
            texts = [self._decode(vector, options, first.text) for vector in trials]
            fresh = {text.words: text for text in texts if text.words not in known}
            known.update(dict.fromkeys(fresh, -np.inf))
            scored = await probe.score(await probe.admit(fresh.values()))
            if successes := [entry for entry in scored if entry.succeeded]:
                return min(successes, key=lambda entry: (len(entry.text.changed), -entry.score))
            known.update((entry.text.words, entry.score) for entry in scored)
            reached = np.array([known[text.words] for text in texts])
            members, scores = np.where((reached >= scores)[:, None], trials, members), np.maximum(reached, scores)
            trials = self._trials(members, members[scores.argmax()], rng)
        return None

    def _decode(self, vector: np.ndarray, options: list[list[Text]], original: Text) -> Text:
        chosen = []
        for word, variant in vector.reshape(-1, 2).tolist():
            proposals = options[min(int(word * len(options)), len(options) - 1)]
            chosen.append(proposals[min(int(variant * len(proposals)), len(proposals) - 1)])
        return combined(original, chosen)

    def _trials(self, members: np.ndarray, best: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size, length = members.shape
        one = rng.integers(size, size=size)
        other = (one + rng.integers(1, size, size)) % size
        mutants = best + rng.uniform(0.5, 1) * (members[one] - members[other])
        crossed = rng.random((size, length)) < self.recombination
        crossed[np.arange(size), rng.integers(length, size=size)] = True
        trials = np.where(crossed, mutants, members)
        return np.where((trials < 0) | (trials >= 1), rng.random((size, length)), trials)
