"""`textattack.attack_results` and `textattack.goal_function_results`."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch

from attacktrain.compat.shared import AttackedText
from attacktrain.errors import unknown_name
from attacktrain.messages import terminal_safe
from attacktrain.reporting.collected import Results
from attacktrain.reporting.results import AttackResult as Record

# For each `color_method`: what makes a text safe to show there, and the marks around an old and a new word.
_STYLES: dict[str | None, tuple[Callable[[str], str], str, str]] = {
    None: (str, "{}", "{}"),
    "plain": (str, "{}", "{}"),
    "file": (str, "[[{}]]", "[[{}]]"),
    "ansi": (terminal_safe, "\033[92m{}\033[0m", "\033[91m{}\033[0m"),
    "html": (html.escape, "<font color = green>{}</font>", "<font color = red>{}</font>"),
}


def style_of(color_method: str | None) -> tuple[Callable[[str], str], str, str]:
    if color_method not in _STYLES:
        raise unknown_name("coloring style", str(color_method), filter(None, _STYLES))
    return _STYLES[color_method]


class GoalFunctionResultStatus:
    SUCCEEDED = 0
    SEARCHING = 1
    MAXIMIZING = 2
    SKIPPED = 3


@dataclass(eq=False)
class GoalFunctionResult:
    attacked_text: AttackedText
    raw_output: Any
    output: Any
    goal_status: int
    score: float
    num_queries: int
    ground_truth_output: Any

    def get_colored_output(self, color_method: str | None = None) -> str:
        return style_of(color_method)[0](str(self.output))


class ClassificationGoalFunctionResult(GoalFunctionResult):
    def get_colored_output(self, color_method: str | None = None) -> str:
        if not isinstance(self.output, int) or not torch.is_tensor(self.raw_output):
            return super().get_colored_output(color_method)
        names = self.attacked_text.attack_attrs.get("label_names") or ()
        name = names[self.output].capitalize() if self.output < len(names) else self.output
        return style_of(color_method)[0](f"{name} ({float(self.raw_output.max()):.0%})")


class TextToTextGoalFunctionResult(GoalFunctionResult):
    pass


class AttackResult:
    """`record` is attacktrain's own result, which also has the reason for stopping and what each constraint refused."""

    _verdict: str | None = None
    record: Record

    def __init__(self, original_result: GoalFunctionResult, perturbed_result: GoalFunctionResult | None = None) -> None:
        self.original_result, self.perturbed_result = original_result, perturbed_result or original_result
        self.num_queries = self.perturbed_result.num_queries

    def _shown(self, side: int, color_method: str | None, marked: Iterable[int] = ()) -> str:
        safe, *marks = style_of(color_method)
        attacked_text = (self.original_result, self.perturbed_result)[side].attacked_text
        text, fields = attacked_text.slotted, []
        for field, string in enumerate(text.fields):
            pieces, position = [], 0
            for start, end in (text.spans[slot] for slot in marked if text.field_of(slot) == field):
                if start < end:
                    pieces += [safe(string[position:start]), marks[side].format(safe(string[start:end]))]
                    position = end
            fields.append("".join([*pieces, safe(string[position:])]))
        if len(fields) == 1:
            return fields[0]
        return "\n".join(f"{safe(name.capitalize())}: {field}" for name, field in zip(text.names, fields))

    def original_text(self, color_method: str | None = None) -> str:
        return self._shown(0, color_method)

    def perturbed_text(self, color_method: str | None = None) -> str:
        return self._shown(1, color_method)

    def diff_color(self, color_method: str | None = None) -> tuple[str, str]:
        """The two texts, with the edited words marked."""
        changed = self.perturbed_result.attacked_text.slotted.changed
        return self._shown(0, color_method, changed), self._shown(1, color_method, changed)

    def goal_function_result_str(self, color_method: str | None = None) -> str:
        after = self._verdict or self.perturbed_result.get_colored_output(color_method)
        return f"{self.original_result.get_colored_output(color_method)} --> {after}"

    def str_lines(self, color_method: str | None = None) -> list[str]:
        texts = [self.original_text(color_method)] if self._verdict else self.diff_color(color_method)
        return [self.goal_function_result_str(color_method), *texts]

    def __str__(self, color_method: str | None = None) -> str:
        return "\n\n".join(self.str_lines(color_method))

    def _repr_html_(self) -> str | None:
        return self.record._repr_html_() if hasattr(self, "record") else None


class SuccessfulAttackResult(AttackResult):
    pass


class MaximizedAttackResult(AttackResult):
    pass


class FailedAttackResult(AttackResult):
    _verdict = "[FAILED]"


class SkippedAttackResult(AttackResult):
    _verdict = "[SKIPPED]"


class ErroredAttackResult(AttackResult):
    """The attack crashed on this row, where TextAttack would have stopped the run. `record.error` has the cause."""

    _verdict = "[ERRORED]"


class ResultList(list[AttackResult]):
    """`records` are the same results in attacktrain's own form."""

    def __init__(self, results: Iterable[AttackResult], records: Results) -> None:
        super().__init__(results)
        self.records = records
        self.to_pandas, self.to_dataset = records.to_pandas, records.to_dataset

    def _repr_html_(self) -> str:
        return self.records._repr_html_()
