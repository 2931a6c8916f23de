"""Running a Reformer so that its gradients are right in every mode, and its passes repeat.

Its own reversible backward pass fails in eval mode, skips the layers when the embeddings are frozen, writes to the
weights' `.grad` under `autograd.grad`, and replays only the dropout of the latest forward pass. So the same layers are
run under torch's checkpointing, which also recomputes their activations.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from attacktrain.models.networks.network import Inputs

if TYPE_CHECKING:
    from transformers import PreTrainedConfig


def padded_to_chunks(batch: Inputs, config: PreTrainedConfig, pad_id: int) -> Inputs:
    chunks = [getattr(config, f"{kind}_attn_chunk_length") for kind in set(config.attn_layers)]
    width = batch["input_ids"].shape[1]
    extra = -width % math.lcm(*chunks) if width > min(chunks) else 0
    return {
        key: functional.pad(ids, (0, extra), value=pad_id if key == "input_ids" else 0) for key, ids in batch.items()
    }


@contextmanager
def ordinary_autograd(reformer: Any) -> Iterator[None]:
    positions = reformer.embeddings.position_embeddings
    was_training = positions.training
    # In training mode, axial positions take one width only: the product of their shape.
    positions.training = was_training and not reformer.config.axial_pos_embds
    reformer.encoder.forward = partial(_encode, reformer.encoder)
    try:
        yield
    finally:
        del reformer.encoder.forward
        positions.training = was_training


def _encode(encoder: Any, hidden_states: torch.Tensor, attention_mask: Any = None, **_: Any) -> Any:
    from transformers.models.reformer.modeling_reformer import ReformerEncoderOutput

    attended = hidden_states
    for layer in encoder.layers:
        # A fixed seed in eval mode keeps the hashing, and so the scores, the same from call to call.
        seeds = torch.randint(2**31, (2,)).tolist() if encoder.training else [0, 0]
        run = partial(checkpoint, _layer, use_reentrant=False) if torch.is_grad_enabled() else _layer
        attended, hidden_states = run(layer, attended, hidden_states, attention_mask, seeds)
    joined = encoder.layer_norm(torch.cat([attended, hidden_states], dim=-1))
    return ReformerEncoderOutput(functional.dropout(joined, encoder.dropout, encoder.training), [], [], None)


def _layer(layer: Any, attended: torch.Tensor, hidden: torch.Tensor, mask: Any, seeds: list[int]) -> tuple[Any, Any]:
    # Forked and seeded twice, since attention reseeds the global stream when the config has a `hash_seed`.
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        torch.manual_seed(seeds[0])
        attended = attended + layer.attention(hidden_states=hidden, attention_mask=mask).hidden_states
        torch.manual_seed(seeds[1])
        return attended, hidden + layer.feed_forward(attended)
