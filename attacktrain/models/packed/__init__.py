"""A faster forward pass for BERT-family models, which is used only if it agrees with the model's own."""

from attacktrain.models.packed.encoder import PackedEncoder

__all__ = ["PackedEncoder"]
