"""Saving weights as they are held in memory, where the libraries would refuse them."""

from __future__ import annotations

import copy
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from attacktrain.models.folding import folds

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


_NO_LIMIT = 10**7
_WRAPPERS = re.compile(r"^(module\.)+|(?<![^.])_orig_mod\.")


def save_pretrained(model: PreTrainedModel, folder: Path) -> None:
    """transformers loads generation settings that it will not save, such as a temperature without sampling."""
    from transformers import GenerationConfig

    if not model.can_generate():
        model.save_pretrained(folder)
        return
    settings, model.generation_config = model.generation_config, GenerationConfig()
    try:
        model.save_pretrained(folder)
    finally:
        model.generation_config = settings
    stored = copy.copy(settings)
    stored.compile_config = None
    stored.to_json_file(Path(folder, "generation_config.json"))


def save_tokenizer(tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    """One that folds characters is saved so that `tokenizer.json` alone gives its ids. Pass a copy: it is changed."""
    if not folds(tokenizer):
        tokenizer.save_pretrained(folder)
        return
    tokenizer.backend_tokenizer.no_padding()
    if tokenizer.model_max_length < _NO_LIMIT:
        tokenizer.backend_tokenizer.enable_truncation(tokenizer.model_max_length, direction=tokenizer.truncation_side)
    tokenizer.save_pretrained(folder)
    path = Path(folder, "tokenizer_config.json")
    # The generic class, under the name that transformers 4 knows too.
    settings = json.loads(path.read_text(encoding="utf-8")) | {"tokenizer_class": "PreTrainedTokenizerFast"}
    path.write_text(json.dumps(settings, indent=2), encoding="utf-8")


def _identity(tensor: torch.Tensor) -> tuple[Any, ...]:
    """The same for tied weights, and different for views of one buffer, which cuDNN makes of an LSTM's."""
    return tensor.device, tensor.data_ptr() or id(tensor), tensor.shape, tensor.stride()


def save_module(module: nn.Module, path: Path) -> None:
    """Each tensor once, under its first name."""
    first = {_identity(tensor): (name, tensor) for name, tensor in reversed(module.state_dict().items())}
    save_file({name: tensor.to("cpu", copy=True).contiguous() for name, tensor in first.values()}, path)


def load_module(module: nn.Module, path: Path) -> None:
    """Raises `RuntimeError` unless the stored weights and the module's are the same set, wrappers' prefixes aside."""
    held, stored = module.state_dict(), load_file(path)
    names = {_WRAPPERS.sub("", name): name for name in held}
    stored = {
        name if name in held else names.get(_WRAPPERS.sub("", name), name): value for name, value in stored.items()
    }
    filled = {_identity(held[name]) for name in stored if name in held}
    missing = [name for name, tensor in held.items() if _identity(tensor) not in filled]
    if unknown := stored.keys() - held.keys():
        raise RuntimeError(f"{min(unknown)} is stored but unknown")
    if missing:
        raise RuntimeError(f"{missing[0]} is missing")
    module.load_state_dict(stored, strict=False)
