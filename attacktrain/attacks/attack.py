"""`Attack`: a goal, constraints, a transformation and a search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from attacktrain.attacks.by_task import TASK_PARTS
from attacktrain.attacks.goals.regression import RegressionError
from attacktrain.attacks.parts import Constraint, Goal, ModelConstraint, Part, Search, Transformation, has_array_form
from attacktrain.errors import UsageError
from attacktrain.text import Splitter, Text, split_words

if TYPE_CHECKING:
    from attacktrain.models.victims.victims import Victim

__all__ = ["Attack"]

_NAMED_IN_RESULTS = (
    "lexicon",
    "encoder",
    "min_similarity",
    "masked_lm",
    "fit_score",
    "min_fit",
    "language_model",
    "max_count",
    "max_fraction",
    "target",
    "label",
    "entity_type",
    "scope",
    "entities",
)


@dataclass(frozen=True, eq=False)
class Attack:
    """A way to search for adversarial texts.

    It holds no model and no state, so one attack serves any number of victims and examples at once.

    Args:
        goal: What counts as a success.
        constraints: Rules that every candidate must obey.
        transformation: Proposes the edits.
        search: Chooses which to try.
        name: What results call it.
        splitter: From a string to the (start, end) of each word.
    """

    goal: Goal
    constraints: Sequence[Constraint]
    transformation: Transformation
    search: Search
    name: str = "custom"
    splitter: Splitter = split_words

    def __post_init__(self) -> None:
        object.__setattr__(self, "constraints", tuple(self.constraints))
        expected: list[tuple[Any, type]] = [
            (self.goal, Goal),
            (self.transformation, Transformation),
            (self.search, Search),
        ]
        for part, kind in expected + [(constraint, Constraint) for constraint in self.constraints]:
            if not isinstance(part, kind):
                raise UsageError(
                    f"Attack takes (goal, constraints, transformation, search), and {part!r} is not a {kind.__name__}."
                )

    def with_constraints(self, *constraints: Constraint) -> Attack:
        return replace(self, constraints=(*self.constraints, *constraints))

    def for_task(self, task: str) -> Attack:
        """This attack with the goal and the rules that it has on the task of that name."""
        if (task_parts := TASK_PARTS.get(task)) is None:
            return self
        present = set(map(type, self.constraints))
        attack = self.with_constraints(*(rule for rule in task_parts.constraints if type(rule) not in present))
        if convert := task_parts.goals.get(type(self.goal)):
            return replace(attack, goal=convert(self.goal))
        return attack

    def for_example(self, original: Text, label: Any) -> Attack:
        """This attack with the constraints that depend on an example's label made ready for it."""
        if not self._reads_labels:
            return self
        return replace(self, constraints=[rule.for_example(original, label) for rule in self.constraints])

    @cached_property
    def _reads_labels(self) -> bool:
        return any(type(rule).for_example is not Constraint.for_example for rule in self.constraints)

    def against(self, victim: Victim, field_names: Sequence[str] = ("text",)) -> Attack:
        """This attack with its goal suited to the victim's task. Refuses a victim that a part cannot work with."""
        attack = self.for_task(victim.task)
        attack = replace(attack, goal=attack.goal.adapt(victim))
        for part in attack.parts():
            part.check(victim, field_names)
            if part.needs_gradients:
                _ = victim.gradients  # Raises if the victim has none.
        return attack

    def parts(self) -> Iterator[Part]:
        for part in (self.goal, *self.constraints, self.transformation, self.search):
            yield from part.parts()

    @cached_property
    def slot_constraints(self) -> list[Constraint]:
        return [c for c in self.constraints if type(c).editable is not Constraint.editable]

    @cached_property
    def cheap_constraints(self) -> list[Constraint]:
        inherited = (Constraint.allows, Constraint.filter)
        return [c for c in self.constraints if (type(c).allows, type(c).filter) != inherited]

    @cached_property
    def masking_constraints(self) -> int:
        """How many of the cheap constraints, from the first, can judge `Candidates` as they are."""
        for count, constraint in enumerate(self.cheap_constraints):
            if not has_array_form(constraint, "allows_candidates", "allows", "filter"):
                return count
        return len(self.cheap_constraints)

    @cached_property
    def proposes_candidates(self) -> bool:
        return self.transformation.proposes_candidates

    @cached_property
    def model_constraints(self) -> list[ModelConstraint]:
        return [c for c in self.constraints if isinstance(c, ModelConstraint)]

    def describe(self) -> dict[str, Any]:
        """Every setting of every part."""
        return {
            "name": self.name,
            "goal": self.goal.describe(),
            "constraints": [constraint.describe() for constraint in self.constraints],
            "transformation": self.transformation.describe(),
            "search": self.search.describe(),
            "splitter": getattr(self.splitter, "__name__", type(self.splitter).__name__),
        }

    def provenance(self) -> dict[str, Any]:
        """The few settings that every figure from this attack is shown with."""
        described = [part.describe() for part in self.parts()]
        named = {key: part[key] for key in _NAMED_IN_RESULTS for part in described if part.get(key) is not None}
        if isinstance(self.goal, RegressionError) and self.goal.margin != RegressionError.margin:
            named["margin"] = self.goal.margin  # It may have come from the labels.
        return {"recipe": self.name, "goal": type(self.goal).__name__, **named}
