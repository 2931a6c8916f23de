"""A model's decisions in the form of its task's labels, and when two of them are the same."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from attacktrain.data import Examples
from attacktrain.data.unlabelled import with_answers
from attacktrain.decisions import cutoffs
from attacktrain.errors import UsageError
from attacktrain.models.record import ModelRecord
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.terminal import name_of
from attacktrain.tags import entities_in, retagged, words_in
from attacktrain.task_specs import spec_of
from attacktrain.text import Content

_SHARE_OF_SPREAD = 0.5
_TEXTS_AT_ONCE = 2048


@dataclass(frozen=True)
class Answerer:
    """A model at the thresholds of a record."""

    victim: Victim
    record: ModelRecord

    def answers(self, texts: Sequence[Content]) -> list[Any]:
        """None where the model gave none."""
        spec = spec_of(self.victim.task)
        if spec.generative:
            raise UsageError(f"A {spec.name} model has no single answer to hold it to. Give rows with targets.")
        if not spec.has_tags:
            return self.from_logits(self.victim.logits(texts))
        parts = (list(texts[at : at + _TEXTS_AT_ONCE]) for at in range(0, len(texts), _TEXTS_AT_ONCE))
        return [answer.tagged() for part in parts for answer in self.victim.exact_scores(part)]

    def from_logits(self, logits: np.ndarray) -> list[Any]:
        spec = spec_of(self.victim.task)
        if spec.has_label_sets:
            decided = (logits > cutoffs(self.record.label_thresholds, logits.shape[1])).astype(int)
        else:
            decided = self.record.classes(logits) if spec.has_classes else logits[:, 0].astype(np.float64)
        return [None if lost else answer for answer, lost in zip(decided.tolist(), np.isnan(logits).any(1))]

    def label(self, rows: Examples) -> Examples:
        """The rows with its answers as their labels."""
        return self.labelled_with(rows, self.answers([text for text, _ in rows]))

    def labelled_with(self, rows: Examples, answers: Sequence[Any]) -> Examples:
        if all(answer is None for answer in answers):
            raise UsageError(f"{rows.name} has no labels, and {self.victim.name} answered none of its rows.")
        return with_answers(rows, answers, self.victim.task, self.victim.label_names)

    def tolerance(self, answers: Sequence[Any]) -> float:
        """Two scores are the same within half of the standard deviation of these."""
        scores = [answer for answer in answers if isinstance(answer, float)]
        return _SHARE_OF_SPREAD * float(np.std(scores)) if scores else 0.0

    def same(self, answer: Any, other: Any, tolerance: float = 0.0) -> bool:
        """No answer is the same as none. A filter's harmful classes count as one, and tags follow a text's edits."""
        spec, point = spec_of(self.victim.task), self.record.operating_point
        if answer is None or other is None:
            return False
        if spec.has_scores:
            return abs(answer - other) <= tolerance + 1e-6
        if spec.has_tags:
            return entities_in(answer) == entities_in(retagged(other, " ".join(words_in(answer))))
        if point and isinstance(point.positive, tuple) and answer in point.positive and other in point.positive:
            return True
        return bool(answer == other)

    def name(self, answer: Any) -> Any:
        return name_of(answer, self.victim.label_names)
