"""`Attacker`: runs an attack over a data set."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from attacktrain.attacks import Attack
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.data import DataOptions, Examples
from attacktrain.data.unlabelled import joined
from attacktrain.errors import UsageError, explaining_memory
from attacktrain.evaluation import diagnostics
from attacktrain.evaluation.attack_args import AttackArgs
from attacktrain.evaluation.lineage import Lineage, all_seen, unseen_parts
from attacktrain.evaluation.stored import stored_results
from attacktrain.evaluation.victims import about_answers, network_of, reader, victim_and_rows
from attacktrain.filters.choosing import choose_measure
from attacktrain.measures.agreement import Agreement
from attacktrain.measures.answers import Answerer
from attacktrain.models.processes import Processes
from attacktrain.recipes import as_attack
from attacktrain.reporting import notebook, terminal
from attacktrain.reporting.collected import INTERRUPTED, TOTALS, AttackSummary, Results
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.tasks import get_task

__all__ = ["Attacker"]

_SHOWN_SUCCESSES = 3


class Attacker:
    """Runs an attack on a data set, many examples side by side. Of a filter, it attacks only the harmful rows.

    Args:
        attack: An `Attack`, or a recipe's name.
        dataset: A list of (text, label), a `datasets.Dataset`, a DataFrame, a file, a folder of splits or a hub name.
        attack_args: The run's settings.
        model: What `load_victim` takes.
        tokenizer: For a model object.
        data_options: Columns, separator and the like, where a file cannot say.
        split: Of a data set that has several. By default test, else validation, else train.
        **model_options: Further keywords of `load_victim`.

    Example:
        >>> from attacktrain import AttackArgs, Attacker
        >>> def model(texts):
        ...     return [[0.5, float("good" in text)] for text in texts]
        >>> attacker = Attacker("synonyms", [("A good film", 1)], AttackArgs(silent=True), model=model)
        >>> attacker.attack_dataset()[0].status
        'succeeded'
    """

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
        **model_options: object,
    ) -> None:
        self.args = args = attack_args or AttackArgs()
        processes = Processes.join(args.device)
        device = processes.device_name(args.device)
        attack = as_attack(attack, device)
        model_options |= {"tokenizer": tokenizer, "precision": args.precision, "device": device}
        self.victim, given = victim_and_rows(model, dataset, data_options, split, **model_options)
        output = Path(args.output).expanduser() if args.output else None
        seen, (examples, unlabelled) = Lineage.of(self.victim.record).rows, given
        if seen and not args.keep_seen_rows:
            resumed = [output] if output and args.resume else []
            examples, unlabelled = processes.on_main(lambda: unseen_parts(given, seen, resumed))
            if not (examples or unlabelled):
                raise all_seen(given)
        if output:
            self.victim.keep_answers(output.with_name(f"{output.name}.answers"), not (args.resume or output.exists()))
        measure = choose_measure(args, [self.victim], [attack], read_rows=reader(data_options))
        measure = measure.bind(get_task(self.victim.task), self.victim)
        self._measure = measure = measure if examples else Agreement(measure)
        known: Any = examples or unlabelled
        self._record = processes.on_main(lambda: measure.settle(self.victim, known, args.random_seed))
        if unlabelled:
            if not examples and measure.rare_class is None:  # Only the rows that may be attacked need an answer.
                unlabelled = _chosen(unlabelled, args)
            asked = unlabelled
            answered = processes.on_main(lambda: Answerer(self.victim, self._record).label(asked))
            both = joined(examples, answered, same_source=True) if examples else answered
            known = both.noting(about_answers(asked, self.victim.name))
            known = known.select(np.argsort(known.row_ids)) if examples else known
        is_chosen = not examples and measure.rare_class is None
        if examples and unlabelled and measure.rare_class is not None:  # A recall would rest on its own answers.
            self._measure = Agreement(measure)
        examples, attackable = known, measure.rows_to_attack(known)
        attack = measure.aim(attack, self._record, examples)
        self.examples = examples = attackable if is_chosen else _chosen(attackable, args)
        limits = Limits(args.query_budget, args.time_limit, args.successes_per_example)
        self._run = AttackRun(attack, self.victim, examples.text_columns, args.random_seed, limits, processes)
        # A run that stops at a count wastes the rest of its last chunk.
        if args.num_successful_examples:
            self._run.chunk_size = min(self._run.chunk_size, 2 * args.num_successful_examples)
        elif args.attack_n and args.num_examples > 0:
            self._run.chunk_size = min(self._run.chunk_size, max(8, args.num_examples // 4))
        self.attack = self._run.attack
        self.results = Results()
        """What `attack_dataset` has found so far. It is kept when the call is interrupted."""
        self._observe: Callable[[AttackResult], None] = lambda result: None
        self._totals, self._seconds = Totals(), 0.0
        self._shown: list[AttackResult] = []
        self._verbose = processes.is_main and not args.silent
        self._input_warnings = diagnostics.about_inputs(network_of(self.victim), examples, [attack], seen)
        self._input_warnings += measure.about_record(self._record)
        if processes.is_main:
            for warning in self._input_warnings:
                terminal.warn(warning)

    @explaining_memory()
    def attack_dataset(self) -> Results:
        """All the results, in order. In a notebook, an interrupted call returns those that it has.

        For a data set too large to hold them, use `stream`.
        """
        self.results = Results((), self.examples.text_columns, self.victim.label_names, self._run.made_by())
        self.results.input_warnings = self._input_warnings
        self._run.ahead.clear()
        stream = self.stream()
        try:
            for result in stream:
                self.results.append(result)
        except KeyboardInterrupt:
            stream.close()  # type: ignore[attr-defined]
            for _, result in sorted(self._run.ahead.items()):
                self._count(result)
                self.results.append(result)
            self.results.interrupted = True
            if not notebook.in_notebook():
                raise
            terminal.warn(INTERRUPTED)
        return self.results

    def stream(self) -> Iterator[AttackResult]:
        """Yields each result, and writes it to the output file, as soon as those before it are done."""
        self._totals, self._shown, self._seconds = Totals(), [], 0.0
        self._run.made_by()  # This readies the victim, which is loading and not attacking.
        with ExitStack() as stack:
            done, wanted = self._progress()
            bar = stack.enter_context(terminal.progress(wanted, self.attack.name, "row", self._verbose))
            start = perf_counter()
            for result in stored_results(self._run, self.examples, self.args.output, self.args.resume, stack):
                self._count(result)
                self._seconds = perf_counter() - start
                before, (done, _) = done, self._progress()
                bar.update(done - before)
                yield result
                if done == wanted:
                    break
        if self._run.processes.is_main:
            for warning in self._totals.warnings():
                terminal.warn(warning)
            if done < wanted:
                terminal.warn(f"The rows ran out at {done} of the {wanted} asked for.")
        if self._verbose:
            print(self.report(), file=sys.stderr)

    def _progress(self) -> tuple[int, int]:
        """The rows that count so far, and how many end the run."""
        totals, args = self._totals, self.args
        if args.num_successful_examples:
            return totals.statuses["succeeded"], args.num_successful_examples
        if args.attack_n and args.num_examples > 0:
            return totals.rows - totals.statuses["skipped"], args.num_examples
        return totals.rows, len(self.examples)

    def _count(self, result: AttackResult) -> None:
        self._totals.add(result)
        if result.status == "succeeded" and len(self._shown) < _SHOWN_SUCCESSES:
            self._shown.append(result)
        self._observe(result)

    def summary(self) -> AttackSummary:
        """The totals of the last run, what made them, and where the time went."""
        totals = self._totals.to_dict() | {"seconds": round(self._seconds, 3), "dropped": dict(self.examples.dropped)}
        totals["warnings"] = diagnostics.listed(self._input_warnings, self._totals.warnings())
        if usage := self.victim.usage():
            totals["usage"] = usage
        if figures := self._measure.of_totals(self._record, self._totals):
            totals |= figures.to_dict()
        return AttackSummary(totals, made_by=self._run.made_by(), profile=self._run.profile.to_dict())

    def report(self) -> str:
        """The summary as text, with a few successes."""
        summary = self.summary()
        rows = [(key.replace("_", " "), summary[key]) for key in (*TOTALS, "seconds")]
        rows += [(f"answers: {reason.replace('_', ' ')}", count) for reason, count in summary["unanswered"].items()]
        rows += [(name.replace("_", " "), count) for name, count in summary.get("usage", {}).items()]
        if figures := self._measure.of_totals(self._record, self._totals):
            rows += figures.headline().items()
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


def _chosen(examples: Examples, args: AttackArgs) -> Examples:
    """The rows that may be attacked, in the order to take them."""
    examples = from_offset(examples, args.num_examples_offset or 0)
    count = -1 if args.attack_n else args.num_examples
    if args.num_examples_offset is not None and not args.shuffle:
        return examples if count == -1 else examples[:count]
    examples = examples.sample(count, args.random_seed)
    if args.num_successful_examples or args.attack_n:
        return examples.select(np.random.RandomState(args.random_seed % 2**32).permutation(len(examples)))
    return examples


def from_offset(examples: Examples, offset: int) -> Examples:
    if not 0 <= offset < len(examples):
        raise UsageError(f"--num-examples-offset must be from 0 to {len(examples) - 1} for {examples.name}.")
    return examples[offset:]
