"""`attacktrain peek-dataset`."""

from __future__ import annotations

import argparse
from typing import Any

from attacktrain.cli import inputs

_SHOWN_LABELS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_data_options(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    from attacktrain.data import describe, load_examples
    from attacktrain.reporting.terminal import name_of, table, warn

    examples = load_examples(args.dataset, inputs.data_options(args), args.dataset_split)
    found = describe(examples)
    for note in examples.notes:
        warn(note)
    if not args.json:
        rows = [("source", examples.name), ("rows", found["rows"]), ("text", ", ".join(found["text_columns"]))]
        rows += [("label", found["label_column"])]
        rows += [(f"dropped: {reason}", count) for reason, count in examples.dropped.items()]
        if len(found["label_counts"]) <= _SHOWN_LABELS:
            rows += [(f"label {label}", count) for label, count in found["label_counts"].items()]
        first = [
            (
                (name_of(label) if isinstance(label, list) else str(label))[:40],
                (text if isinstance(text, str) else " | ".join(text))[:160],
            )
            for text, label in examples[:5]
        ]
        print(table(rows), table(first), sep="\n\n")
    return found
