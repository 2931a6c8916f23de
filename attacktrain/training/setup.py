"""From the Trainer's arguments to a network, a task and three sets of examples, or a clear refusal."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, NamedTuple

from torch import nn

from attacktrain.data import DataOptions, Examples, Splits, load_examples, load_splits
from attacktrain.data.labels import LabelsDoNotFit, has_two_classes
from attacktrain.data.sources import find_splits
from attacktrain.data.unlabelled import ADVICE, Parts, has_blanks, load_parts, load_texts, rereadable, says_no_labels
from attacktrain.errors import UsageError
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.networks.network import Network
from attacktrain.models.networks.plain import PlainNetwork
from attacktrain.models.precision import choose_device
from attacktrain.models.store.adapters import add_lora, refuse_unsavable_adapter, set_embeddings_trainable
from attacktrain.models.store.loading import (
    as_network,
    load_tokenizer,
    may_be_binary,
    new_network,
    set_source_prefix,
    stated_task,
    wrap,
)
from attacktrain.models.store.records import StoredModel
from attacktrain.models.victims.multi_label import Thresholds, set_thresholds
from attacktrain.models.vocabulary import replace_vocabulary
from attacktrain.task_specs import CLASSIFICATION, REGRESSION, spec_of
from attacktrain.tasks import Task, get_task, infer_task
from attacktrain.training.args import TrainingArgs
from attacktrain.training.checks import checked_classes, ready_weights
from attacktrain.training.rows import Read
from attacktrain.training.run.migrations import Conventions

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_FOR_UNLABELLED = " To harden a model on rows without labels, give a trained one as --model."


class TrainingData(NamedTuple):
    """A source, with the split to train on and the size of a seeded sample of it."""

    source: Any
    split: str | None = None
    num_examples: int = -1


class Setup(NamedTuple):
    network: Network
    task: Task
    rows: Read
    has_a_head: bool
    """Whether it came with a head for this task, which may be trained."""


def set_up(
    model: Any,
    tokenizer: Any,
    given_task: Task | str | None,
    sources: tuple[Any, Any, Any],
    options: DataOptions,
    args: TrainingArgs,
    device: str | None,
    model_options: dict[str, Any],
    source_prefix: str | None,
    label_thresholds: Thresholds | None,
    conventions: Conventions,
) -> Setup:
    """`sources` are the training, validation and test data, of which only the first is needed."""
    network, by_name = None, isinstance(model, str | os.PathLike)
    prompt, first = model_options.get("prompt"), sources[0]
    first = first._replace(source=rereadable(first.source)) if isinstance(first, TrainingData) else rereadable(first)
    sources = first, rereadable(sources[1]), rereadable(sources[2])
    if by_name:
        model = StoredModel.of(model, untrained=True)
        model_task = CLASSIFICATION.name if prompt else stated_task(model)
    else:
        network = as_network(model, tokenizer, **model_options)
        if network is None:
            raise UsageError(f"Cannot train a {type(model).__name__}. Give a model's name or a torch module.")
        if not conventions.unwraps_plain_modules and isinstance(network, PlainNetwork) and isinstance(model, nn.Module):
            network.module, network.name = model, type(model).__name__
        if args.new_head:
            raise UsageError("--new-head needs a model's name or folder. Give an object its head yourself.")
        model_task = network.task or (REGRESSION.name if network.num_outputs == 1 else None)
    task_name = given_task.spec.name if isinstance(given_task, Task) else given_task or options.task
    # An object's head cannot be exchanged.
    if prompt or (network is not None and (spec_of(model_task).generative or spec_of(model_task).has_lists)):
        task_name = task_name or model_task
    # A causal LM can learn from texts alone.
    options = replace(options, task=task_name, labelled=not spec_of(task_name or model_task).label_optional)

    def adapted(network: Network, task: Task) -> Network:
        return _ready(network, task, args, source_prefix, label_thresholds, conventions)

    def head_for(task: Task) -> bool:
        if network is not None:
            base = getattr(network, "base", None)
            stored_as = getattr(getattr(base, "config", None), "architectures", None)
            return not stored_as or any("Classification" in name for name in stored_as) or bool(network.record.prompt)
        is_binary = task.spec.has_classes and may_be_binary(model)
        return not args.new_head and (bool(model.plain) or model_task == task.spec.name or is_binary)

    try:
        splits = _load(*sources, options, args.random_seed)
    except UsageError as error:
        known = task_name or model_task or (network and CLASSIFICATION.name)
        task = given_task if isinstance(given_task, Task) else get_task(known or CLASSIFICATION.name)
        if first is None or task.spec.generative:
            raise
        if not (known and head_for(task)):
            if says_no_labels(options):
                raise UsageError(f"Rows without labels take a trained model.{_FOR_UNLABELLED}") from None
            if "no label column" in error.args[0]:
                raise UsageError(error.args[0] + _FOR_UNLABELLED) from None
            raise
        # Its own answers can stand in for labels. Any other cause of the error is met again in reading.
        if network is None:
            frozen = args.precision if args.lora_rank else "fp32"
            network = new_network(
                model, task.spec.name, None, (), model_options["max_length"], device, False, prompt, frozen
            )
        else:
            _place(network, device)
        network = adapted(network, task)
        return Setup(network, task, _read_for(network, task, sources, options, args), True)
    undecided = spec_of(model_task).has_scores and (may_be_binary(model) if network is None else network.task is None)
    if args.new_head and not spec_of(model_task).generative:
        model_task = None
    elif undecided and has_two_classes(splits.train):
        model_task = CLASSIFICATION.name
    task = given_task if isinstance(given_task, Task) else get_task(task_name or infer_task(model_task, splits.train))
    if task.spec.name != task_name and (not task.spec.has_classes or not options.labelled):
        splits = _load(*sources, replace(options, task=task.spec.name, labelled=True), args.random_seed)
    if len({part.label_column is None for part in splits if part}) > 1:
        raise UsageError("Some of the splits have a column of labels and some have none. Give them the same columns.")
    names, has_a_head = task.output_names(*splits), head_for(task) and not task.spec.generative
    if network is None:
        if tokenizer is not None:
            raise UsageError(
                "A model given by name brings its own tokenizer. Leave out tokenizer=, or pass a model object."
            )
        if task.spec.has_classes and len(labels := splits.train.label_counts()) < 2:
            raise UsageError(
                f"Every row of {splits.train.name} has the label {next(iter(labels))!r}. Training needs two classes."
            )
        corpus = (text if isinstance(text, str) else " ¶ ".join(text) for text, _ in splits.train)
        new_head = args.new_head or (undecided and task.spec.has_classes and not conventions.keeps_a_one_output_head)
        max_length = model_options["max_length"]
        frozen = args.precision if args.lora_rank and conventions.freezes_in_half_precision else "fp32"
        network = new_network(model, task.spec.name, names, corpus, max_length, device, new_head, prompt, frozen)
    else:
        _place(network, device)
    network = adapted(network, task)
    if not by_name:
        _name_outputs(network, names)
    try:
        train = task.encode(splits.train, network)
    except LabelsDoNotFit as error:
        advice = " To train it for these labels instead, pass --new-head." if by_name else ""
        if options.label_column is None:
            advice += ADVICE
        raise UsageError(error.args[0] + advice) from None
    validation, test = (part and task.encode(part, network) for part in splits[1:])
    if task.spec.has_classes:
        validation, test = (part and checked_classes(train, part) for part in (validation, test))
    blank, alone = None, train
    if has_blanks(train) and conventions.takes_unlabelled_rows and (has_a_head or args.teacher is not None):
        found = _read_for(network, task, (first, None, None), options, args).train
        train, blank = found.labelled or train, found.unlabelled
    rows = Read(Parts(train, blank), Parts(validation, None), Parts(test, None), _further(task, options, args), alone)
    return Setup(network, task, rows, has_a_head)


def _ready(
    network: Network,
    task: Task,
    args: TrainingArgs,
    source_prefix: str | None,
    label_thresholds: Thresholds | None,
    conventions: Conventions,
) -> Network:
    network.check()
    network = _adapted(network, task.spec.name, args)
    if task.spec.has_classes and network.task is None and network.num_outputs == 1:
        network.read_as_binary()
    ready_weights(network)
    set_source_prefix(network, source_prefix)
    set_thresholds(network, label_thresholds, task.spec.name)
    if not conventions.takes_the_models_threshold:
        network.record.operating_point = None
    network.tunes_thresholds = label_thresholds is None
    return network


def _read_for(
    network: Network, task: Task, sources: tuple[Any, Any, Any], options: DataOptions, args: TrainingArgs
) -> Read:
    """Rows that may lack labels, for a model whose head says what a label can be."""
    options = replace(options, task=task.spec.name, labelled=True)
    source, split, count = sources[0] if isinstance(sources[0], TrainingData) else TrainingData(sources[0])
    splits = () if isinstance(source, Examples) or split not in (None, "train") else find_splits(source, options)

    def read(given: object, split: str | None, options: DataOptions = options) -> Parts:
        return load_parts(given, options, split, lambda rows: task.encode(rows, network))

    train = read(source, split or "train")
    total = sum(len(part) for part in train if part)
    if count > 0:  # Each part keeps its share of the sample.
        samples = (part and part.sample(round(count * len(part) / total), args.random_seed) for part in train)
        train = Parts(*(sample or None for sample in samples))
    # Rows that were given apart may have labels though the training rows have none.
    apart = replace(options, label_column=None) if says_no_labels(options) else options

    def held_out(given: object, split_of_given: str | None, name: str) -> Parts:
        if given is not None:
            return read(given, split_of_given, apart)
        return read(source, name) if name in splits else Parts(None, None)

    validation, test = held_out(sources[1], "validation", "validation"), held_out(sources[2], None, "test")
    return Read(train, validation, test, _further(task, options, args))


def _further(task: Task, options: DataOptions, args: TrainingArgs) -> Examples | None:
    if args.unlabelled_dataset is None and args.teacher is None:
        return None
    if task.spec.generative:
        raise UsageError(f"--unlabelled-dataset and --teacher cannot apply to {task.spec.name}. Leave them out.")
    if args.unlabelled_dataset is None:
        return None
    options = replace(options, task=task.spec.name)
    source = rereadable(args.unlabelled_dataset)
    has_train = isinstance(source, Examples) or "train" in find_splits(source, options)
    return load_texts(source, options, "train" if has_train else None)


def _adapted(network: Network, task: str, args: TrainingArgs) -> Network:
    """With the new tokenizer, the adapter and the frozen parts that the arguments ask for."""
    if not isinstance(network, HuggingFaceNetwork):
        if args.lora_rank or args.new_tokenizer:
            raise UsageError(f"--lora-rank and --new-tokenizer need a Hugging Face model, and {network.name} is none.")
        if args.embeddings != "auto":
            network.embedding.requires_grad_(args.embeddings == "trainable")
        return network
    model, tokenizer = network.module, network.tokenizer
    refuse_unsavable_adapter(model)
    if args.new_tokenizer:
        model, tokenizer = replace_vocabulary(model, tokenizer, load_tokenizer(args.new_tokenizer))
    if args.lora_rank:
        targets = [name.strip() for name in args.lora_targets.split(",")] if args.lora_targets else None
        model = add_lora(model, task, args.lora_rank, args.lora_alpha, targets)
    if args.embeddings != "auto":
        set_embeddings_trainable(model, args.embeddings == "trainable")
    elif args.lora_rank and getattr(model.config, "attacktrain_new_embeddings", False):
        set_embeddings_trainable(model, True)
    if model is network.module:
        return network
    adapted = wrap(model, tokenizer, network.max_length, network.name, network.record)
    adapted.notes = network.notes
    adapted.check()  # It also finds which shortcuts this model allows.
    return adapted


def _load(train: object, validation: object, test: object, options: DataOptions, seed: int) -> Splits:
    if train is None:
        raise UsageError("There is nothing to train on. Pass train_dataset=.")
    if says_no_labels(options):
        raise UsageError("The rows have no labels.")
    source, split, num_examples = train if isinstance(train, TrainingData) else TrainingData(train)
    splits = load_splits(source, options) if split in (None, "train") else Splits(load_examples(source, options, split))
    splits = splits._replace(train=splits.train.sample(num_examples, seed))
    if validation is not None:
        splits = splits._replace(validation=load_validation(validation, options))
    return splits if test is None else splits._replace(test=load_examples(test, options))


def load_validation(source: object, options: DataOptions) -> Examples:
    """A source with splits must have one for validation, since a test split never chooses a model."""
    return load_examples(source, options, "validation")


def _place(network: Network, device: str | None) -> None:
    """A model that its owner has put on an accelerator stays there."""
    target = choose_device(device)
    if network.device != target and (device is not None or network.device.type == "cpu"):
        network.module.to(target)


def _name_outputs(network: Network, names: list[str] | None) -> None:
    """A head whose outputs have no names takes those of the data, if they are words and there are as many."""
    is_worded = names is not None and not all(name.lstrip("-").isdigit() for name in names)
    if network.label_names is None and names is not None and is_worded and len(names) == network.num_outputs:
        network.label_names = names
