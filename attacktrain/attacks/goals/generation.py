"""Goals against generative models. An example's label is the text that should be written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from attacktrain.attacks.parts import Goal
from attacktrain.engine import Request
from attacktrain.errors import UsageError
from attacktrain.task_specs import spec_of
from attacktrain.text import Content, Text, split_all_words

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.victims.victims import Victim


class GenerationGoal(Goal):
    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        if not spec_of(victim.task).generative:
            raise UsageError(
                f"The goal {type(self).__name__} is for generative models, and this is a {victim.task} model."
            )


@dataclass(frozen=True)
class RaiseLoss(GenerationGoal):
    """The target's mean loss rises by more than `margin` nats a token; by default, its perplexity doubles.

    A query is one teacher-forced pass, with no generation.

    Args:
        margin: In nats a token.
    """

    margin: float = math.log(2)

    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        super().check(victim, field_names)
        if not hasattr(victim, "scores"):
            raise UsageError(f"This attack needs a loss, and {victim.name} gives only texts. Use morpheus or seq2sick.")

    def request(self, victim: Victim, contents: list[Content], label: Any, exact: bool) -> Request:
        return Request(victim.exact_scores if exact else victim.scores, [(content, label) for content in contents])

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        losses = np.asarray(outputs, dtype=np.float64)
        return losses, losses > (math.inf if probe.first is None else probe.first.score + self.margin)

    def report(self, output: Any) -> float:
        return float(output)

    def fitness(self, scores: np.ndarray) -> np.ndarray:
        return -np.expm1(-np.maximum(scores, 0))


class OutputTextGoal(GenerationGoal):
    """Judges what the model writes."""

    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        super().check(victim, field_names)
        if getattr(getattr(victim, "network", None), "plain_text", False):
            raise UsageError(
                f"The goal {type(self).__name__} compares what is written with a completion, and these rows have none. "
                "Name one with --label-column, or use --recipe textfooler."
            )

    def request(self, victim: Any, contents: list[Content], label: Any, exact: bool) -> Request:
        return Request(victim.exact_generations if exact else victim.generations, contents)


@cache
def _sentence_bleu() -> Any:
    from sacrebleu.metrics import BLEU

    return BLEU(smooth_method="none", effective_order=True)


@dataclass(frozen=True)
class MinimizeBleu(OutputTextGoal):
    """The output's unsmoothed sentence BLEU, from 0 to 1, falls to `max_bleu`. At 0 it shares no 4-gram.

    Args:
        max_bleu: The BLEU that counts as a success.
    """

    max_bleu: float = 0.0

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        known = {text: _sentence_bleu().sentence_score(text, [probe.label]).score / 100 for text in set(outputs)}
        bleu = np.array([known[text] for text in outputs])
        return 1 - bleu, bleu <= self.max_bleu + 1e-10


@dataclass(frozen=True)
class NonOverlappingOutput(OutputTextGoal):
    """At each position of the target, the output has another word. An output that stops short has not got there."""

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        target = _words(probe.label)
        differing = np.array([sum(one != other for one, other in zip(_words(text), target)) for text in outputs])
        return differing / max(1, len(target)), differing == len(target)


def _words(text: str) -> list[str]:
    return [text[start:end] for start, end in split_all_words(text)]
