"""Where each supported architecture keeps its layers, and whether a model is still that architecture."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import nn

if TYPE_CHECKING:
    from transformers import PreTrainedModel

__all__ = ["Anatomy", "Block", "anatomy_of", "is_hooked"]

_FAMILIES = {"bert": "Bert", "distilbert": "DistilBert", "roberta": "Roberta", "xlm-roberta": "XLMRoberta"}
_TORCH_PARTS = (nn.Linear, nn.Embedding, nn.LayerNorm, nn.Dropout, nn.ModuleList, nn.Tanh, nn.ReLU, nn.GELU)
_BERT_BLOCK = attrgetter(
    *(f"attention.{name}" for name in ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT_BLOCK = attrgetter(
    *(f"attention.{name}_lin" for name in ("q", "k", "v", "out")),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)


class Block(NamedTuple):
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    out_proj: nn.Linear
    attention_norm: nn.LayerNorm
    ffn_up: nn.Linear
    ffn_down: nn.Linear
    output_norm: nn.LayerNorm


class Anatomy(NamedTuple):
    """The model's own modules, not copies."""

    embeddings: Any
    blocks: list[Block]
    heads: int
    head: Callable[[torch.Tensor], torch.Tensor] | None
    """From each row's first vector to its logits. None for a bare encoder."""

    @property
    def linears(self) -> list[nn.Linear]:
        return [part for block in self.blocks for part in block if isinstance(part, nn.Linear)]


def anatomy_of(model: PreTrainedModel) -> Anatomy | None:
    """None unless this is an unaltered fp32 encoder or sequence classifier of a known family, on the CPU or one GPU."""
    config: Any = getattr(model, "config", None)
    family = _FAMILIES.get(getattr(config, "model_type", ""))
    owner = type(model).forward.__qualname__.removesuffix(".forward")
    if family is None or owner not in (f"{family}Model", f"{family}ForSequenceClassification"):
        return None
    activation = config.activation if family == "DistilBert" else config.hidden_act
    positions = getattr(config, "position_embedding_type", None) or "absolute"
    if activation != "gelu" or positions != "absolute" or getattr(config, "is_decoder", False):
        return None
    if not all(map(_is_stock, model.modules())) or is_hooked(model):
        return None
    (dtype, device), *others = {(weight.dtype, weight.device) for weight in model.parameters()}
    if others or dtype != torch.float32 or device.type not in ("cpu", "cuda"):
        return None
    base = model.base_model
    if family == "DistilBert":
        blocks = [Block(*_DISTILBERT_BLOCK(layer)) for layer in base.transformer.layer]
    else:
        blocks = [Block(*_BERT_BLOCK(layer)) for layer in base.encoder.layer]
    if not blocks or any(block.query.out_features != config.hidden_size for block in blocks):  # Pruned heads.
        return None
    return Anatomy(base.embeddings, blocks, config.num_attention_heads, None if base is model else _head(model, family))


def is_hooked(model: nn.Module) -> bool:
    return any(part._forward_hooks or part._forward_pre_hooks or part._backward_hooks for part in model.modules())


def _is_stock(part: nn.Module) -> bool:
    if "forward" in vars(part):  # It was patched.
        return False
    return type(part) in _TORCH_PARTS or type(part).forward.__module__.startswith("transformers.")


def _head(model: PreTrainedModel, family: str) -> Callable[[torch.Tensor], torch.Tensor]:
    if family == "Bert":
        return lambda first: model.classifier(model.bert.pooler(first[:, None]))
    if family == "DistilBert":
        return lambda first: model.classifier(model.pre_classifier(first).relu())
    return lambda first: model.classifier(first[:, None])
