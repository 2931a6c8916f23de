"""From whatever a user calls a model to a victim."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from torch import nn

from attacktrain.errors import UsageError, explaining_memory
from attacktrain.messages import warn
from attacktrain.models.networks.generation import GenerativeNetwork
from attacktrain.models.networks.network import Network
from attacktrain.models.networks.tagger import TaggerNetwork
from attacktrain.models.prompt import Prompt
from attacktrain.models.store.loading import as_network, load_network, set_source_prefix
from attacktrain.models.victims import foreign
from attacktrain.models.victims.generative_victims import GenerativeFunctionVictim, GenerativeVictim
from attacktrain.models.victims.multi_label import MultiLabelVictim, Thresholds, set_thresholds
from attacktrain.models.victims.tagger import TaggerVictim
from attacktrain.models.victims.victims import FunctionVictim, NetworkVictim, Victim
from attacktrain.task_specs import CLASSIFICATION, spec_of, task_of_outputs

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
    repair_spelling: bool = True,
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
        repair_spelling: False leaves out the model's spelling repair, as loading it with transformers does.
        **plain_options: A plain module's `pad_id` and `embedding`.

    Returns:
        The victim, which `Attacker` and `evaluate` take as a model.
    """
    if isinstance(getattr(model, "victim", None), Victim):  # One of our own pipelines.
        model = model.victim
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
    if not repair_spelling:
        network.record.spelling = None
    set_source_prefix(network, source_prefix)
    network.check()
    if spec_of(task).has_classes and network.task is None and network.num_outputs == 1:
        network.read_as_binary()
    task = task or network.task or task_of_outputs(network.num_outputs)
    set_thresholds(network, label_thresholds, task)
    return victim_of(network, task, precision)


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


def victim_of(network: Network, task: str, precision: str = "fp32") -> NetworkVictim:
    """Refuses a network whose head cannot do the task."""
    spec = spec_of(task)
    if spec.generative:
        return GenerativeVictim(as_generative(network, task), precision)
    if spec.has_tags:
        return TaggerVictim(as_tagger(network), precision)
    refuse_other_head(network, task)
    return MultiLabelVictim(network, precision) if spec.has_label_sets else NetworkVictim(network, task, precision)


def refuse_other_head(model: Network | Victim, task: str) -> None:
    """For a task that reads one row of logits for each text."""
    head = spec_of(model.task)
    if head.generative or (head.has_lists and head.name != task):
        raise UsageError(
            f"{model.name} has a {model.task} head, which cannot do {task}. Give the model's name, so that it "
            f"gets a new head, or pass --task {model.task}."
        )


def as_tagger(model: Network | Victim) -> TaggerNetwork:
    network = getattr(model, "network", model)
    if not isinstance(network, TaggerNetwork):
        raise UsageError(
            f"{model.name} has no head that tags each token. Give a Hugging Face model's name, or load it with "
            "AutoModelForTokenClassification."
        )
    return network


def as_generative(network: Network, task: str) -> GenerativeNetwork:
    if not isinstance(network, GenerativeNetwork) or network.task != task:
        raise UsageError(f"{network.name} has no {task} head. Load it with one, or give its name, or change --task.")
    return network
