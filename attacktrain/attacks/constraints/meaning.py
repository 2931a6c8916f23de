"""Constraints that keep an edit from changing what a text says."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Constraint, ModelConstraint, WordConstraint
from attacktrain.text import Text
from attacktrain.text.grammar import parts_of_speech
from attacktrain.text.phrases import fixed_spans, without_article
from attacktrain.text.wordlists import load_stopwords

if TYPE_CHECKING:
    from attacktrain.attacks.fit import FitScorer
    from attacktrain.attacks.probe import Probe


class KeepPhrases(Constraint):
    """Names, quoted titles and fixed phrases such as "pretty much" stay whole, in lower-case text too."""

    per_edit = True

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        original = text.original
        fixed, spans, words = [fixed_spans(string) for string in original.fields], original.spans, original.words
        bare = ((slot, (spans[slot][0] + len(without_article(words[slot])[0]), spans[slot][1])) for slot in slots)
        return [slot for slot, span in bare if span not in fixed[text.field_of(slot)]]


class NotAWord(WordConstraint):
    """A typo must not spell another English word, as "from" does for "form"."""

    def allows_swap(self, old: str, new: str) -> bool:
        return not parts_of_speech(new) and new.lower() not in load_stopwords()


@dataclass(frozen=True)
class FitsSentence(ModelConstraint):
    """Each swap has a fit score of at least `min_fit` in the original sentence. Deletions and insertions pass.

    Args:
        scorer: From `attacktrain.attacks.fit.load_fit_scorer()`.
        min_fit: From 0 to 1.
    """

    per_edit = True
    scorer: FitScorer
    min_fit: float

    async def judge(self, candidates: list[Text], probe: Probe) -> Sequence[bool]:
        edits = [candidate.edits if candidate.kind == "swap" else () for candidate in candidates]
        distinct = list(dict.fromkeys(chain(*edits)))
        fits = dict(zip(distinct, await self.scorer.edits_fit(probe.original, distinct, self.min_fit)))
        return [all(fits[edit] for edit in of_one) for of_one in edits]


@dataclass(frozen=True)
class FitTogether(ModelConstraint):
    """Limits the number of a text's swaps that a reader is expected to refuse: the sum of 1 - fit over them.

    Args:
        scorer: From `attacktrain.attacks.fit.load_fit_scorer()`.
        most_refused: The default allows two swaps that barely fit, or more that fit well.
    """

    binds_training = False
    scorer: FitScorer
    most_refused: float = 1.35

    async def judge(self, candidates: list[Text], probe: Probe) -> Sequence[bool]:
        edits = [[(slot, candidate.words[slot]) for slot in candidate.changed] for candidate in candidates]
        swaps = await self.scorer.as_swaps(probe.original, list(dict.fromkeys(chain(*edits))))
        fits = dict(zip(swaps, await self.scorer.scores(list(swaps.values()))))
        return [sum(1 - fits.get(edit, 1) for edit in of_one) <= self.most_refused for of_one in edits]
