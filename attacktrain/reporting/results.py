"""What an attack found on one example, and the totals over many."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from attacktrain.errors import UsageError
from attacktrain.tags import is_tagged, retagged
from attacktrain.text import Content

__all__ = ["AttackResult", "Change", "Totals"]

RESULT_FORMAT = 1
_ROWS_TO_TELL = 10
Status = Literal["succeeded", "failed", "skipped", "errored", "unverified"]
"""Only training rows are ever "unverified": edited without asking the model whether that worked."""


class Change(NamedTuple):
    """One edited word: its span in a field of the original, and what stands there now ("" if deleted)."""

    field: int
    start: int
    end: int
    old: str
    new: str


@dataclass
class AttackResult:
    """What an attack found on one example.

    Args:
        index: The row in its source, from 0.
        status: succeeded, failed, skipped (wrong from the start), errored, or for a training row unverified.
        stop_reason: Why the search ended.
        original: A string, or a tuple for a pair.
        perturbed: The success; for a failure, the text that came nearest.
        label: The true class, value or target text; a 0 or 1 for each label; or each word with its tag.
        original_output: The model's answer to the original.
        perturbed_output: Its answer to the edited text.
        words_changed: The edited words.
        queries: The texts that the search asked about.
        num_words: The original's words.
        original_score: The goal's score of the original: for a classifier, the log-odds against the label.
        perturbed_score: The same for the edited text.
        changes: Each edit, as (field, start, end, old, new).
        other_successes: Further successes, if several were asked for.
        proposed: The candidates that the transformation made.
        rejected: Those that each constraint refused.
        error: The cause of a crash.
        answers: The model's raw outputs for the two texts. Files do not keep them.
        unanswered: The texts that a served model `refused`, or answered with `no_label`. If the original is one, the
            row is skipped, with that stop reason.
        first_unanswered: What it said to the first of them.
    """

    index: int
    status: Status
    stop_reason: str
    original: Content
    perturbed: Content
    label: Any
    original_output: Any = None
    perturbed_output: Any = None
    words_changed: int = 0
    queries: int = 0
    num_words: int = 0
    original_score: float | None = None
    perturbed_score: float | None = None
    changes: list[Change] = field(default_factory=list)
    other_successes: list[Content] = field(default_factory=list)
    proposed: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    error: str | None = None
    answers: tuple[Any, Any] | None = field(default=None, repr=False, compare=False)
    unanswered: dict[str, int] = field(default_factory=dict)
    first_unanswered: str | None = None

    def to_dict(self) -> dict[str, Any]:
        left_out = ("answers",) if self.unanswered else ("answers", "unanswered", "first_unanswered")
        stored = {name: value for name, value in vars(self).items() if name not in left_out}
        return {**stored, "format_version": RESULT_FORMAT}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> AttackResult:
        if record.get("format_version", RESULT_FORMAT) > RESULT_FORMAT:
            raise UsageError("These results were written by a newer attacktrain. Upgrade to open them.")
        result = cls(**{part.name: record[part.name] for part in fields(cls) if part.name in record})
        result.original, result.perturbed = _content(result.original), _content(result.perturbed)
        result.other_successes = [_content(text) for text in result.other_successes]
        result.changes = [Change(*change) for change in result.changes]
        return result

    def segments(self, field_index: int = 0) -> Iterator[tuple[str, str | None]]:
        """One field of the original in order, as (text, None) where unchanged and (old, new) where edited."""
        string = self.original if isinstance(self.original, str) else self.original[field_index]
        position = 0
        for change in self.changes:
            if change.field == field_index:
                yield string[position : change.start], None
                yield change.old, change.new
                position = change.end
        yield string[position:], None

    @property
    def perturbed_label(self) -> Any:
        """The label of `perturbed`. Tags follow the edits, and any other label stays as it is."""
        if not is_tagged(self.label):
            return self.label
        return retagged(self.label, str(self.perturbed), [(edit.start, edit.end, edit.new) for edit in self.changes])

    @property
    def untried(self) -> bool:
        """Whether the attack failed because it had no edit to try."""
        return self.status == "failed" and self.stop_reason in ("no_editable_words", "no_candidates")

    @property
    def num_fields(self) -> int:
        return 1 if isinstance(self.original, str) else len(self.original)

    def _repr_html_(self) -> str:
        from attacktrain.reporting.notebook import results_table

        return results_table([self])


def _content(stored: Any) -> Content:
    return stored if isinstance(stored, str) else tuple(stored)


class Totals:
    """Running totals, in memory that does not grow with the rows."""

    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self.stop_reasons: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.proposed = self.queries = self.attack_queries = self.words_changed = 0
        self.share_changed = 0.0
        self.moved_scores = self.untried = 0
        self.first_error: str | None = None
        self.unanswered: Counter[str] = Counter()
        self.first_unanswered: str | None = None

    @classmethod
    def of(cls, results: Iterable[AttackResult]) -> Totals:
        totals = cls()
        for result in results:
            totals.add(result)
        return totals

    def add(self, result: AttackResult) -> None:
        self.statuses[result.status] += 1
        self.stop_reasons[result.stop_reason] += 1
        self.rejected.update(result.rejected)
        self.proposed += result.proposed
        self.queries += result.queries
        self.untried += result.untried
        self.first_error = self.first_error or result.error
        self.unanswered.update(result.unanswered)
        self.first_unanswered = self.first_unanswered or result.first_unanswered
        if result.status in ("succeeded", "failed"):
            self.attack_queries += result.queries
            self.moved_scores += abs((result.perturbed_score or 0) - (result.original_score or 0)) > 1e-6
        if result.status == "succeeded":
            self.words_changed += result.words_changed
            self.share_changed += result.words_changed / max(1, result.num_words)

    @property
    def rows(self) -> int:
        return self.statuses.total()

    @property
    def cut_short(self) -> int:
        return self.stop_reasons["query_budget"] + self.stop_reasons["time_limit"]

    def warnings(self) -> list[str]:
        return [*self.about_search(), *self.about_rows(self.untried)]

    def about_rows(self, untried: int) -> list[str]:
        """The rows that say nothing of robustness."""
        found, skipped = [], self.statuses["skipped"] - self.stop_reasons["no_target"]
        if untried:
            found.append(
                f"{untried} of the {self.rows} rows count as unbroken though no edit could be tried on them: their "
                "words are protected, cut off or unknown to the recipe, or its constraints refused every edit."
            )
        if skipped > 0.75 * self.rows and self.rows >= _ROWS_TO_TELL:
            found.append(
                f"The model is wrong from the start on {skipped} of the {self.rows} rows. "
                "Check that their labels mean what the model's outputs do."
            )
        return found

    def about_search(self, on_survivors: bool = False) -> list[str]:
        """Reasons to doubt a low success rate. Among the survivors of another attack, finding little is not one."""
        succeeded, failed, errored = (self.statuses[status] for status in ("succeeded", "failed", "errored"))
        attacked, found = succeeded + failed, []
        if errored:
            found.append(f"{errored} of {self.rows} examples ended in an error, the first with: {self.first_error}")
        if self.unanswered:
            rows = sum(self.stop_reasons[reason] for reason in self.unanswered)
            example = f", such as {self.first_unanswered[:80]!r}" if self.first_unanswered else ""
            found.append(
                f"The model refused {self.unanswered['refused']} texts, and gave no label for "
                f"{self.unanswered['no_label']}{example}. {rows} were unedited rows, which are skipped and count as "
                f"wrong. {self.stop_reasons['unanswered']} more rows had such an edit and no success, and do not count "
                "as robust."
            )
        if attacked and succeeded <= 0.1 * attacked:
            rejections = ", ".join(f"{name} {count}" for name, count in self.rejected.most_common()) or "none"
            if self.cut_short > failed / 2:
                found.append(f"The query budget or time limit ended {self.cut_short} of {failed} failed searches.")
            elif not self.proposed:
                found.append("The attack proposed no candidates. Check the lexicon, the language and protected words.")
            elif not self.moved_scores and self.proposed > self.rejected.total():
                found.append("No edit moved the score. The model is constant, or gives only labels: try hard-label.")
            if self.proposed and not on_survivors:
                found.append(f"The attack found little. Of {self.proposed} candidates, rejected: {rejections}.")
        return found

    def to_dict(self) -> dict[str, Any]:
        succeeded, failed = self.statuses["succeeded"], self.statuses["failed"]

        def ratio(part: float, whole: float) -> float | None:
            return part / whole if whole else None

        return {
            "rows": self.rows,
            **{status: self.statuses[status] for status in ("succeeded", "failed", "skipped", "errored")},
            "untried": self.untried,
            "unanswered": dict(self.unanswered),
            "success_rate": ratio(succeeded, succeeded + failed),
            "mean_words_changed": ratio(self.words_changed, succeeded),
            "mean_share_changed": ratio(self.share_changed, succeeded),
            "queries": self.queries,
            "mean_queries": ratio(self.attack_queries, succeeded + failed),
            "stop_reasons": dict(self.stop_reasons),
            "proposed": self.proposed,
            "rejected": dict(self.rejected),
            "warnings": self.warnings(),
        }
