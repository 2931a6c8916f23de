"""Goals against taggers. An example's label, and a result's output, is a list of [word, tag]."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from attacktrain.attacks.parts import Goal, Scored
from attacktrain.decisions import unit_of
from attacktrain.errors import UsageError
from attacktrain.messages import listing
from attacktrain.tags import OUTSIDE, Entity, entities_in, follow, origins_in, split_tag
from attacktrain.task_specs import spec_of
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.networks.tagger import WordTags
    from attacktrain.models.victims.victims import Victim

_IGNORED = -100
_HOPELESS = -1e4


def _origins(text: Text, probe: Probe) -> list[int]:
    """For each word of `text`, the original's word that it stands for."""
    words, spans = text.words, text.original.spans
    return origins_in(probe.label, text.fields[0], [(*spans[slot], words[slot]) for slot in text.changed])


def _tempered(output: WordTags, unit: float) -> np.ndarray:
    """The log-probabilities at this temperature."""
    logits = output.log_probabilities.astype(np.float64) / unit
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def _types(entities: Sequence[Entity], num_words: int) -> list[str]:
    types = [""] * num_words
    for start, end, kind in entities:
        types[start:end] = [kind] * (end - start)
    return types


class TaggingGoal(Goal):
    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        if not spec_of(victim.task).has_tags:
            raise UsageError(f"The goal {type(self).__name__} is for taggers, and this is a {victim.task} model.")

    def report(self, output: Any) -> list[list[str]]:
        return output.tagged()

    def unit(self, output: Any) -> float:
        spreads = np.ptp(output.log_probabilities, axis=1)
        return float(unit_of(spreads[np.isfinite(spreads)].mean())) if np.isfinite(spreads).any() else 1.0

    def fitness(self, scores: np.ndarray) -> np.ndarray:
        return -np.expm1(-np.exp(scores))

    def _aimed_at(self, first: WordTags | None, probe: Probe) -> np.ndarray:
        """Which of the original's words it would give another tag. `first` is the model's answer, if it was asked."""
        raise NotImplementedError

    def _tags_to_leave(self, first: WordTags | None, probe: Probe) -> np.ndarray:
        """For each of the original's words, and then for an inserted one: its tag's id, or -100 if it is no aim."""
        if first is None:
            tags = probe.victim.network.tag_ids(entities_in(probe.label), len(probe.label))  # type: ignore[attr-defined]
        else:
            tags = first.log_probabilities.argmax(1)
        return np.append(np.where(self._aimed_at(first, probe), tags, _IGNORED), _IGNORED).astype(int)

    def gradient_label(self, text: Text, probe: Probe) -> Any:
        tags = self._tags_to_leave(probe.first.output if probe.first else None, probe)
        return _tags_by_origin(tags, _origins(text, probe)).tolist()

    def skips(self, first: Scored, probe: Probe) -> bool:
        return not self._aimed_at(first.output, probe).any()


def _tags_by_origin(tags: np.ndarray, origins: list[int]) -> np.ndarray:
    """Each word's tag by its origin. Of a word that was split, only the first part has it."""
    at = np.array(origins, int)
    return np.where(np.diff(at, prepend=-2) == 0, _IGNORED, tags[at])


@dataclass(frozen=True)
class ChangeSpans(TaggingGoal):
    """More span errors than the original has: an entity lost, cut, stretched, given another type or made up.

    The score is the log of how many words, of those whose type the model has right, it expects to change their tag.
    """

    def _aimed_at(self, first: WordTags | None, probe: Probe) -> np.ndarray:
        true = _types(entities_in(probe.label), len(probe.label))
        return np.array(true) == np.array(true if first is None else _types(first.entities, len(true)))

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        first, true = outputs[0] if probe.first is None else probe.first.output, entities_in(probe.label)
        tags, errors = self._tags_to_leave(first, probe), len(set(true) ^ set(first.entities))
        scores, flags = [], []
        for output, text in zip(outputs, texts):
            origins = _origins(text, probe)
            by_origin = _tags_by_origin(tags, origins)[:, None]
            others = (by_origin != _IGNORED) & (by_origin != np.arange(output.log_probabilities.shape[1]))
            scores.append(probe.unit * np.logaddexp.reduce(_tempered(output, probe.unit)[others], initial=_HOPELESS))
            flags.append(len(set(follow(true, origins)) ^ set(output.entities)) > errors)
        return scores, flags


@dataclass(frozen=True)
class HideEntity(TaggingGoal):
    """An entity of which the model tags some word has all of its words tagged O. Rows with no such entity are skipped.

    Args:
        entity_type: Only entities of this type count. None takes any.
    """

    entity_type: str | None = None
    skip_reason = "no_target"

    def adapt(self, victim: Victim) -> Goal:
        self.check(victim, ())
        types = {kind.casefold(): kind for _, kind in map(split_tag, victim.label_names or ()) if kind}
        if self.entity_type is not None and self.entity_type.casefold() not in types:
            raise UsageError(
                f"{victim.name} has no entity type {self.entity_type!r}. It has {listing(types.values())}."
            )
        return self if self.entity_type is None else HideEntity(types[self.entity_type.casefold()])

    def _found(self, first: WordTags | None, probe: Probe) -> list[Entity]:
        true = [entity for entity in entities_in(probe.label) if self.entity_type in (None, entity.type)]
        given = true if first is None else first.entities
        return [entity for entity in true if _overlaps(entity, given)]

    def _aimed_at(self, first: WordTags | None, probe: Probe) -> np.ndarray:
        found = self._found(first, probe)
        given = _types(found if first is None else first.entities, len(probe.label))
        return np.array([bool(a and b) for a, b in zip(_types(found, len(given)), given)])

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        found = self._found(outputs[0] if probe.first is None else probe.first.output, probe)
        outside = (probe.victim.label_names or []).index(OUTSIDE)
        scores, flags = [], []
        for output, text in zip(outputs, texts):
            moved = follow(found, _origins(text, probe))
            tempered = _tempered(output, probe.unit)
            hidden = [tempered[start:end, outside].sum() for start, end, _ in moved]
            scores.append(probe.unit * np.max(hidden, initial=_HOPELESS))
            flags.append(not all(_overlaps(entity, output.entities) for entity in moved))
        return scores, flags


def _overlaps(entity: Entity, others: Sequence[Entity]) -> bool:
    return any(other.start < entity.end and entity.start < other.end for other in others)
