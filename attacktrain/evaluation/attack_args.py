"""The settings of an `Attacker`. This file imports nothing heavy, so that `--help` is instant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from attacktrain.errors import UsageError
from attacktrain.filters import options as filter_options
from attacktrain.options import documented, option

__all__ = ["AttackArgs"]


@documented
@dataclass(kw_only=True)
class AttackArgs:
    """The settings of an `Attacker`, and the flags of `attack`."""

    num_examples: int = option(-1, "attack a seeded sample of this many rows; -1 for every row", aliases=("-n",))
    num_successful_examples: int | None = option(None, "stop after this many successes, taking rows in a seeded order")
    num_examples_offset: int | None = option(
        None, "take rows in their own order from this one, in place of a sample", aliases=("-o",)
    )
    shuffle: bool = option(False, "take a seeded sample even when an offset is given")
    attack_n: bool = option(False, "do not count rows that are wrong from the start towards --num-examples")
    keep_seen_rows: bool = option(False, "also attack the rows that the model was trained or chosen on")
    query_budget: int | None = option(None, "the most texts that one example may ask about", aliases=("-q",))
    time_limit: float | None = option(None, "the most seconds for one example; results then depend on the machine")
    successes_per_example: int = option(1, "look for this many different successes for each example")
    precision: str = option(
        "auto", "of the search: auto, fp32 (exact), bf16, fp16 or int8; successes are always confirmed"
    )
    random_seed: int = option(765, "seeds the sample and each example's search")
    device: str | None = option(None, "cpu, cuda, cuda:N or mps, for models given by name (default: the fastest)")
    output: str | None = option(None, "stream the results to this .jsonl, .csv or .tsv file", metavar="FILE")
    resume: bool = option(False, "continue the output file")
    silent: bool = option(False, "show no progress bar and no summary")
    positive_class: int | str | None = filter_options.positive_class()
    false_positive_rate: float | None = filter_options.false_positive_rate()
    threshold: float | None = filter_options.threshold()
    calibration_dataset: Any = option(None, filter_options.CALIBRATION_HELP, str, "DATA")

    def __post_init__(self) -> None:
        filter_options.check(self)
        if self.num_examples < -1 or self.num_examples == 0:
            raise UsageError(f"--num-examples takes a count from 1, or -1 for every row, not {self.num_examples}.")
        for name in ("num_successful_examples", "query_budget", "time_limit", "successes_per_example"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise UsageError(f"--{name.replace('_', '-')} must be above 0, not {value}.")
        if self.attack_n and self.num_successful_examples:
            raise UsageError("--attack-n and --num-successful-examples each say when to stop. Give one.")
        if self.resume and not self.output:
            raise UsageError("--resume continues an output file. Name it with --output.")
