"""`Attacker`: runs an attack over a data set."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from time import perf_counter
from typing import Any

import numpy as np

from attacktrain.attacks import Attack
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun, warn_of_other_language
from attacktrain.data import DataOptions
from attacktrain.evaluation.attack_args import AttackArgs
from attacktrain.evaluation.stored import stored_results
from attacktrain.evaluation.victims import examples_for, load_victim
from attacktrain.models.processes import Processes
from attacktrain.recipes import as_attack
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult, Totals

__all__ = ["Attacker"]

_SHOWN_SUCCESSES = 3


class Attacker:
    """`attack` is an `Attack` or a recipe's name. `model` and `model_options` are what `load_victim` takes."""

    def __init__(
        self,
        attack: Attack | str,
        dataset: Any,
        attack_args: AttackArgs | None = None,
        *,
        model: Any,
        tokenizer: Any = None,
        data_options: DataOptions | None = None,
        split: str | None = None,
        **model_options: Any,
    ) -> None:
        self.args = args = attack_args or AttackArgs()
        processes = Processes.join(args.device)
        device = processes.device_name(args.device)
        attack = as_attack(attack, device)
        model_options.setdefault("task", data_options and data_options.task)
        self.victim = load_victim(model, tokenizer, precision=args.precision, device=device, **model_options)
        examples = examples_for(self.victim, dataset, data_options, split).sample(args.num_examples, args.random_seed)
        if args.num_successful_examples:
            examples = examples.select(np.random.RandomState(args.random_seed % 2**32).permutation(len(examples)))
        self.examples = examples
        limits = Limits(args.query_budget, args.time_limit, args.successes_per_example)
        self._run = AttackRun(attack, self.victim, examples.text_columns, args.random_seed, limits, processes)
        if args.num_successful_examples:
            self._run.chunk_size = min(self._run.chunk_size, 2 * args.num_successful_examples)
        self.attack = self._run.attack
        self.results: list[AttackResult] = []
        """What `attack_dataset` has found so far. It is kept when the call is interrupted."""
        self._totals, self._seconds = Totals(), 0.0
        self._shown: list[AttackResult] = []
        self._speaks = processes.is_main and not args.silent
        if processes.is_main:
            warn_of_other_language(attack, examples)

    def attack_dataset(self) -> list[AttackResult]:
        """All the results, in order. For a data set too large to hold them, use `stream`."""
        self.results = []
        for result in self.stream():
            self.results.append(result)
        return self.results

    def stream(self) -> Iterator[AttackResult]:
        """Yields each result, and writes it to the output file, as soon as those before it are done."""
        self._totals, self._shown, self._seconds = Totals(), [], 0.0
        self._run.made_by()  # This readies the victim, which is loading and not attacking.
        with ExitStack() as stack:
            bar = stack.enter_context(terminal.progress(len(self.examples), self.attack.name, "row", self._speaks))
            start = perf_counter()
            for result in stored_results(self._run, self.examples, self.args.output, self.args.resume, stack):
                self._totals.add(result)
                if result.status == "succeeded" and len(self._shown) < _SHOWN_SUCCESSES:
                    self._shown.append(result)
                self._seconds = perf_counter() - start
                bar.update()
                yield result
                if self._totals.statuses["succeeded"] == self.args.num_successful_examples:
                    break
        if self._run.processes.is_main:
            for warning in self._totals.warnings():
                terminal.warn(warning)
        if self._speaks:
            print(self.report(), file=sys.stderr)

    def summary(self) -> dict[str, Any]:
        """The totals of the last run, what made them, and where the time went."""
        totals = self._totals.to_dict() | {"seconds": round(self._seconds, 3), "dropped": dict(self.examples.dropped)}
        return totals | {"made_by": self._run.made_by(), "profile": self._run.profile.to_dict()}

    def report(self) -> str:
        """The summary as text, with a few successes."""
        summary = self.summary()
        keys = [
            "rows",
            "succeeded",
            "failed",
            "skipped",
            "errored",
            "success_rate",
            "mean_words_changed",
            "mean_queries",
            "seconds",
        ]
        rows = [(key.replace("_", " "), summary[key]) for key in keys]
        rows += [(f"dropped: {reason}", count) for reason, count in summary["dropped"].items()]
        return "\n".join(
            [
                *(terminal.describe_result(result, self.victim.label_names) for result in self._shown),
                "",
                terminal.table(rows),
                "",
                f"Made by: {terminal.describe_provenance(summary['made_by'])}.",
                terminal.describe_profile(summary["profile"]),
            ]
        )
