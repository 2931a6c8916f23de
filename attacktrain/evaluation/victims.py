"""A victim together with a data set's examples in its terms."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from attacktrain.data import DataOptions, Examples, load_examples
from attacktrain.data.labels import has_two_classes
from attacktrain.data.unlabelled import Parts, load_parts, rereadable
from attacktrain.errors import UsageError
from attacktrain.models.networks.network import Network
from attacktrain.models.victims.loading import load_victim
from attacktrain.models.victims.victims import Victim
from attacktrain.task_specs import spec_of
from attacktrain.tasks import get_task


def victim_and_rows(
    model: Any, dataset: Any, options: DataOptions | None, split: str | None, **model_options: Any
) -> tuple[Victim, Parts]:
    """The victim, and the data set with labels in its terms. The labels settle what a head with one output is."""
    options = options or DataOptions()
    task = model_options.pop("task", None) or options.task
    victim = load_victim(model, task=task, **model_options)
    network = network_of(victim)
    if dataset is None:
        return victim, Parts(None, None)
    if network and victim is not model and not (task or network.task) and network.num_outputs == 1:
        dataset, is_binary = rereadable(dataset), False
        with suppress(UsageError):  # The rows may have no labels. Any other cause is met again below.
            is_binary = has_two_classes(load_examples(dataset, options, split))
        if is_binary:
            network.read_as_binary()
            victim = load_victim(network, precision=model_options["precision"])
    if spec_of(victim.task).generative:
        return victim, Parts(examples_for(victim, dataset, options, split), None)
    encode = get_task(victim.task).encode
    return victim, load_parts(dataset, replace(options, task=victim.task), split, lambda rows: encode(rows, victim))


def about_answers(rows: Examples, model: str) -> str:
    return f"{len(rows)} rows of {rows.name} have no label, so the answers of {model} stand in for theirs."


def examples_for(
    victim: Victim, dataset: Any, options: DataOptions | None = None, split: str | None = None
) -> Examples:
    """The data set, read for the victim's task, with labels matched to its outputs."""
    examples = load_examples(dataset, replace(options or DataOptions(), task=victim.task), split)
    return get_task(victim.task).encode(examples, victim)


def reader(options: DataOptions | None) -> Callable[[Victim, Any], Examples]:
    return lambda victim, dataset: examples_for(victim, dataset, options)


def network_of(victim: Victim) -> Network | None:
    return getattr(victim, "network", None)
