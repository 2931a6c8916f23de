"""`textattack.Attack`: four parts and a model, over our `Attack`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from attacktrain import attacks
from attacktrain.attacks import Probe, goals
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.compat import attack_results as results
from attacktrain.compat import shared
from attacktrain.compat.constraints import PreTransformationConstraint, constraint_parts
from attacktrain.compat.goal_functions import (
    ClassificationGoalFunction,
    GoalFunction,
    TextToTextGoalFunction,
    goal_function_of,
    goal_part,
    raw,
)
from attacktrain.compat.models import VictimWrapper
from attacktrain.compat.search_methods import search_part
from attacktrain.compat.shared import AttackedText
from attacktrain.compat.support import no_effect
from attacktrain.compat.transformations import transformation_part
from attacktrain.engine import run_all
from attacktrain.errors import RunError
from attacktrain.models.processes import Processes
from attacktrain.models.victims.foreign import has_own
from attacktrain.models.victims.loading import load_victim
from attacktrain.models.victims.victims import FunctionVictim, Victim
from attacktrain.reporting.results import AttackResult
from attacktrain.task_specs import REGRESSION, SEQ2SEQ, spec_of
from attacktrain.text import Text

__all__ = ["Attack"]

_REGRESSION_MARGIN = 0.5
_RESULTS = {
    "succeeded": results.SuccessfulAttackResult,
    "failed": results.FailedAttackResult,
    "skipped": results.SkippedAttackResult,
    "errored": results.ErroredAttackResult,
}


class Attack:
    """Its attributes may be changed between uses. Each part may be TextAttack's kind or ours."""

    def __init__(
        self,
        goal_function: GoalFunction,
        constraints: Iterable[Any],
        transformation: Any,
        search_method: Any,
        transformation_cache_size: int | None = None,
        constraint_cache_size: int | None = None,
    ) -> None:
        sizes = {"transformation_cache_size": transformation_cache_size, "constraint_cache_size": constraint_cache_size}
        no_effect("Attack", "Nothing is kept beyond an example's own search.", **sizes)
        self.goal_function, self.transformation, self.search_method = goal_function, transformation, search_method
        self.constraints: list[Any] = []
        self.pre_transformation_constraints: list[Any] = []
        for constraint in constraints:
            if isinstance(constraint, PreTransformationConstraint):
                self.pre_transformation_constraints.append(constraint)
            else:
                self.constraints.append(constraint)
        self._recipe: attacks.Attack | None = None
        self._victim: tuple[Any, Victim] | None = None
        goal_part(goal_function)  # Refuses a goal function that cannot work.

    @classmethod
    def of(cls, recipe: attacks.Attack, model_wrapper: Any) -> Attack:
        function = goal_function_of(recipe.goal, model_wrapper)
        attack = cls(function, recipe.constraints, recipe.transformation, recipe.search)
        attack._recipe = recipe
        return attack

    def native(self, task: str | None = None) -> attacks.Attack:
        """The attack as it now stands, for `attacktrain.Attacker`, `evaluate` and `Trainer`."""
        attack = attacks.Attack(
            goal_part(self.goal_function),
            constraint_parts([*self.pre_transformation_constraints, *self.constraints], self.transformation),
            transformation_part(self.transformation),
            search_part(self.search_method, self.goal_function),
        )
        if recipe := self._recipe:
            # A figure may carry a recipe's name only while the attack is that recipe.
            same = list(attack.parts()) == list(recipe.parts())
            attack = replace(attack, name=recipe.name if same else f"{recipe.name} (changed)", splitter=recipe.splitter)
        if spec_of(task).has_scores and isinstance(attack.goal, goals.Untargeted):
            return replace(attack, goal=goals.RegressionError(_REGRESSION_MARGIN))
        return attack

    @property
    def query_budget(self) -> int | None:
        budget = self.goal_function.query_budget
        return None if budget in (None, math.inf) else int(budget)

    def victim(self, labels: Sequence[Any], precision: str = "fp32") -> Victim:
        """What the goal's wrapper stands for. The labels tell the task of a wrapper that is only a function."""
        function, task = self.goal_function, None
        wrapper = function.model
        if isinstance(wrapper, VictimWrapper):
            return wrapper.victim
        module = getattr(wrapper, "model", None)
        if isinstance(module, nn.Module) and all(p.device.type == "cpu" for p in module.parameters()):
            module.to(Processes.join().device or shared.device)  # A wrapper's own `__call__` counts on this.
        if callable(wrapper) and not isinstance(wrapper, nn.Module) and has_own(wrapper, "__call__"):
            has_texts, has_scores = (any(isinstance(label, kind) for label in labels) for kind in (str, float))
            if isinstance(function, TextToTextGoalFunction) or (
                has_texts and not isinstance(function, ClassificationGoalFunction)
            ):
                task = SEQ2SEQ.name
            elif getattr(goal_part(function), "raw_runner", None):  # Its outputs need not be scores at all.
                if has_scores:
                    return FunctionVictim(wrapper, task=REGRESSION.name, num_outputs=1)
                return FunctionVictim(wrapper, num_outputs=max(1, *labels) + 1)
            elif has_scores and FunctionVictim(wrapper, task=REGRESSION.name).num_outputs == 1:
                task = REGRESSION.name
        return load_victim(wrapper, task=task, precision=precision, batch_size=function.batch_size)

    def attack(self, example: str | Mapping[str, str] | AttackedText, ground_truth_output: Any) -> results.AttackResult:
        """One example. `Attacker` is many times faster, since it shares batches among them."""
        text = (example if isinstance(example, AttackedText) else AttackedText(example)).slotted
        label = ground_truth_output.item() if hasattr(ground_truth_output, "item") else ground_truth_output
        wrapper = self.goal_function.model
        key = (wrapper, getattr(wrapper, "model", None), type(label), self.goal_function)
        if self._victim is None or self._victim[0] != key:
            self._victim = key, self.victim([label])
        victim = self._victim[1]
        seed = int(np.random.randint(2**31))
        run = AttackRun(self.native(victim.task), victim, text.names, seed, Limits(self.query_budget))
        (record,) = run.chunk([(0, text.content, label)])
        if record.error:
            raise RunError(f"The attack crashed with {record.error}")
        return as_theirs(record, run.attack, victim, text.names, victim.label_names)

    def __repr__(self) -> str:
        constraints = [*self.pre_transformation_constraints, *self.constraints]
        parts = [self.goal_function, self.transformation, self.search_method, *constraints]
        shown = (part.describe() if isinstance(part, attacks.parts.Part) else part for part in parts)
        return "Attack(\n" + "".join(f"  {part},\n" for part in shown) + ")"


