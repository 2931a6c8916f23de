"""What `attack` and `eval` make of a filter's options: its class, its threshold, and the rows that may be scored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from attacktrain.attacks import Attack
from attacktrain.attacks.goals import Untargeted
from attacktrain.data import DataOptions, Examples
from attacktrain.errors import UsageError
from attacktrain.evaluation.attack_args import AttackArgs
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.evaluation.filter_options import DEFAULT_RATE
from attacktrain.evaluation.operating_point import OperatingPoint, calibrated_point, given_point, positive_number, sides
from attacktrain.evaluation.victims import examples_for
from attacktrain.models.victims.victims import Victim

_ENOUGH_FALSE_POSITIVES = 100
"""More rows than give this many would only cost time."""


def chosen_class(args: AttackArgs | EvalArgs, victims: Sequence[Victim], attacks: Sequence[Attack]) -> Any:
    """The positive class: as given, or else as saved with one of the models. None if they are no filters."""
    given, victim = args.positive_class, victims[0]
    if given is None and all(isinstance(attack.goal, Untargeted) for attack in attacks):
        given = next((point.positive_class for point in (v.record.operating_point for v in victims) if point), None)
    elif str(given).casefold() == "none" and "none" not in map(str.casefold, victim.label_names or ()):
        given = None
    for name in ("false_positive_rate", "threshold", "calibration_dataset") if given is None else ():
        if getattr(args, name) is not None:
            raise UsageError(f"--{name.replace('_', '-')} is for a filter. Name what it catches with --positive-class.")
    return given


class Filter(NamedTuple):
    """A model as a filter, and a data set's rows as it sees them."""

    victim: Victim
    positive: int
    harmful: Examples
    harmless: Examples
    rate: float
    known: OperatingPoint | None
    """One that was given, or saved with the model."""
    calibration: Examples | None
    """The harmless rows of `calibration_dataset`."""

    @classmethod
    def of(
        cls,
        name: int | str,
        victim: Victim,
        examples: Examples,
        args: AttackArgs | EvalArgs,
        options: DataOptions | None,
    ) -> Filter:
        positive, saved = positive_number(victim, victim.task, name), victim.record.operating_point
        saved = saved if saved and saved.positive == positive else None
        rate = args.false_positive_rate or (saved and saved.target_false_positive_rate) or DEFAULT_RATE
        known, calibration = None, None
        if args.threshold is not None:
            known = given_point(victim, positive, args.threshold)
        elif not victim.gives_scores:
            known = given_point(victim, positive, 0.5, "the model gives only labels")
        elif args.calibration_dataset is not None:
            calibration = sides(examples_for(victim, args.calibration_dataset, options), positive)[1]
        elif saved and args.false_positive_rate in (None, saved.target_false_positive_rate):
            known = replace(saved, source=f"saved with the model: {saved.source}")
        harmful, harmless = sides(examples, positive)
        if not harmful:
            raise UsageError(f"No row of {examples.name} has the class {name!r}. Check --positive-class.")
        return cls(victim, positive, harmful, harmless, rate, known, calibration)

    @property
    def takes_rows(self) -> bool:
        """Whether its threshold has to be set on the data set's own harmless rows."""
        return self.known is None and self.calibration is None

    def point(self, spare: Examples, seed: int) -> OperatingPoint:
        """`spare` are harmless rows that will not be scored."""
        if self.known:
            return self.known
        rows = spare if self.calibration is None else self.calibration
        if not rows:
            raise UsageError(
                f"A threshold is set on harmless rows, and {rows.name} has none to spare. Add some, or give "
                "--calibration-dataset or --threshold."
            )
        rows = rows.sample(math.ceil(_ENOUGH_FALSE_POSITIVES / self.rate), seed)
        source = f"set on {len(rows)} harmless rows of {rows.name}" + " that are not scored" * self.takes_rows
        return calibrated_point(self.victim, self.positive, self.rate, rows, source)
