"""From the Trainer's arguments to a network, a task and three sets of examples, or a clear refusal."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, NamedTuple

from torch import nn

from attacktrain.data import DataOptions, Examples, Splits, load_examples, load_splits
from attacktrain.data.copies import split_apart
from attacktrain.data.labels import LabelsDoNotFit, has_two_classes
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
from attacktrain.training.run.migrations import Conventions

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 1000


class TrainingData(NamedTuple):
    """A source, with the split to train on and the size of a seeded sample of it."""

    source: Any
    split: str | None = None
    num_examples: int = -1


class Setup(NamedTuple):
    network: Network
    task: Task
    train: Examples
    validation: Examples
    test: Examples | None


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
    prompt = model_options.get("prompt")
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
    splits = _load(*sources, options, args.random_seed)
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
    names = task.output_names(*splits)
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
    network.check()
    network = _adapted(network, task.spec.name, args)
    if task.spec.has_classes and network.task is None and network.num_outputs == 1:
        network.read_as_binary()
    if not by_name:
        _name_outputs(network, names)
    ready_weights(network)
    set_source_prefix(network, source_prefix)
    set_thresholds(network, label_thresholds, task.spec.name)
    if not conventions.takes_the_models_threshold:
        network.record.operating_point = None
    network.tunes_thresholds = label_thresholds is None
    try:
        train = task.encode(splits.train, network)
    except LabelsDoNotFit as error:
        advice = " To train it for these labels instead, pass --new-head." if by_name else ""
        raise UsageError(error.args[0] + advice) from None
    validation, test = (part and task.encode(part, network) for part in splits[1:])
    if task.spec.has_classes:
        validation, test = (part and checked_classes(train, part) for part in (validation, test))
    if validation is None:
        held_out = max(1, min(_MOST_HELD_OUT, round(_HELD_OUT_SHARE * len(train))))
        split = split_apart if conventions.holds_out_copies_together else Examples.split
        train, validation = split(train, held_out, args.random_seed, task.spec.has_classes)
    return Setup(network, task, train, validation, test)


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
    return adapted


def _load(train: object, validation: object, test: object, options: DataOptions, seed: int) -> Splits:
    if train is None:
        raise UsageError("There is nothing to train on. Pass train_dataset=.")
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
