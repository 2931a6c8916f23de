"""The files that an evaluation writes: checked before the long work, and never in place of somebody else's."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from attacktrain.errors import UsageError
from attacktrain.evaluation import changes, gates, paper, report
from attacktrain.evaluation.eval_args import EvalArgs
from attacktrain.evaluation.findings import Evaluation
from attacktrain.reporting.files import check_ours, check_writable


def _paths(args: EvalArgs) -> Iterator[tuple[str, Path, str | None]]:
    """Each with its flag, and how it begins if it may be replaced. People edit their cases, so those never are."""
    named = [("--report", args.report, report.MARK), ("--junit", args.junit, gates.MARK)]
    named += [("--save-changes", args.save_changes, changes.MARK), *(("--table", f, paper.MARK) for f in args.tables)]
    for flag, name, mark in (*named, ("--save-cases", args.save_cases, None)):
        if name:
            yield flag, Path(name).expanduser(), mark


def check_outputs(args: EvalArgs) -> None:
    flags: dict[Path, str] = {}
    for flag, path, mark in _paths(args):
        if flags.setdefault(path.resolve(), flag) != flag:
            raise UsageError(f"{flags[path.resolve()]} and {flag} both name {path}. Give each its own file.")
        check_writable(path, flag)
        check_ours(path, flag, mark)


def write_outputs(evaluation: Evaluation, args: EvalArgs, in_percent: bool) -> None:
    metric = evaluation.models[0].measured.metric.replace("_", " ") + (" in percent" if in_percent else "")
    caption = f"{metric} on {evaluation.settings['rows']} rows; the mean and standard deviation over seeds"
    for flag, path, _ in _paths(args):
        if flag == "--report":
            evaluation.write_report(path)
        elif flag == "--junit":
            gates.write_junit(evaluation.gates, path)
        elif flag == "--table":
            paper.write_table(paper.by_seed(evaluation.models), path, caption, in_percent)
        elif flag == "--save-changes" and evaluation.changes:
            evaluation.changes.write(path)
