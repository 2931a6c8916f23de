"""The options of a filter, which `train`, `attack` and `eval` share. This file imports nothing heavy."""

from __future__ import annotations

from typing import Any

from attacktrain.errors import UsageError
from attacktrain.options import option

NAMES = ("positive_class", "false_positive_rate", "threshold", "calibration_dataset")
DEFAULT_RATE = 0.01
CALIBRATION_HELP = "set the threshold on the harmless rows of this data set (default: on some that are not scored)"


def positive_class() -> Any:
    default = "the one saved with the model; none to ignore that"
    help = f"measure the model as a filter that is to catch these classes (default: {default})"
    return option(None, help, str, "A[,B]", joins=True)


def false_positive_rate() -> Any:
    return option(None, f"set the filter's threshold to flag this fraction of harmless texts (default: {DEFAULT_RATE})")


def threshold() -> Any:
    return option(None, "the probability from which the filter flags a text, in place of a rate", metavar="P")


def check(args: Any) -> None:
    rate, given = args.false_positive_rate, getattr(args, "threshold", None)
    if rate is not None and not 0 < rate < 1:
        raise UsageError(f"--false-positive-rate is a fraction between 0 and 1, such as 0.01 for 1%, not {rate}.")
    if given is not None and not 0 < given < 1:
        raise UsageError(f"--threshold is a probability between 0 and 1, not {given}.")
    if given is not None and (rate is not None or args.calibration_dataset is not None):
        raise UsageError("--false-positive-rate and --calibration-dataset set a threshold. Leave out --threshold.")
