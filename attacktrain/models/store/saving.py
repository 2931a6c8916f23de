"""`save_model`: the one way in which a model is written."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attacktrain.errors import UsageError
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.networks.network import Network
from attacktrain.models.quiet import quiet_transformers
from attacktrain.models.record import ModelRecord
from attacktrain.models.store import records
from attacktrain.models.store.adapters import ADAPTER_FOLDER, save_adapted
from attacktrain.models.store.loading import as_network, is_hugging_face
from attacktrain.models.store.weights import save_module, save_pretrained, save_tokenizer

__all__ = ["save_model"]

_HEAD_SETTINGS = ("problem_type", "pad_token_id", "id2label", "label2id")


def save_model(model: Any, folder: str | os.PathLike[str], tokenizer: Any = None) -> None:
    """Writes a model with its tokenizer, and with its thresholds, its prompt and all else that decides its answers.

    Args:
        model: What `load_victim` or `pipeline` gave, a Hugging Face model, or a plain module.
        folder: Is made if it is missing.
        tokenizer: For a model object.
    """
    folder = Path(folder).expanduser()
    if not is_hugging_face(model):
        model = getattr(model, "network", model)
    if isinstance(model, HuggingFaceNetwork):
        with _restoring(model.config), _restoring(model.text_config):
            model.attach_record()
            _save_hugging_face(model.module, model.tokenizer_as_used(), model.record, folder)
    elif is_hugging_face(model) and tokenizer is not None:  # With whatever head it has, or none.
        with _restoring(model.config):
            (record := records.record_of(model)).attach(model.config)
            tokenizer = copy.deepcopy(record.tokenizer(tokenizer))
            tokenizer.model_max_length = record.max_length or tokenizer.model_max_length
            _save_hugging_face(model, tokenizer, record, folder)
    elif network := as_network(model, tokenizer):
        _save_plain(network, folder)
    else:
        raise UsageError(f"A {type(model).__name__} has no weights to save. Give a torch module and its tokenizer.")


@contextmanager
def _restoring(config: object) -> Iterator[None]:
    """The config is the caller's, so it gets its own settings back."""
    before = dict(vars(config))
    try:
        yield
    finally:
        vars(config).clear()
        vars(config).update(before)


def _save_hugging_face(model: Any, tokenizer: Any, record: ModelRecord, folder: Path) -> None:
    with quiet_transformers():
        if hasattr(model, "get_base_model"):
            save_adapted(model, folder)
            settings = vars(model.config).items()
            changed = {name: value for name, value in settings if name.startswith(("attacktrain_", *_HEAD_SETTINGS))}
            records.write_adapter_record(changed, folder / ADAPTER_FOLDER)
        else:
            save_pretrained(model, folder)
    save_tokenizer(tokenizer, folder)
    records.write_files(record, folder)


def _save_plain(network: Network, folder: Path) -> None:
    module, tokenizer = network.module, network.tokenizer
    folder.mkdir(parents=True, exist_ok=True)
    save_module(module, folder / records.WEIGHTS_FILE)
    stored = {"class": type(module).__name__, **network.record.to_dict()}
    if hasattr(module, "architecture") and hasattr(tokenizer, "to_dict"):
        stored |= {"architecture": module.architecture, "tokenizer": tokenizer.to_dict()}
    elif hasattr(tokenizer, "save_pretrained"):
        tokenizer.save_pretrained(folder)
    (folder / records.MODEL_FILE).write_text(json.dumps(stored), encoding="utf-8")
    records.write_files(network.record, folder)
