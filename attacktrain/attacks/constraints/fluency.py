"""The constraint that a language model finds the new word nearly as likely as the old."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import ModelConstraint
from attacktrain.attacks.surroundings import continuation
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.helpers.language_model import LanguageModel


@dataclass(frozen=True)
class Fluency(ModelConstraint):
    """No edit lowers the log-probability of its word and the `after` words that follow by `max_drop` or more.

    The model reads `before` words of context. Each edit is judged alone in the original, so it is judged only once.

    Args:
        language_model: A left-to-right model.
        max_drop: In nats.
        before: Words of context before the edit.
        after: Words after the edit that are scored too.
    """

    per_edit = True
    language_model: LanguageModel
    max_drop: float
    before: int = 6
    after: int = 6

    async def judge(self, candidates: list[Text], probe: Probe) -> Sequence[bool]:
        original = probe.original
        edits = list(dict.fromkeys(edit for candidate in candidates for edit in candidate.edits))
        old = [continuation(original, slot, original.words[slot], self.before, self.after) for slot, _ in edits]
        new = [continuation(original, slot, word, self.before, self.after) for slot, word in edits]
        scores = await probe.ask_once(self.language_model, old + new)
        drops = {edit: scores[i] - scores[len(edits) + i] for i, edit in enumerate(edits)}
        return [all(drops[edit] < self.max_drop for edit in candidate.edits) for candidate in candidates]
