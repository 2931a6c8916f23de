"""A faster forward pass for BERT-family models on a CPU, which is used only if it agrees with the model's own."""

from attacktrain.models.shortcut.checked import Shortcut, ShortcutRunner

__all__ = ["Shortcut", "ShortcutRunner"]
