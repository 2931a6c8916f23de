"""`textattack.goal_functions`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from attacktrain.attacks import Goal, Probe, Scored, goals
from attacktrain.compat.attack_results import (
    ClassificationGoalFunctionResult,
    GoalFunctionResult,
    TextToTextGoalFunctionResult,
)
from attacktrain.compat.shared import AttackedText
from attacktrain.compat.support import Adapter, Theirs, dropped, no_effect, overrides
from attacktrain.engine import Request, Runner
from attacktrain.errors import UsageError
from attacktrain.models.victims.victims import Victim
from attacktrain.text import Content, Text

_JUDGING = ("_is_goal_complete", "_get_score", "_should_skip", "_get_displayed_output", "_process_model_outputs")
_ONE_AT_A_TIME = ("init_attack_example", "get_result", "get_results", "_call_model", "_call_model_uncached")


class GoalFunction(Theirs):
    """`ground_truth_output`, `initial_attacked_text` and `num_queries` are those of the example being judged."""

    ground_truth_output: Any
    initial_attacked_text: AttackedText
    num_queries: int

    def __init__(
        self,
        model_wrapper: Any,
        maximizable: bool = False,
        use_cache: bool = True,
        query_budget: float = math.inf,
        model_batch_size: int | None = None,
        model_cache_size: int | None = None,
        allow_skip: bool = True,
    ) -> None:
        unused = {"use_cache": None if use_cache else False, "model_cache_size": model_cache_size}
        no_effect(type(self).__name__, "An answer is kept until its example's search ends.", **unused)
        self.model, self.maximizable, self.allow_skip = model_wrapper, maximizable, allow_skip
        self.query_budget, self.batch_size = query_budget, model_batch_size

    def _verdict(self, model_output: Any, attacked_text: AttackedText) -> tuple[float, bool]:
        """What our own form of this goal says, for a subclass that overrides only one hook."""
        if (part := self.part) is None:
            raise NotImplementedError(f"{type(self).__name__} needs _is_goal_complete and _get_score")
        example = SimpleNamespace(
            label=self.ground_truth_output, original=attacked_text.slotted.original, first=None, unit=1.0
        )
        output = (
            model_output.double().clamp_min(1e-300).log().numpy() if torch.is_tensor(model_output) else model_output
        )
        scores, flags = part.assess([output], [attacked_text.slotted], example)
        return float(part.fitness(np.asarray(scores))[0]), bool(flags[0])

    def _is_goal_complete(self, model_output: Any, attacked_text: AttackedText) -> bool:
        return self._verdict(model_output, attacked_text)[1]

    def _get_score(self, model_output: Any, attacked_text: AttackedText) -> float:
        return self._verdict(model_output, attacked_text)[0]

    def _should_skip(self, model_output: Any, attacked_text: AttackedText) -> bool:
        return self._is_goal_complete(model_output, attacked_text)

    def _get_displayed_output(self, raw_output: Any) -> Any:
        return raw_output

    def _process_model_outputs(self, inputs: list[AttackedText], outputs: Any) -> Any:
        return outputs

    def _goal_function_result_type(self) -> type[GoalFunctionResult]:
        return GoalFunctionResult

    def _outputs(self, contents: list[Content]) -> list[Any]:
        size, found = self.batch_size or 32, []
        for batch in (contents[start : start + size] for start in range(0, len(contents), size)):
            outputs = self.model(batch)
            outputs = torch.as_tensor(outputs) if isinstance(outputs, np.ndarray) else outputs
            outputs = outputs.detach().cpu() if torch.is_tensor(outputs) else outputs
            found += list(self._process_model_outputs([AttackedText(Text(content)) for content in batch], outputs))
        return found

    def get_output(self, attacked_text: AttackedText) -> Any:
        return self._get_displayed_output(self._outputs([attacked_text.tokenizer_input])[0])


def probabilities(scores: Any) -> torch.Tensor:
    """Rows of logits or of probabilities, as probabilities. A regressor's one number stays."""
    rows = torch.as_tensor(np.asarray(scores), dtype=torch.float32)
    as_they_are = (rows.shape[-1] == 1) | ((rows.amin(-1) >= 0) & ((rows.sum(-1) - 1).abs() < 1e-5))
    return torch.where(as_they_are[..., None], rows, rows.softmax(-1))


class ClassificationGoalFunction(GoalFunction):
    def _process_model_outputs(self, inputs: list[AttackedText], outputs: Any) -> Any:
        return probabilities(outputs)

    def _get_displayed_output(self, raw_output: Any) -> Any:
        return int(raw_output.argmax())

    def _goal_function_result_type(self) -> type[GoalFunctionResult]:
        return ClassificationGoalFunctionResult


class TextToTextGoalFunction(GoalFunction):
    def _goal_function_result_type(self) -> type[GoalFunctionResult]:
        return TextToTextGoalFunctionResult


