"""Transformations made of others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Transformation, has_array_form
from attacktrain.attacks.surroundings import continuation
from attacktrain.text import Candidates, Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.helpers.language_model import LanguageModel


class AnyOf(Transformation):
    """All that its transformations propose.

    Args:
        *transformations: Any number.
    """

    def __init__(self, *transformations: Transformation) -> None:
        self.transformations = transformations

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        return chain.from_iterable(
            await probe.gather(part.propose(text, slots, probe) for part in self.transformations)
        )

    def propose_candidates(self, text: Text, slots: Sequence[int], probe: Probe) -> Candidates:
        found = [part.propose_candidates(text, slots, probe) for part in self.transformations]
        edits = dict.fromkeys(edit for swaps in found for edit in zip(swaps.slots, swaps.words))
        return Candidates(text, [slot for slot, _ in edits], [word for _, word in edits])

    @property
    def proposes_candidates(self) -> bool:
        return has_array_form(self, "propose_candidates", "propose") and all(
            part.proposes_candidates for part in self.transformations
        )


async def _allowed(transformation: Transformation, text: Text, slots: Sequence[int], probe: Probe) -> list[Text]:
    """The proposals that pass the attack's cheap constraints, so that no place on a shortlist is wasted."""
    texts = [proposal for proposal in await transformation.propose(text, slots, probe) if proposal.edits]
    for constraint in probe.attack.cheap_constraints:
        kept = constraint.filter(texts) if texts else []
        if refused := len(texts) - len(kept):
            probe.proposed += refused
            probe.rejected[type(constraint).__name__] += refused
        texts = kept
    return texts


@dataclass(frozen=True)
class Likeliest(Transformation):
    """For each word, the `keep` proposals that a language model finds likeliest among the words around it.

    Args:
        transformation: Makes the proposals.
        language_model: A left-to-right model.
        keep: For each word.
        before: Words of context before the edit.
        after: Words after the edit that are scored too.
    """

    transformation: Transformation
    language_model: LanguageModel
    keep: int = 4
    before: int = 4
    after: int = 1

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        groups: dict[int, list[Text]] = {}
        for proposal in await _allowed(self.transformation, text, slots, probe):
            groups.setdefault(proposal.edits[0][0], []).append(proposal)
        contested = [proposal for group in groups.values() if len(group) > self.keep for proposal in group]
        items = [continuation(text, *proposal.edits[0], self.before, self.after) for proposal in contested]
        scores = dict(zip(contested, await probe.ask_once(self.language_model, items)))
        ranked = (sorted(group, key=lambda proposal: -scores.get(proposal, 0.0)) for group in groups.values())
        return [proposal for group in ranked for proposal in group[: self.keep]]


@dataclass(frozen=True)
class BestByGradient(Transformation):
    """The `keep` proposals, over all words, that the victim's gradient expects to help most.

    Args:
        transformation: Makes the proposals.
        keep: For each text.
    """

    transformation: Transformation
    keep: int = 10
    needs_gradients = True

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        proposals = await _allowed(self.transformation, text, slots, probe)
        if len(proposals) <= self.keep:
            return proposals
        effects = iter((await probe.gradients(text, [edit for p in proposals for edit in p.edits])).effects.tolist())
        gains = {proposal: sum(islice(effects, len(proposal.edits))) for proposal in proposals}
        return sorted(proposals, key=lambda proposal: -gains[proposal])[: self.keep]
