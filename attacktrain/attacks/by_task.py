"""What a recipe's goal becomes on a task with several outputs in each row, and the rules that such a task adds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from attacktrain.attacks.entities import EntityEdits
from attacktrain.attacks.goals.classification import Targeted, Untargeted
from attacktrain.attacks.goals.multi_label import AddLabel, ChangeLabels, HideLabel
from attacktrain.attacks.goals.tagging import ChangeSpans, HideEntity
from attacktrain.attacks.parts import Constraint, Goal
from attacktrain.errors import UsageError
from attacktrain.task_specs import MULTI_LABEL, TAGGING

if TYPE_CHECKING:
    from attacktrain.models.victims.victims import Victim

__all__ = ["Hide"]

ANY = "any"


@dataclass(frozen=True)
class Hide(Goal):
    """`HideLabel` against a multi-label model, and `HideEntity` against a tagger.

    Args:
        label: A label or an entity type, or "any".
    """

    label: str = ANY

    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        raise UsageError(f"--hide is for multi-label models and taggers, and this is a {victim.task} model.")


class TaskParts(NamedTuple):
    goals: dict[type[Goal], Callable[[Any], Goal]]
    """By the class of a recipe's goal: makes the task's own from it."""
    constraints: tuple[Constraint, ...] = ()
    """Each is added unless the attack has one of its class."""


def _unless_any(label: object) -> Any:
    return None if label == ANY else label


TASK_PARTS = {
    MULTI_LABEL.name: TaskParts(
        {
            Untargeted: lambda _: ChangeLabels(),
            Targeted: lambda goal: AddLabel(_unless_any(goal.target)),
            Hide: lambda goal: HideLabel(_unless_any(goal.label)),
        }
    ),
    TAGGING.name: TaskParts(
        {Untargeted: lambda _: ChangeSpans(), Hide: lambda goal: HideEntity(_unless_any(goal.label))}, (EntityEdits(),)
    ),
}
