"""What training does for a filter: folding in its tokenizer, harmless rows to pad with, and its threshold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from attacktrain.attacks import Attack
from attacktrain.attacks.transformations.disguises import Disguise
from attacktrain.decisions import OperatingPoint
from attacktrain.errors import UsageError
from attacktrain.evaluation.filter_options import DEFAULT_RATE
from attacktrain.evaluation.operating_point import (
    about_calibration,
    calibrated_point,
    padding_with_rows,
    positive_number,
    refuse_other_goals,
    sides,
)
from attacktrain.models.folding import can_fold
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.networks.network import Network
from attacktrain.reporting.terminal import warn
from attacktrain.training.args import TrainingArgs
from attacktrain.training.job import Job


def fold_if_asked(network: Network, args: TrainingArgs, attacks: Sequence[Attack], callers_tokenizer: object) -> None:
    """Gives the network a tokenizer that folds characters. That is the default where an attack disguises them."""
    disguises = any(isinstance(attack.transformation, Disguise) for attack in attacks)
    if not (disguises if args.fold_characters is None else args.fold_characters):
        return
    if not isinstance(network, HuggingFaceNetwork) or network.base.can_generate() or not can_fold(network.tokenizer):
        cause = f"Folding takes a Hugging Face model with a fast tokenizer that writes no text, unlike {network.name}."
        if args.fold_characters:
            raise UsageError(f"{cause} Leave out --fold-characters.")
        network.notes.append(f"{cause} It is trained on disguises without folding.")
        return
    network.read_as(replace(network.record, folds=True))
    if callers_tokenizer not in (None, network.tokenizer):
        warn("The model is trained with folding, which your tokenizer object lacks. Go on with `trainer.tokenizer`.")


def positive_of(job: Job) -> int:
    assert job.args.positive_class is not None
    return positive_number(job.network, job.task.spec.name, job.args.positive_class)


def checked(job: Job) -> Job:
    """Refuses rows that cannot train or test a filter, and lets the attacks pad with its harmless training rows."""
    if job.args.positive_class is None:
        return job
    positive = positive_of(job)
    refuse_other_goals([*filter(None, [job.eval_attack])])
    for role, rows in (("training", job.train), ("validation", job.validation), ("test", job.test)):
        for side, own in zip(("harmful", "harmless"), sides(rows, positive)) if rows else ():
            if not own and (role, side) != ("test", "harmless"):
                raise UsageError(f"None of the {role} rows is {side}. Add some, or check --positive-class.")
    harmless = sides(job.train, positive)[1]
    return replace(job, attacks=[padding_with_rows(attack, harmless) for attack in job.attacks])


def warnings(job: Job) -> Iterator[str]:
    if job.args.positive_class is not None:
        rows = len(sides(job.validation, positive_of(job))[1])
        for warning in about_calibration(job.args.false_positive_rate or DEFAULT_RATE, rows):
            yield f"{warning} Training sets it on the validation rows: see --eval-dataset."


def operating_point(job: Job) -> OperatingPoint:
    """For the present weights."""
    positive, rate = positive_of(job), job.args.false_positive_rate or DEFAULT_RATE
    harmless, victim = sides(job.validation, positive)[1], job.task.victim(job.network, "fp32")
    source = f"set on {len(harmless)} harmless validation rows"
    return calibrated_point(victim, positive, rate, harmless, source)


def calibrate(job: Job) -> None:
    """Sets the thresholds in the model's record, for its present weights."""
    job.task.calibrate(job.network, job.validation)
    job.network.record.operating_point = None if job.args.positive_class is None else operating_point(job)
