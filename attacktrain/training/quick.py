"""Cheap attacks for a run's own scoring: one that ranks its epochs, and one that spares the full search easy rows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from attacktrain.attacks import Attack, Probe, Scored, Search
from attacktrain.attacks.searches.exhaustive import with_second_search
from attacktrain.attacks.searches.gradient import GradientSearch, unverified_edits
from attacktrain.errors import NoGradients
from attacktrain.models.victims.victims import Victim

_SHARE_OF_WORDS = 0.3


@dataclass(frozen=True)
class _OneRound(Search):
    """Makes the edits that one gradient expects most of, and asks the model once."""

    without_gradients: Search
    """For a row whose tokens cannot be matched to its words."""

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        try:
            return (await probe.score([await unverified_edits(probe, _SHARE_OF_WORDS)]))[0]
        except NoGradients:
            return await self.without_gradients.search(first, probe)


@dataclass(frozen=True)
class _EasyRowsFirst(Search):
    """A row survives only if it survives `full`, which is not run on one that `cheap` has broken."""

    cheap: Search
    full: Search

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        with suppress(NoGradients):
            found = await self.cheap.search(first, probe)
            if probe.successes:
                return found
        return await self.full.search(first, probe)


def can_be_quick(attack: Attack, victim: Victim) -> bool:
    """Whether a gradient may replace the search. Only a greedy one may be: others find quite different texts."""
    try:
        return with_second_search(attack) is not attack and victim.gradients is not None
    except NoGradients:
        return False


def one_round(attack: Attack) -> Attack:
    """Only for ranking: it finds less than the recipe does, and no helper model checks its edits."""
    cheap = [part for part in attack.constraints if part not in attack.model_constraints]
    return replace(attack, constraints=cheap, search=_OneRound(attack.search))


def in_full(attack: Attack, victim: Victim, query_budget: int | None) -> Attack:
    """The recipe's search, then an exhaustive one. A gradient search goes first, unless it would use up a budget."""
    full = with_second_search(attack)
    if query_budget or isinstance(attack.search, GradientSearch) or not can_be_quick(attack, victim):
        return full
    return replace(full, search=_EasyRowsFirst(GradientSearch(), full.search))