def as_theirs(
    record: AttackResult,
    attack: attacks.Attack,
    victim: Victim,
    field_names: Sequence[str],
    label_names: Sequence[str] | None,
) -> results.AttackResult:
    """`attack` is the one that made the record, already suited to the victim."""
    goal, status = attack.goal, results.GoalFunctionResultStatus
    original = Text(record.original, field_names, attack.splitter)
    slots = {(original.field_of(slot), start): slot for slot, (start, _) in enumerate(original.spans)}
    texts = (original, original.edit({slots[change.field, change.start]: change.new for change in record.changes}))
    answers: Sequence[Any] = record.answers or (None, None)
    if record.answers is None and record.status != "errored":  # It was read back from a file.
        probe = Probe(attack, victim, original, record.label, 0)
        answers = [scored.output for scored in run_all(map(probe.score_exactly, texts))]
    kind: type[results.AttackResult] = _RESULTS[record.status]
    states = [status.SEARCHING, status.SUCCEEDED if record.status == "succeeded" else status.SEARCHING]
    if record.status == "skipped":
        states = [status.SKIPPED] * 2
    elif goal.maximizable and record.status != "errored":
        kind, states = results.MaximizedAttackResult, [status.MAXIMIZING] * 2
    side: type[results.GoalFunctionResult] = results.ClassificationGoalFunctionResult
    if isinstance(record.label, str):
        side = results.TextToTextGoalFunctionResult
    outputs, scores = (record.original_output, record.perturbed_output), (record.original_score, record.perturbed_score)
    queries = (1, record.queries)
    sides = [
        side(
            AttackedText(texts[i], {"label_names": label_names}),
            raw(goal, answers[i]),
            outputs[i],
            states[i],
            float(goal.fitness(np.array([scores[i]], dtype=float))[0]),
            queries[i],
            record.label,
        )
        for i in (0, 1)
    ]
    result = kind(*sides)
    result.record = record
    return result
