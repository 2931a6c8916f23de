"""LoRA adapters through peft: adding one, choosing whether embeddings train beside it, and saving the result."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from attacktrain.errors import UsageError
from attacktrain.models.store.weights import save_pretrained
from attacktrain.task_specs import generative_task, spec_of

if TYPE_CHECKING:
    from transformers import PreTrainedModel

__all__ = ["add_lora", "set_embeddings_trainable"]

ADAPTER_FOLDER = "adapter"


def add_lora(
    model: PreTrainedModel, task: str, rank: int, alpha: float | None = None, targets: list[str] | None = None
) -> Any:
    """Freezes all but a classifier's head, and adapts the linear layers, or those whose names end in `targets`."""
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    if hasattr(model, "peft_config"):
        raise UsageError("This model already has an adapter. Leave out --lora-rank to train that one.")
    body = set(model.base_model.modules()) - {model.get_output_embeddings()}
    layers = {
        name: part for name, part in model.named_modules() if part in body and isinstance(part, nn.Linear | Conv1D)
    }
    for target in targets or ():
        if not any(f".{name}".endswith(f".{target}") for name in layers):
            known = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in layers))
            raise UsageError(f"The model has no linear layer called {target!r}. --lora-targets takes: {known}.")
    names = [name for name in layers if not targets or f".{name}".endswith(tuple(f".{end}" for end in targets))]
    heads = [name for name, part in model.named_children() if part not in body and list(part.parameters())]
    spec = spec_of(generative_task(model.config.is_encoder_decoder) if model.can_generate() else task)
    config = LoraConfig(
        task_type=spec.peft_type,
        r=rank,
        lora_alpha=2 * rank if alpha is None else alpha,
        target_modules=names,
        modules_to_save=None if spec.generative else heads,
        fan_in_fan_out=isinstance(layers[names[0]], Conv1D),
    )
    return get_peft_model(model, config)


def set_embeddings_trainable(model: PreTrainedModel, trainable: bool) -> None:
    """The token embeddings and a language model's output layer. They train in place, so ties between them hold."""
    tables = [model.get_input_embeddings(), model.get_output_embeddings()]
    tables += [part for name, part in model.named_modules() if name.endswith("embed_tokens")]
    for table in tables:
        if table is not None:
            getattr(table, "base_layer", table).requires_grad_(trainable)


def refuse_unsavable_adapter(model: PreTrainedModel) -> None:
    if not hasattr(model, "peft_config"):
        return
    if not hasattr(model, "get_base_model"):
        raise UsageError("An adapter from `add_adapter` cannot be saved whole. Add it with peft's get_peft_model.")
    if not hasattr(model.base_model, "merge_and_unload"):
        raise UsageError("This kind of adapter cannot be merged into its model, so it cannot be saved. Use LoRA.")


def save_adapted(model: PreTrainedModel, folder: Path) -> None:
    """The merged model, which needs neither peft nor the base, and beside it the adapter on its own."""
    save_pretrained(_merged(model), folder)
    table = model.get_input_embeddings()
    # Left to itself, peft saves embeddings only when their number has changed.
    changed = getattr(model.config, "attacktrain_new_embeddings", False) or table.weight.requires_grad
    model.save_pretrained(str(folder / ADAPTER_FOLDER), save_embedding_layers=changed)


def _merged(model: PreTrainedModel) -> Any:
    """A copy on the CPU, in 32 bits: merging in place would round the weights that train, and 16 bits the adapter."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    def on_cpu(weight: torch.Tensor, copies: bool = False) -> nn.Parameter:
        dtype = torch.float32 if weight.is_floating_point() else weight.dtype
        return nn.Parameter(weight.detach().to("cpu", dtype, copy=copies), requires_grad=False)

    duplicate = copy.deepcopy(model, {id(parameter): on_cpu(parameter) for parameter in model.parameters()})
    for layer in [part.get_base_layer() for part in duplicate.modules() if isinstance(part, BaseTunerLayer)]:
        for name, parameter in list(layer.named_parameters(recurse=False)):
            setattr(layer, name, on_cpu(parameter, copies=True))
    merged = duplicate.merge_and_unload()
    merged.config.dtype = torch.float32
    head = merged.get_output_embeddings()
    if head is not None and head.weight is not merged.get_input_embeddings().weight:
        merged.config.tie_word_embeddings = False
    return merged
