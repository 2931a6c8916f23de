"""The tensors of a model that have a row for each token."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from attacktrain.errors import UsageError

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


def embedding_rows(model: PreTrainedModel) -> int | None:
    """None for a model that does not say where its token embeddings are."""
    try:
        embeddings = model.get_input_embeddings()
    except (AttributeError, NotImplementedError):
        return None
    tables = [module for module in embeddings.modules() if isinstance(module, nn.Embedding)] if embeddings else []
    return tables[0].weight.shape[0] if tables else None


def require_rows(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> int:
    rows = embedding_rows(model)
    if rows is None or not hasattr(model, "config") or not hasattr(tokenizer, "backend_tokenizer"):
        raise UsageError(
            "A vocabulary can be changed only for a Hugging Face model with a tokenizer that has a tokenizer.json; "
            f"got {type(model).__name__} and {type(tokenizer).__name__}."
        )
    return rows


def positions_after_pad(model: PreTrainedModel) -> list[Any]:
    """The modules that, like RoBERTa's, number positions from the pad id + 1."""
    return [
        module
        for module in model.modules()
        if getattr(getattr(module, "position_embeddings", None), "padding_idx", None) is not None
    ]


def _token_tensors(model: PreTrainedModel, rows: int) -> Iterator[tuple[Any, str, int]]:
    """(module, attribute, axis). Found by place and not by size alone, which a position table may share."""
    embeddings, head = model.get_input_embeddings(), model.get_output_embeddings()
    shared = {id(module.weight) for module in embeddings.modules() if isinstance(module, nn.Embedding)}
    in_head = set(head.modules()) if head is not None else set()
    for path, module in model.named_modules():
        parameters = dict(module.named_parameters(recurse=False))
        if "trainable_tokens_delta" in path:
            raise UsageError("This adapter trains chosen token rows. Change the vocabulary before adding it.")
        if isinstance(module, nn.Embedding):
            # An encoder-decoder has up to three tables, tied or not.
            if module.weight.shape[0] == rows and (id(module.weight) in shared or "embed_tokens" in path):
                yield module, "weight", 0
        elif isinstance(module, nn.Linear):
            if module in in_head and module.out_features == rows and "lora_A" not in path:
                yield from ((module, name, 0) for name in parameters)
        elif path.endswith("lora_embedding_A"):
            yield from ((module, name, 1) for name, value in parameters.items() if value.shape[1] == rows)
        elif "bias" in parameters and parameters["bias"].shape == (rows,) and head in module.children():
            yield module, "bias", 0
        if "final_logits_bias" in dict(module.named_buffers(recurse=False)):
            yield module, "final_logits_bias", 1


@torch.no_grad()
def rebuild_rows(model: PreTrainedModel, sources: Sequence[Sequence[int]], pad_id: int | None) -> None:
    """Gives token i the mean of the old rows `sources[i]`, or of all rows where that is empty. Ties are kept."""
    rows = embedding_rows(model)
    assert rows is not None
    places = [(module, name, axis, getattr(module, name)) for module, name, axis in _token_tensors(model, rows)]
    rebuilt: dict[int, torch.Tensor] = {}
    for module, name, axis, old in places:
        if id(old) not in rebuilt:
            new = _mean_rows(old.transpose(0, axis), sources).transpose(0, axis).contiguous()
            rebuilt[id(old)] = nn.Parameter(new, old.requires_grad) if isinstance(old, nn.Parameter) else new
        setattr(module, name, rebuilt[id(old)])
        if isinstance(module, nn.Embedding):
            module.num_embeddings = len(sources)
            module.padding_idx = None if module.padding_idx is None else pad_id
        elif isinstance(module, nn.Linear):
            module.out_features = len(sources)
    for module in model.modules():
        if vars(module).get("vocab_size") == rows:  # some heads keep their own copy, for the loss
            module.vocab_size = len(sources)


def _mean_rows(table: torch.Tensor, sources: Sequence[Sequence[int]]) -> torch.Tensor:
    def indices(values: list[int]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=table.device)

    if all(len(source) == 1 for source in sources):
        return table[indices([source[0] for source in sources])]
    flat = table.reshape(len(table), -1).to(torch.promote_types(table.dtype, torch.float32)).contiguous()
    offsets = indices([0, *accumulate(map(len, sources[:-1]))])
    means = nn.functional.embedding_bag(indices([row for source in sources for row in source]), flat, offsets)
    means[indices([token for token, source in enumerate(sources) if not source])] = flat.mean(0)
    return means.reshape(len(sources), *table.shape[1:]).to(table.dtype)


@torch.no_grad()
def move_positions(model: PreTrainedModel, pad_id: int) -> None:
    """Shifts position tables that start after the pad id, so that each position keeps its vector."""
    for module in positions_after_pad(model):
        table = module.position_embeddings
        if table.padding_idx == pad_id:
            continue
        if model.config.model_type == "mpnet":
            raise UsageError(f"MPNet works only with pad id 1, and the new tokenizer's is {pad_id}. Put its pad at 1.")
        used = table.weight[table.padding_idx :]
        table.weight = nn.Parameter(
            torch.cat([used.new_zeros(pad_id, used.shape[1]), used]), table.weight.requires_grad
        )
        table.padding_idx = module.padding_idx = pad_id
        size = table.num_embeddings = model.config.max_position_embeddings = len(table.weight)
        if hasattr(module, "position_ids"):
            module.position_ids = torch.arange(size, device=used.device)[None]
        if hasattr(module, "token_type_ids"):
            module.token_type_ids = module.token_type_ids.new_zeros(1, size)
