"""`attacktrain predict`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from attacktrain.cli import inputs
from attacktrain.errors import UsageError
from attacktrain.messages import terminal_safe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model_options(parser)
    inputs.add_data_options(parser)
    add = parser.add_argument
    add("--output", required=True, metavar="FILE", help="a new .csv, .tsv or .jsonl file: each row, and its prediction")
    add("--device", help="cpu, cuda, cuda:N or mps, for a model given by name (default: the fastest)")
    add("--silent", action="store_true", help="show no progress bar and no summary")


def run(args: argparse.Namespace) -> dict[str, Any]:
    if args.parallel:
        raise UsageError("predict runs in one process. Leave out --parallel.")
    model = inputs.model_arguments(args)

    from attacktrain.prediction import check_output, predict_file
    from attacktrain.serving import pipeline

    check_output(path := Path(args.output).expanduser())
    answer = pipeline(**model, task=args.task, device=args.device)
    options = replace(inputs.data_options(args, labelled=False), task=answer.victim.task)
    outcome = predict_file(answer, args.dataset, path, options, args.dataset_split, args.silent)
    if not args.silent:
        added = " and ".join(outcome["columns"])
        print(terminal_safe(f"Wrote {outcome['rows']:,} rows to {path}, with {added}."), file=sys.stderr)
    return outcome
