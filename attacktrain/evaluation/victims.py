"""From whatever a user calls a model and a data set to a victim and the examples in its terms."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from attacktrain.data import DataOptions, Examples, load_examples
from attacktrain.data.labels import has_two_classes
from attacktrain.errors import UsageError, explaining_memory
from attacktrain.models.networks.network import Network
from attacktrain.models.prompt import Prompt
from attacktrain.models.store.loading import as_network, load_network, set_source_prefix
from attacktrain.models.victims import foreign
from attacktrain.models.victims.generative_victims import GenerativeFunctionVictim
from attacktrain.models.victims.multi_label import Thresholds, set_thresholds
from attacktrain.models.victims.victims import FunctionVictim, Victim
from attacktrain.reporting.terminal import warn
from attacktrain.task_specs import CLASSIFICATION, spec_of, task_of_outputs
from attacktrain.tasks import get_task

__all__ = ["load_victim"]


@explaining_memory()
def load_victim(
    model: Any,
    tokenizer: Any = None,
    *,
    task: str | None = None,
    precision: str = "fp32",
    max_length: int | None = None,
    device: str | None = None,
    source_prefix: str | None = None,
    batch_size: int | None = None,
    prompt: str | None = None,
    label_words: Sequence[str] | str | None = None,
    label_thresholds: Thresholds | None = None,
    **plain_options: Any,
) -> Victim:
    """Makes a model ready once, for any number of attacks.

    Args:
        model: A name, a folder, a torch module, a pipeline, a wrapper, or a callable from texts to scores.
        tokenizer: For a model object.
        task: By default the model's head decides.
        precision: Of the searches: fp32, auto, bf16, fp16 or int8.
        max_length: The most tokens that the model reads.
        device: Places a model given by name. An object stays where it is.
        source_prefix: Goes before every input of a generative model.
        batch_size: The most texts that a callable or a scikit-learn pipeline gets at once.
        prompt: Makes a causal or seq2seq language model a classifier. `{text}` marks where the text goes.
        label_words: Its answer for each class, in the classes' order.
        label_thresholds: For a multi-label model: one probability for every label, or some by name.
        **plain_options: A plain module's `pad_id` and `embedding`.

    Returns:
        The victim, which `Attacker` and `evaluate` take as a model.
    """
    if isinstance(model, Victim):
        return model
    if foreign.is_pipeline(model):
        model, tokenizer, max_length = foreign.pipeline_parts(model, max_length)
    network: Network | None = None
    asked = Prompt.of(prompt, label_words)
    if isinstance(model, str | os.PathLike):
        network = load_network(model, task, max_length, device, asked)
    elif isinstance(model, nn.Module) or not (callable(model) and foreign.has_own(model, "__call__")):
        network = as_network(model, tokenizer, max_length=max_length, prompt=asked, **plain_options)
    if network is None:
        if source_prefix or max_length or asked:
            raise UsageError("A function gets the texts as they are. Cut them, or add the prefix or prompt, inside it.")
        victim = _black_box(model, tokenizer, task, plain_options)
        victim.batch_size = batch_size or victim.batch_size
        set_thresholds(victim, label_thresholds, victim.task)
        return victim
    if batch_size:
        warn(f"The batch size has no effect on {network.name}: its batches are cut by tokens, to fit the memory.")
    set_source_prefix(network, source_prefix)
    network.check()
    if spec_of(task).has_classes and network.task is None and network.num_outputs == 1:
        network.read_as_binary()
    task = task or network.task or task_of_outputs(network.num_outputs)
    set_thresholds(network, label_thresholds, task)
    return get_task(task).victim(network, precision)


def _black_box(
    model: Any, tokenizer: Any, task: str | None, plain_options: dict[str, Any]
) -> FunctionVictim | GenerativeFunctionVictim:
    if foreign.is_estimator(model):
        victim = foreign.estimator_victim(model)
        if task not in (None, victim.task):
            raise UsageError(f"{victim.name} does {victim.task}, not {task}. Leave out the task.")
        return victim
    if not callable(model):
        raise UsageError(
            f"Cannot attack a {type(model).__name__}. Give a name, a torch module, a pipeline or a callable."
        )
    if spec_of(task).has_tags:
        raise UsageError("Tagging needs a Hugging Face token classifier: its name, the model or its pipeline.")
    if task is not None and spec_of(task).generative:
        return GenerativeFunctionVictim(model, task)
    if hasattr(model, "model"):
        return foreign.WrapperVictim(model, task or CLASSIFICATION.name, tokenizer, **plain_options)
    return FunctionVictim(model, task=task or CLASSIFICATION.name)


def victim_and_examples(
    model: Any, dataset: Any, options: DataOptions | None, split: str | None, **model_options: Any
) -> tuple[Victim, Examples]:
    """The victim, and the data set with labels in its terms. The labels settle what a head with one output is."""
    options = options or DataOptions()
    task = model_options.pop("task", None) or options.task
    victim = load_victim(model, task=task, **model_options)
    network = network_of(victim)
    if network and victim is not model and not (task or network.task) and network.num_outputs == 1:
        dataset = load_examples(dataset, options, split)
        if has_two_classes(dataset):
            network.read_as_binary()
            victim = load_victim(network, precision=model_options["precision"])
    return victim, examples_for(victim, dataset, options, split)


def examples_for(
    victim: Victim, dataset: Any, options: DataOptions | None = None, split: str | None = None
) -> Examples:
    """The data set, read for the victim's task, with labels matched to its outputs."""
    examples = load_examples(dataset, replace(options or DataOptions(), task=victim.task), split)
    return get_task(victim.task).encode(examples, victim)


def network_of(victim: Victim) -> Network | None:
    return getattr(victim, "network", None)
