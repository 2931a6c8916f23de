"""The parts that read a tagged example's entities: where edits may go, and swapping an entity for another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rapidfuzz.distance import DamerauLevenshtein

from attacktrain.attacks.parts import Constraint, Transformation, require_positive
from attacktrain.data import DataOptions, load_examples
from attacktrain.errors import UsageError, unknown_name
from attacktrain.tags import entities_in, is_tagged, runs_of, word_spans
from attacktrain.task_specs import TAGGING, spec_of
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.victims.victims import Victim

__all__ = ["EntityEdits", "SwapEntity"]

SCOPES = ("all", "context", "entities")


def _require_tagger(what: str, victim: Victim) -> None:
    if not spec_of(victim.task).has_tags:
        raise UsageError(f"{what} is for taggers, and this is a {victim.task} model. Leave it out.")


def _entity_slots(original: Text, label: Any) -> list[tuple[list[int], str]]:
    """The slots that each entity's words touch, and its type. A text without tags has none."""
    if not is_tagged(label):
        return []
    words, slots = word_spans(original.fields[0]), list(enumerate(original.spans))
    return [
        ([slot for slot, (low, high) in slots if low < words[end - 1][1] and words[start][0] < high], kind)
        for start, end, kind in entities_in(label)
    ]


def is_respelling(old: str, new: str) -> bool:
    """Whether `new` is `old` with typos or disguised characters, and not another word."""
    letters = "".join(new.split()).casefold()
    near = DamerauLevenshtein.distance(old.casefold(), letters) <= max(1, len(old) // 4)
    plain = [character for character in letters if character.isascii() and character.isalpha()]
    # A disguise hides letters and adds no plain ones, so the plain letters are a subsequence of the old word.
    remaining = iter(old.casefold())
    is_subsequence = all(letter in remaining for letter in plain)
    disguised = old.isascii() and is_subsequence and len(plain) < len(letters) and len(letters) >= len(old)
    return bool(letters) and (near or disguised)


@dataclass(frozen=True)
class EntityEdits(Constraint):
    """Keeps an example's tags true: an entity's words may be respelt, and never deleted or replaced by other words.

    Every attack on a tagger has one.

    Args:
        scope: Which words may be edited: "all", only the "context", or only the "entities".
        swaps: Lets an entity's words be replaced, for a transformation that puts in another entity.
    """

    per_edit = True
    scope: str = "all"
    swaps: bool = False
    _slots = frozenset[int]()

    def __post_init__(self) -> None:
        if self.scope not in SCOPES:
            raise unknown_name("edit scope", self.scope, SCOPES)

    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        _require_tagger("An edit scope, or swapping entities,", victim)

    def for_example(self, original: Text, label: Any) -> Constraint:
        bound = copy(self)
        object.__setattr__(bound, "_slots", frozenset(s for slots, _ in _entity_slots(original, label) for s in slots))
        return bound

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        if self.scope == "all":
            return slots
        return [slot for slot in slots if (slot in self._slots) == (self.scope == "entities")]

    def allows(self, candidate: Text) -> bool:
        words = candidate.original.words
        return self.swaps or all(is_respelling(words[s], new) for s, new in candidate.edits if s in self._slots)


class SwapEntity(Transformation):
    """Puts another entity of the same type in an entity's place. The attack's splitter must part words at whitespace.

    Args:
        entities: Tagged data to take the entities from: whatever `--dataset` takes. Of several splits, train is read.
        max_candidates: How many are drawn for each entity.
    """

    def __init__(self, entities: object, max_candidates: int = 20) -> None:
        examples = load_examples(entities, DataOptions(task=TAGGING.name), "train")
        self.entities, self.max_candidates = f"{examples.name}@{examples.fingerprint()[:8]}", max_candidates
        require_positive(self, "max_candidates")
        found: dict[str, set[str]] = {}
        for words, kind in (run for _, tagged in examples for run in runs_of(tagged)):
            if kind:
                found.setdefault(kind.casefold(), set()).add(words)
        self._by_type = {kind: sorted(names) for kind, names in found.items()}

    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        _require_tagger("Swapping entities", victim)
        if not any(name.casefold().endswith(tuple(self._by_type)) for name in victim.label_names or ()):
            raise UsageError(f"{self.entities} has no entity of a type that {victim.name} tags. Give other --entities.")

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        proposals, words = [], text.original.words
        for entity, kind in _entity_slots(text.original, probe.label):
            names = self._by_type.get(kind.casefold())
            if names and entity and entity[0] in slots:
                drawn = (names[at] for at in probe.rng.permutation(len(names))[: self.max_candidates])
                # One that shares a word with the old would be taken for that word with an insertion beside it.
                others = (name for name in drawn if {words[slot] for slot in entity}.isdisjoint(name.split()))
                proposals += [text.edit({**dict.fromkeys(entity, ""), entity[0]: name}) for name in others]
        return proposals
