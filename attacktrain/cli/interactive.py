"""`--interactive`: attacks each line that is typed."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any

from attacktrain.cli import inputs
from attacktrain.errors import UsageError
from attacktrain.evaluation.attack_args import AttackArgs
from attacktrain.task_specs import spec_of

if TYPE_CHECKING:
    from attacktrain.attacks import Attack, Goal
    from attacktrain.models.victims.victims import Victim

_FOR_FILES = (
    "dataset dataset_from_file dataset_by_model dataset_split subset label_column no_header separator quote_char "
    "encoding filter_by_labels num_examples num_successful_examples num_examples_offset shuffle attack_n output resume "
    "overwrite exclude_original parallel"
)


def refuse_file_options(args: argparse.Namespace, *more: str) -> None:
    if unused := sorted(args.typed & {*_FOR_FILES.split(), *more}):
        flags = ", ".join(map(inputs.flag, unused))
        raise UsageError(f"--interactive reads typed lines and shows results. Leave out {flags}.")


def typed_lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line or line.strip() == "q":
            return
        if line.strip():
            yield line.rstrip("\r\n")


def _example(line: str, victim: Victim, goal: Goal) -> tuple[list[str], Any]:
    """A line's fields and its label: the model's own answer or, for a generative model, the last field."""
    from attacktrain.attacks.goals import Evade

    spec = spec_of(victim.task)
    fields = [" ".join(line.split())] if spec.has_tags else line.split("\t")
    if isinstance(goal, Evade):
        return fields, goal.positive if isinstance(goal.positive, int) else goal.positive[0]
    if spec.generative:
        return fields[:-1], fields[-1]
    (output,) = victim.exact_scores([fields[0] if len(fields) == 1 else tuple(fields)])
    if spec.has_lists:
        return fields, goal.report(output)
    return fields, float(output[0]) if spec.has_scores else int(output.argmax())


def run(args: argparse.Namespace, attack: Attack, settings: AttackArgs, model: dict[str, Any]) -> dict[str, Any]:
    from attacktrain.attacks.probe import Limits
    from attacktrain.attacks.runs import AttackRun
    from attacktrain.filters.choosing import choose_measure
    from attacktrain.models.victims.loading import load_victim
    from attacktrain.reporting import terminal
    from attacktrain.reporting.results import Totals
    from attacktrain.tasks import get_task

    victim = load_victim(**model, task=args.task, precision=settings.precision, device=settings.device)
    measure = choose_measure(settings, [victim], [attack]).bind(get_task(victim.task), victim)
    attack = measure.aim(attack, victim.record, None)
    limits = Limits(settings.query_budget, settings.time_limit, settings.successes_per_example)
    named = [name.strip() for name in args.text_column.split(",")] if args.text_column else None
    ready = AttackRun(attack, victim, named or ("text",), settings.random_seed, limits)
    made_by = ready.made_by()
    shape = "a text, a tab and its right output" if spec_of(victim.task).generative else "a text (a tab parts a pair)"
    print(f"Type {shape}, or q to stop. Made by: {terminal.describe_provenance(made_by)}.", file=sys.stderr)
    totals, seconds = Totals(), 0.0
    for index, line in enumerate(typed_lines()):
        start = perf_counter()
        try:
            fields, label = _example(line, victim, ready.attack.goal)
        except UsageError as error:  # One bad line does not end the loop.
            terminal.warn(str(error))
            continue
        names = named or (["text"] if len(fields) == 1 else [str(i) for i in range(len(fields))])
        if not fields or len(fields) != len(names):
            terminal.warn(f"That line has the wrong number of tabs. Type {shape}.")
            continue
        content = fields[0] if len(fields) == 1 else tuple(fields)
        (result,) = AttackRun(attack, victim, names, settings.random_seed, limits).chunk([(index, content, label)])
        totals.add(result)
        seconds += perf_counter() - start
        print(f"{terminal.describe_result(result, victim.label_names)}  ({result.queries} queries)", flush=True)
        for other in result.other_successes:
            print("  also:", terminal.cell(other if isinstance(other, str) else " | ".join(other)), flush=True)
        if result.error:
            terminal.warn(result.error)
    return totals.to_dict() | {"seconds": round(seconds, 3), "made_by": made_by}