class UntargetedClassification(ClassificationGoalFunction):
    def __init__(self, *args: Any, target_max_score: float | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.target_max_score = target_max_score

    @property
    def part(self) -> Goal:
        return goals.Untargeted(self.target_max_score)


class TargetedClassification(ClassificationGoalFunction):
    def __init__(self, *args: Any, target_class: int = 0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.target_class = target_class

    @property
    def part(self) -> Goal:
        return goals.Targeted(self.target_class)


class InputReduction(ClassificationGoalFunction):
    def __init__(self, *args: Any, target_num_words: int = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.target_num_words, self.maximizable = target_num_words, True

    @property
    def part(self) -> Goal:
        return goals.InputReduction(self.target_num_words)

    def _should_skip(self, model_output: Any, attacked_text: AttackedText) -> bool:
        return int(model_output.argmax()) != self.ground_truth_output


class MinimizeBleu(TextToTextGoalFunction):
    def __init__(self, *args: Any, target_bleu: float = 0.0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.target_bleu = target_bleu

    @property
    def part(self) -> Goal:
        return goals.MinimizeBleu(self.target_bleu)


class NonOverlappingOutput(TextToTextGoalFunction):
    part = goals.NonOverlappingOutput()


def goal_function_of(goal: Goal, model_wrapper: Any) -> GoalFunction:
    """A recipe's goal, in the form whose attributes scripts set."""
    if isinstance(goal, goals.Untargeted):
        return UntargetedClassification(model_wrapper, target_max_score=goal.max_probability)
    writes = isinstance(goal, goals.MinimizeBleu | goals.NonOverlappingOutput)
    function = (TextToTextGoalFunction if writes else ClassificationGoalFunction)(model_wrapper, goal.maximizable)
    function.part = goal
    return function


class _UserGoal(Adapter, Goal):
    @property
    def maximizable(self) -> bool:  # type: ignore[override]
        return self.wrapped.maximizable

    @cached_property
    def raw_runner(self) -> Runner | None:
        """Asks the wrapper itself. None where the goal only wants probabilities, which the victim gives faster."""
        usual = isinstance(self.wrapped, ClassificationGoalFunction) and not overrides(
            self.wrapped, "_process_model_outputs"
        )
        return None if usual else self.wrapped._outputs

    def describe(self) -> dict[str, Any]:
        per_example = ("ground_truth_output", "initial_attacked_text", "num_queries", "query_budget")
        return {key: value for key, value in super().describe().items() if key not in per_example}

    def request(self, victim: Victim, contents: list[Content], label: Any, exact: bool) -> Request:
        if self.raw_runner is None:
            return super().request(victim, contents, label, exact)
        return Request(self.raw_runner, contents)

    def _set_example(self, probe: Probe) -> None:
        self.wrapped.ground_truth_output, self.wrapped.num_queries = probe.label, probe.queries
        self.wrapped.initial_attacked_text = AttackedText(probe.original)

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        self._set_example(probe)
        pairs = list(zip(outputs if self.raw_runner else probabilities(outputs), map(AttackedText, texts)))
        flags = [not self.maximizable and bool(self.wrapped._is_goal_complete(*pair)) for pair in pairs]
        return [float(self.wrapped._get_score(*pair)) for pair in pairs], flags

    def skips(self, first: Scored, probe: Probe) -> bool:
        self._set_example(probe)
        return self.wrapped.allow_skip and bool(
            self.wrapped._should_skip(raw(self, first.output), AttackedText(first.text))
        )

    def report(self, output: Any) -> Any:
        shown = self.wrapped._get_displayed_output(raw(self, output))
        return shown.tolist() if hasattr(shown, "tolist") else shown


def raw(goal: Goal, output: Any) -> Any:
    """A victim's output as TextAttack's goals and results hold it."""
    is_logits = isinstance(output, np.ndarray) and not getattr(goal, "raw_runner", None)
    return probabilities(output) if is_logits else output


def goal_part(function: GoalFunction) -> Goal:
    if not isinstance(function, GoalFunction):
        raise UsageError(f"The first argument of Attack is a GoalFunction, not a {type(function).__name__}.")
    if hook := next((hook for hook in _ONE_AT_A_TIME if overrides(function, hook)), None):
        raise UsageError(
            f"{type(function).__name__}.{hook} would never be called, since many examples are attacked at once. "
            "Judge in _get_score and _is_goal_complete, which can read self.initial_attacked_text."
        )
    part = function.part
    is_ours = part is not None and function.allow_skip and function.maximizable == part.maximizable
    return part if is_ours and not overrides(function, *_JUDGING) else _UserGoal.around(function)


_SUBSTITUTE = "Subclass GoalFunction, or use TargetedClassification, MinimizeBleu or NonOverlappingOutput."
LogitSum, MaximizeLevenshtein = dropped("LogitSum", _SUBSTITUTE), dropped("MaximizeLevenshtein", _SUBSTITUTE)
TargetedBonus, TargetedStrict = dropped("TargetedBonus", _SUBSTITUTE), dropped("TargetedStrict", _SUBSTITUTE)
NamedEntityRecognition = dropped("NamedEntityRecognition", _SUBSTITUTE)
HardLabelClassification = dropped("HardLabelClassification", "Use the recipe `hard-label`.")
