"""Every combination of a text's edits where there are few, and a search that crosses plateaus where there are many."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice, product
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.probe import StopSearch
from attacktrain.attacks.searches.beam import BeamSearch
from attacktrain.attacks.searches.gradient import GradientSearch
from attacktrain.attacks.searches.importance import WordImportanceSearch, best_of
from attacktrain.text.text import Edit

if TYPE_CHECKING:
    from attacktrain.attacks.attack import Attack
    from attacktrain.attacks.probe import Probe

Combination = tuple[Edit, ...]
_ASKED_TOGETHER = 128
_SECOND_SEARCH_QUERIES = 200


class _Found(Exception):
    """Its argument is the success."""


class _Space:
    """One example's single edits, each word's most harmful first, and the combinations that have been scored."""

    def __init__(self, probe: Probe, queries: int) -> None:
        self.probe, self.last_query = probe, min(probe.queries + queries, probe.limits.query_budget or math.inf)
        self.scores: dict[Combination, float] = {}
        self.options: list[list[Edit]] = []
        budgets = (part.edit_budget(probe.original) for part in probe.attack.constraints)
        self.most_words = int(min([len(probe.original.words), *(budget[0] for budget in budgets if budget)]))

    def size(self) -> int:
        """The combinations of one edit or more, with at most one at each word."""
        ways = [1] + [0] * min(self.most_words, len(self.options))
        for word_edits in self.options:
            ways = [1, *(same + fewer * len(word_edits) for same, fewer in zip(ways[1:], ways))]
        return sum(ways) - 1

    async def score(self, wanted: Iterable[Sequence[Edit]]) -> None:
        probe, waiting = self.probe, (tuple(sorted(edits)) for edits in wanted)
        new = (edits for edits in waiting if edits and edits not in self.scores)
        while part := list(dict.fromkeys(islice(new, _ASKED_TOGETHER))):
            self.scores.update(dict.fromkeys(part, -math.inf))  # Stays so for what a constraint refuses.
            texts, room = probe.allowed(map(probe.original.edit, part)), int(self.last_query - probe.queries)
            scored = await probe.explore(texts[:room])
            if scored and (best := best_of(scored)).succeeded:
                raise _Found(min((s for s in scored if s.succeeded), key=lambda s: len(s.text.edits), default=best))
            if scored and probe.best and best.score > probe.best.score and await probe.admit([best.text]):
                await probe.settle(best)  # The nearest miss, should the row survive.
            if len(texts) > room:
                raise StopSearch("query_budget")
            self.scores.update((tuple(sorted(entry.text.edits)), entry.score) for entry in scored)

    def every_combination(self) -> Iterator[Combination]:
        for count in range(2, min(self.most_words, len(self.options)) + 1):
            for words in combinations(self.options, count):
                yield from product(*words)

    def neighbours(self, edits: Combination) -> Iterator[Combination]:
        """With one word's edit taken back, changed or added."""
        for word_edits in self.options:
            rest = tuple(edit for edit in edits if edit[0] != word_edits[0][0])
            yield rest
            yield from ((*rest, edit) for edit in word_edits if len(rest) < self.most_words)


@dataclass(frozen=True)
class ExhaustiveSearch(Search):
    """Scores every combination of the original's single edits, if the queries allow it.

    A row that survives them all in fp32 has the stop reason `proved`. In a larger space, it makes many edits at once,
    which crosses the plateaus where greedy search stalls, and climbs from there and from random combinations.

    Args:
        max_queries: What it may spend on one example that has no query budget of its own.
    """

    max_queries: int = 1000
    needs_scores = False

    def __post_init__(self) -> None:
        require_positive(self, "max_queries")

    def _queries(self, probe: Probe) -> int:
        return probe.limits.query_budget or self.max_queries

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        space, rng_state = _Space(probe, self._queries(probe)), probe.rng.bit_generator.state
        proposals = await probe.proposals(first.text)
        singles = [text.edits[0] for text in proposals if len(text.edits) == 1]
        # Random typos are only a sample of the recipe's edits.
        has_every_edit = len(singles) == len(proposals) and probe.rng.bit_generator.state == rng_state
        has_every_edit = has_every_edit and probe.sees_every_word
        try:
            await space.score([edit] for edit in singles)
            by_word: dict[int, list[Edit]] = {}
            for edit in sorted(singles, key=lambda edit: -space.scores[edit,]):
                by_word.setdefault(edit[0], []).append(edit)
            space.options = list(by_word.values())
            strongest = [word_edits[0] for word_edits in space.options[: space.most_words]]
            await space.score(strongest[:count] for count in range(2, len(strongest) + 1))
            if space.size() - len(space.scores) > space.last_query - probe.queries:
                await self._climb(space)
                return None
            await space.score(space.every_combination())
        except _Found as found:
            return found.args[0]
        if (
            singles
            and has_every_edit
            and probe.victim.precision == "fp32"
            and not (probe.successes or probe.unanswered)
        ):
            raise StopSearch("proved")
        return None

    async def _climb(self, space: _Space) -> None:
        rng, scores = space.probe.rng, space.scores
        current = max(scores, key=scores.__getitem__)
        while space.probe.queries < space.last_query and len(scores) < min(space.size(), 20 * space.last_query):
            near = [tuple(sorted(edits)) for edits in space.neighbours(current) if edits]
            await space.score([current, *near])
            if scores[best := max([current, *near], key=scores.__getitem__)] > scores[current]:
                current = best
            else:
                count = rng.integers(1, 1 + min(space.most_words, len(space.options)))
                words = (space.options[word] for word in rng.permutation(len(space.options))[:count])
                current = tuple(sorted(word_edits[rng.integers(len(word_edits))] for word_edits in words))
        raise StopSearch("query_budget")


@dataclass(frozen=True)
class Rechecked(ExhaustiveSearch):
    """A greedy search, and then an exhaustive one of at most `max_queries` on the rows that survive it."""

    first_search: Search = WordImportanceSearch()  # noqa: RUF009

    def _queries(self, probe: Probe) -> int:
        return self.max_queries

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        found = await self.first_search.search(first, probe)
        if probe.successes:
            return found
        try:
            return await super().search(first, probe)
        except StopSearch as stop:  # Running out of `max_queries` is not running out of the user's budget.
            if stop.args[0] == "query_budget" and probe.queries < (probe.limits.query_budget or math.inf):
                return None
            raise


def with_second_search(attack: Attack) -> Attack:
    """Greedy search stalls on a confident model, which would make that model look the most robust."""
    greedy = isinstance(attack.search, WordImportanceSearch | BeamSearch | GradientSearch)
    if not greedy or attack.goal.maximizable:
        return attack
    return replace(attack, search=Rechecked(_SECOND_SEARCH_QUERIES, attack.search))
