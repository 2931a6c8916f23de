"""From whatever a user calls a model and a data set to a victim and the examples in its terms."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from attacktrain.data import DataOptions, Examples, load_examples
from attacktrain.data.options import GENERATION_TASKS
from attacktrain.errors import UsageError
from attacktrain.models.generative_victims import FunctionWriter
from attacktrain.models.loading import as_network, load_network, set_source_prefix
from attacktrain.models.victims import FunctionVictim, Victim
from attacktrain.tasks import get_task

__all__ = ["load_victim"]


def load_victim(
    model: Any,
    tokenizer: Any = None,
    *,
    task: str | None = None,
    precision: str = "fp32",
    max_length: int | None = None,
    device: str | None = None,
    source_prefix: str | None = None,
    **plain_options: Any,
) -> Victim:
    """`model` is a name, a folder, a torch module, a wrapper with `.model`, or a callable from texts to scores.

    `device` places a model given by name; an object stays where it is. Plain modules take `pad_id=` and `embedding=`.
    """
    if isinstance(model, Victim):
        return model
    if isinstance(model, str | os.PathLike):
        network = load_network(os.fspath(model), task, max_length, device)
    elif (wrapped := as_network(model, tokenizer, max_length=max_length, **plain_options)) is not None:
        network = wrapped
    elif callable(model):
        if source_prefix:
            raise UsageError("A function gets the texts as they are. Add the prefix inside it.")
        if task is not None and task in GENERATION_TASKS:
            return FunctionWriter(model, task)
        return FunctionVictim(model, task=task or "classification")
    else:
        raise UsageError(f"Cannot attack a {type(model).__name__}. Give a name, a torch module or a callable.")
    set_source_prefix(network, source_prefix)
    network.check()
    task = task or network.task or ("regression" if network.num_outputs == 1 else "classification")
    return get_task(task).victim(network, precision)


def examples_for(
    victim: Victim, dataset: Any, options: DataOptions | None = None, split: str | None = None
) -> Examples:
    """The data set, read for the victim's task, with labels matched to its outputs."""
    examples = load_examples(dataset, replace(options or DataOptions(), task=victim.task), split)
    return get_task(victim.task).encode(examples, victim)
