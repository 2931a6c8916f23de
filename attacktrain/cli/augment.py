"""`attacktrain augment`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attacktrain.cli import inputs, interactive
from attacktrain.cli.flags import add_options, given
from attacktrain.errors import UsageError
from attacktrain.recipes.options import RecipeOptions

_FOR_THE_AUGMENTER = (
    "pct_words_to_swap",
    "transformations_per_example",
    "random_seed",
    "translator",
    "pivot",
    "language",
)
_FOR_THE_FILE = ("num_examples", "exclude_original", "resume", "silent")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_data_options(parser)
    add = parser.add_argument_group("augmenter").add_argument
    add("--recipe", "-r", default="wordnet", help="see `attacktrain list augmenters` (default: wordnet)")
    add("--transformations-per-example", type=int, default=2, metavar="N", help="variants of each row (default: 2)")
    add(
        "--pct-words-to-swap",
        type=float,
        metavar="FRACTION",
        help="of the words in each variant (default: 0.1; all for a disguise)",
    )
    add("--translator", metavar="MODEL[,MODEL]", help="for back-translation: there and back (default: flan-t5-base)")
    add("--pivot", metavar="LANGUAGE", help="for back-translation: the language to go through (default: German)")
    add("--language", metavar="LANGUAGE", help="for back-translation: the data's language (default: English)")
    add_options(parser, "recipe", RecipeOptions, skip=("margin", "target_class", "language_model", "max_edits"))
    add = parser.add_argument_group("run").add_argument
    add("--output", metavar="FILE", help="a .csv, .tsv or .jsonl file")
    add("--overwrite", action="store_true", help="replace the output file, once the new one is whole")
    add("--interactive", action="store_true", help="show variants of lines as they are typed, in place of files")
    add("--exclude-original", action="store_true", help="write only the variants")
    add("--num-examples", "-n", type=int, default=-1, metavar="N", help="a seeded sample of rows (default: all)")
    add("--random-seed", type=int, default=42, metavar="N", help="seeds the sample and the edits (default: 42)")
    add("--device", help="cpu, cuda, cuda:N or mps, for helper models (default: the fastest)")
    add("--resume", action="store_true", help="continue the output file")
    add("--silent", action="store_true", help="show no progress bar and no summary")


def run(args: argparse.Namespace) -> dict[str, Any]:
    if args.num_examples < -1 or args.num_examples == 0:
        raise UsageError(f"--num-examples takes a count from 1, or -1 for every row, not {args.num_examples}.")
    if args.interactive:
        interactive.refuse_file_options(args, "text_column")
    elif not args.output:
        raise UsageError("Name the file to write with --output.")
    elif args.overwrite and args.resume:
        raise UsageError("--overwrite starts afresh and --resume goes on. Give one.")
    elif "enable_advanced_metrics" in args:
        raise UsageError("--enable_advanced_metrics prints figures for typed lines, so it needs --interactive.")

    from attacktrain.recipes.augmenters import augment_file, build_augmenter
    from attacktrain.reporting import terminal

    settings = {name: getattr(args, name) for name in _FOR_THE_AUGMENTER}
    augmenter = build_augmenter(args.recipe, **settings, **given(args, RecipeOptions))
    if args.interactive:
        return _augment_typed_lines(augmenter, with_metrics="enable_advanced_metrics" in args)
    try:
        with _destination(Path(args.output).expanduser(), args.overwrite) as output:
            counts = augment_file(
                augmenter,
                args.dataset,
                output,
                data_options=inputs.data_options(args, labelled=False),
                split=args.dataset_split,
                **{name: getattr(args, name) for name in _FOR_THE_FILE},
            )
        counts["output"] = str(Path(args.output).expanduser())
    except KeyboardInterrupt:
        if output != Path(args.output).expanduser():
            raise
        raise KeyboardInterrupt(f"Interrupted. {args.output} holds the rows so far; add --resume to go on.") from None
    if not args.silent:
        rows = [(key.replace("_", " "), counts[key]) for key in ("rows_in", "rows_out", "rows_without_variants")]
        rows += [(f"dropped: {reason}", count) for reason, count in counts["dropped"].items()]
        print(terminal.table(rows), file=sys.stderr)
        print(f"\nMade by: {terminal.describe_provenance(counts['made_by'])}.", file=sys.stderr)
    return counts


@contextmanager
def _destination(path: Path, overwrite: bool) -> Iterator[Path]:
    if not (overwrite and path.is_file()):
        yield path
        return
    from attacktrain.reporting.files import check_writable, replacing

    check_writable(path, "--output")
    with TemporaryDirectory(prefix=".partial-", dir=path.resolve().parent) as folder:
        yield Path(folder, path.name)
        for name in (path.name, f"{path.name}.settings.json"):
            with replacing(path.with_name(name), resumable=False) as partial:
                Path(folder, name).replace(partial)


def _augment_typed_lines(augmenter: Any, with_metrics: bool) -> dict[str, Any]:
    from attacktrain.reporting import terminal

    print("Type a text, or q to stop.", file=sys.stderr)
    counts = {"rows_in": 0, "rows_out": 0}
    for line in interactive.typed_lines():
        variants = augmenter.augment(line)
        counts["rows_in"] += 1
        counts["rows_out"] += len(variants)
        print("\n".join(map(terminal.cell, variants)) or "(nothing to change)", flush=True)
        if with_metrics and variants:
            from attacktrain.compat.augmentation import quality_of

            print(terminal.table([row for figures in quality_of(line, variants) for row in figures.items()]))
    return counts
