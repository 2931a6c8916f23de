"""`textattack.Attacker` and `AttackArgs`."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import attacktrain
from attacktrain.compat import loggers, metrics
from attacktrain.compat.attack import Attack, as_theirs
from attacktrain.compat.attack_results import ResultList, style_of
from attacktrain.compat.support import no_effect
from attacktrain.errors import UsageError
from attacktrain.models.helpers.language_model import DEFAULT_LANGUAGE_MODEL
from attacktrain.reporting.terminal import warn
from attacktrain.training.randomness import seeded_rng

__all__ = ["AttackArgs", "Attacker"]

ONE_PROCESS_EACH = "One process fills a device's batches. For several GPUs, launch the script with torchrun."


@dataclass(kw_only=True)
class AttackArgs(attacktrain.AttackArgs):
    """Ours, with TextAttack's defaults and its further fields."""

    num_examples: int = 10
    num_examples_offset: int | None = 0
    keep_seen_rows: bool = True
    checkpoint_interval: int | None = None
    checkpoint_dir: str = "checkpoints"
    parallel: bool = False
    num_workers_per_device: int = 1
    log_to_txt: str | None = None
    log_to_csv: str | None = None
    log_summary_to_json: str | None = None
    csv_coloring_style: str = "file"
    log_to_visdom: Any = None
    log_to_wandb: dict[str, Any] | None = None
    disable_stdout: bool = False
    enable_advance_metrics: bool = False
    metrics: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.num_successful_examples:  # As in TextAttack, it overrides the two others.
            self.num_examples, self.attack_n = -1, False
        super().__post_init__()
        style_of(self.csv_coloring_style)
        if self.log_to_visdom is not None:
            loggers.VisdomLogger()  # Raises, and names its substitute.

    def with_checkpoint(self) -> AttackArgs:
        """A result file that can be resumed stands in for pickled checkpoints."""
        if not self.checkpoint_interval or self.output:
            return self
        output = str(Path(self.checkpoint_dir, f"{time.time_ns() // 10**6}.jsonl"))
        warn(f"No checkpoint is pickled. Each result is saved in {output}: to go on, give that as output, with resume.")
        return replace(self, output=output)


def _log_file(given: Any, suffix: str, name: str = "log") -> str:
    """A name without the suffix is a folder."""
    if str(given).lower().endswith(suffix):
        return str(given)
    return str(Path(given or "outputs/attacks", f"{time.strftime('%Y-%m-%d-%H-%M-%S')}-{name}{suffix}"))


def _log_manager(args: AttackArgs, writes: bool) -> loggers.AttackLogManager:
    quality: list[metrics.Metric] = []
    if args.enable_advance_metrics and writes:
        warn(f"Perplexity is that of {DEFAULT_LANGUAGE_MODEL} here.")
        quality = [metrics.Perplexity(DEFAULT_LANGUAGE_MODEL), metrics.USEMetric()]
    manager = loggers.AttackLogManager(args.metrics, quality)
    if not writes:
        return manager
    if args.log_to_txt is not None:
        manager.add(loggers.FileLogger(_log_file(args.log_to_txt, ".txt"), color_method="file"))
    if args.log_to_csv is not None:
        manager.add(loggers.CSVLogger(_log_file(args.log_to_csv, ".csv"), args.csv_coloring_style))
    if args.log_summary_to_json is not None:
        manager.add(loggers.JsonSummaryLogger(_log_file(args.log_summary_to_json, ".json", "attack_summary_log")))
    if args.log_to_wandb is not None:
        manager.add(loggers.WeightsAndBiasesLogger(**args.log_to_wandb))
    return manager


@contextmanager
def logged(
    attacker: attacktrain.Attacker, args: AttackArgs, label_names: Sequence[str] | None = None
) -> Iterator[loggers.AttackLogManager]:
    """Sends each result that `attacker` finds to the logs that `args` ask for."""
    logs = (args.log_to_txt, args.log_to_csv, args.log_summary_to_json)
    if args.output and Path(args.output).resolve() in [Path(log).resolve() for log in logs if log]:
        raise UsageError(f"{args.output} is both the output and a log. Give each a file of its own.")
    is_main, victim = attacker._run.processes.is_main, attacker.victim
    about = (attacker.attack, victim, attacker.examples.text_columns, label_names or victim.label_names)
    screen = [loggers.FileLogger(stdout=True)] if is_main and not args.silent else []
    # A user's own parts draw from the global random streams.
    with closing(_log_manager(args, is_main)) as manager, seeded_rng(args.random_seed):
        if not args.disable_stdout:
            manager.loggers += screen
        attacker._observe = lambda record: manager.log_result(as_theirs(record, *about))
        yield manager
        if args.disable_stdout:  # The summary is shown all the same.
            manager.loggers += screen
        if not attacker.results.interrupted:
            manager.log_summary()


class Attacker:
    def __init__(self, attack: Attack, dataset: Any, attack_args: AttackArgs | None = None) -> None:
        if not isinstance(attack, Attack):
            raise UsageError("This Attacker takes what `Recipe.build(wrapper)` gives. For a name, use attacktrain's.")
        self.attack, self.dataset, self.attack_args = attack, dataset, attack_args or AttackArgs()
        self.attack_log_manager: loggers.AttackLogManager | None = None
        """Its `results` are those found so far, also when the call is interrupted."""

    def update_attack_args(self, **changes: Any) -> None:
        self.attack_args = replace(self.attack_args, **changes)

    def attack_dataset(self) -> ResultList:
        args, attack, dataset = self.attack_args.with_checkpoint(), self.attack, self.dataset
        workers = None if args.num_workers_per_device == 1 else args.num_workers_per_device
        no_effect("AttackArgs", ONE_PROCESS_EACH, parallel=args.parallel or None, num_workers_per_device=workers)
        if args.device:
            raise UsageError("The model stays on the wrapper's device. Move it there, and leave out device=.")
        args = replace(args, query_budget=args.query_budget or attack.query_budget)
        rows = [dataset[position] for position in range(len(dataset))]
        victim = attack.victim([label for _, label in rows], args.precision)
        attacker = attacktrain.Attacker(attack.native(victim.task), rows, args, model=victim)
        with logged(attacker, args, getattr(dataset, "label_names", None)) as self.attack_log_manager:
            records = attacker.attack_dataset()
            return ResultList(self.attack_log_manager.results, records)

    @classmethod
    def from_checkpoint(cls, *_: Any) -> None:
        raise UsageError(
            "A pickled checkpoint can run code, so it is never loaded. Use AttackArgs(output='results.jsonl'), and add "
            "resume=True to go on."
        )
