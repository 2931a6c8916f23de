"""`attacktrain trim-vocab`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from attacktrain.cli import inputs
from attacktrain.errors import UsageError
from attacktrain.task_specs import generative_task, spec_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model_options(parser)
    inputs.add_data_options(parser)
    add = parser.add_argument
    add("--output-dir", required=True, metavar="DIR", help="a new or empty folder for the model and its tokenizer")
    add("--keep-replacements", action="store_true", help="also keep whole the lexicon's neighbours of each word")
    add("--lexicon", metavar="FILE", help="keep this lexicon's replacements, in place of the built-in one's")


def run(args: argparse.Namespace) -> dict[str, Any]:
    folder = Path(args.output_dir).expanduser()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. Choose another --output-dir.")
    if args.parallel or args.model_max_length:
        raise UsageError("trim-vocab reads whole texts in one process. Leave out --parallel and --model-max-length.")
    given = inputs.model_arguments(args)

    from attacktrain.data import load_examples, load_splits
    from attacktrain.models.prompt import Prompt
    from attacktrain.models.store.loading import load_as_saved
    from attacktrain.models.store.records import record_of
    from attacktrain.models.store.saving import save_model
    from attacktrain.models.vocabulary import trim_vocabulary
    from attacktrain.models.vocabulary.weights import require_rows
    from attacktrain.reporting import terminal
    from attacktrain.reporting.files import check_writable, write_folder
    from attacktrain.text.lexicon import load_lexicon

    check_writable(folder / "config.json", "--output-dir")
    lexicon = load_lexicon(args.lexicon) if args.keep_replacements or args.lexicon else None
    model: Any = given["model"]
    tokenizer: Any = given.get("tokenizer")
    if isinstance(model, str):
        model, tokenizer = load_as_saved(model)
    require_rows(model, tokenizer)
    record = record_of(model)
    prompt = Prompt.of(given.get("prompt"), given.get("label_words")) or record.prompt
    model_task = generative_task(model.config.is_encoder_decoder) if model.can_generate() and not prompt else None
    options = replace(inputs.data_options(args, labelled=False), task=args.task or model_task)
    split = args.dataset_split
    splits = [load_examples(args.dataset, options, split)] if split else load_splits(args.dataset, options)
    if args.source_prefix is not None:
        record.source_prefix = args.source_prefix

    def corpus() -> Iterator[Any]:
        for text, label in (row for examples in splits for row in examples or ()):
            if prompt:
                yield from ((prompt.fill(text), word) for word in prompt.label_words)
            elif spec_of(options.task).generative:
                yield record.source_prefix + (text if isinstance(text, str) else "\n".join(text)), label
            else:
                yield text

    small, small_tokenizer = trim_vocabulary(model, record.tokenizer(tokenizer), corpus(), lexicon=lexicon)
    record.attach(small.config)
    write_folder(folder.resolve(), lambda into: save_model(small, into, small_tokenizer), resumable=False)
    sizes = {
        "tokens_before": len(tokenizer),
        "tokens_after": len(small_tokenizer),
        "parameters_before": model.num_parameters(),
        "parameters_after": small.num_parameters(),
    }
    print(terminal.table([(name.replace("_", " "), f"{size:,}") for name, size in sizes.items()]), file=sys.stderr)
    return sizes | {"output_dir": str(folder)}
