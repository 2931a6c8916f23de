"""A search for a victim that returns only a label."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Scored, Search, require_positive
from attacktrain.attacks.searches.mixing import combined, most_edits, proposals_by_word
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.attack import Attack
    from attacktrain.attacks.probe import Probe

_UNANSWERED_TO_STOP = 5


@dataclass(frozen=True)
class HardLabelSearch(Search):
    """Edits more and more words at random until the label changes, then undoes each edit that is not needed.

    It reads no score. Each round draws `draws` texts, and the last half of the rounds edit every word that may be.

    Args:
        rounds: The most rounds.
        draws: Texts in each.
    """

    rounds: int = 40
    draws: int = 16
    needs_scores = False

    def __post_init__(self) -> None:
        require_positive(self, "rounds", "draws")

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        by_word, rng = await proposals_by_word(probe), probe.rng
        most = min(most_edits(probe) or len(by_word), len(by_word))
        seen = {first.text.words}
        for step in range(1, self.rounds + 1):
            count = min(most, math.ceil(2 * most * step / self.rounds))
            drawn = [
                [by_word[word][rng.integers(len(by_word[word]))] for word in rng.permutation(len(by_word))[:count]]
                for _ in range(self.draws)
            ]
            if found := await self._first_success(drawn, seen, probe):
                while fewer := await self._first_success(_without_each(found[1]), seen, probe):
                    found = fewer
                return found[0]
            # A model that answers no small edit is not shown robust already, and each further text costs a request.
            if len(probe.unanswered) == probe.queries - 1 >= _UNANSWERED_TO_STOP:
                break
        return None

    async def _first_success(
        self, choices: list[list[Text]], seen: set[tuple[str, ...]], probe: Probe
    ) -> tuple[Scored, list[Text]] | None:
        """Tries each list of proposals as one text."""
        fresh: dict[Text, list[Text]] = {}
        for proposals in choices:
            if (text := combined(probe.original, proposals)).words not in seen:
                seen.add(text.words)
                fresh[text] = proposals
        scored = await probe.score(await probe.admit(fresh))
        return next(((entry, fresh[entry.text]) for entry in scored if entry.succeeded), None)


def for_labels_only(attack: Attack) -> Attack:
    """The same edits and constraints under a search that needs no score. Its name says so."""
    if not attack.search.needs_scores or attack.goal.maximizable:
        return attack
    return replace(attack, search=HardLabelSearch(), name=f"{attack.name} (hard-label search)")


def _without_each(proposals: list[Text]) -> list[list[Text]]:
    return [proposals[:i] + proposals[i + 1 :] for i in range(len(proposals))]
