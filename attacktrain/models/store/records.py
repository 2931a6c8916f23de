"""A stored model's record: reading it once, from a folder or the hub, and the files that stand beside the weights."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from attacktrain.decisions import POINT_FILE, POINT_FORMAT, OperatingPoint
from attacktrain.errors import UsageError
from attacktrain.models.networks.builtin import BUILT_IN
from attacktrain.models.record import RECORD_FORMAT, ModelRecord, is_first_format
from attacktrain.models.store.pretrained import load_config
from attacktrain.models.store.sources import Source
from attacktrain.reporting.files import read_json, write_json

MODEL_FILE = "attacktrain_model.json"
"""A plain module's config: its class, and its record."""
WEIGHTS_FILE = "model.safetensors"
ADAPTER_RECORD_FILE = "attacktrain_config.json"
"""What an adapter changes in the config of its base. transformers would take a `config.json` for a whole model's."""
LINEAGE_FILE = "attacktrain_training.json"
_FILES_FORMAT = 1


class StoredModel(NamedTuple):
    """What is known of a model by its name, before its weights are loaded. An untrained `lstm` has only the name."""

    name: str
    source: Source
    record: ModelRecord
    config: Any = None
    """A Hugging Face model's."""
    plain: dict[str, Any] | None = None
    """A plain module's `MODEL_FILE`."""

    @classmethod
    def of(cls, name: str | os.PathLike[str] | StoredModel, untrained: bool = False) -> StoredModel:
        """With `untrained`, `lstm` and `cnn` are the built-in models even beside a folder of that name."""
        if isinstance(name, StoredModel):
            return name
        source = Source.of(name)
        if name in BUILT_IN and (untrained or not source.is_folder):
            return cls(str(name), source, ModelRecord())
        if source.is_folder and source.has(MODEL_FILE):
            plain = read_json(Path(source.place, MODEL_FILE), RECORD_FORMAT)
            record = _with_files(ModelRecord.from_dict(plain), source, plain["format_version"] == 1)
            return cls(str(source), source, record, plain=plain)
        config = load_config(source)
        if getattr(config, "attacktrain_adapter", False):
            _adapt(config, source)
        record = _with_files(ModelRecord.carried_by(config), source, is_first_format(config))
        return cls(str(source), source, record, config)


def record_of(model: Any) -> ModelRecord:
    """That of a Hugging Face model object, which `from_pretrained` may have read from a folder of the first format."""
    config = model.config
    record = ModelRecord.carried_by(config)
    if is_first_format(config) and os.path.isdir(config.name_or_path):
        return _with_files(record, Source(config.name_or_path), first_format=True)
    return record


def _adapt(config: Any, adapter: Source) -> None:
    """The base's threshold and lineage are not the adapted model's."""
    if path := adapter.file(ADAPTER_RECORD_FILE):
        ModelRecord().attach(config)
        for name, value in read_json(path, _FILES_FORMAT)["config"].items():
            setattr(config, name, value)
        config.id2label = {int(number): label for number, label in config.id2label.items()}
    elif not adapter.has("config.json"):
        replace(ModelRecord.carried_by(config), operating_point=None, method=None, trained_against=None).attach(config)


def _with_files(record: ModelRecord, source: Source, first_format: bool) -> ModelRecord:
    """The one migration: format 1 kept these only in their files. Since then the files are copies, for people."""
    record.folder = Path(source.place) if source.is_folder else None
    if first_format and (path := source.file(LINEAGE_FILE)):
        stored = read_json(path, _FILES_FORMAT)
        record.method, record.trained_against = stored.get("method"), stored.get("trained_against")
    if path := source.file(POINT_FILE):
        stored, known = read_json(path, POINT_FORMAT), record.operating_point
        # Its threshold may have been edited. But `push_to_hub` leaves an earlier model's file in place.
        if known is None or known.min_log_odds == stored.get("min_log_odds"):
            try:
                record.operating_point = OperatingPoint.from_dict(stored)
            except (KeyError, TypeError, ValueError) as error:
                raise UsageError(f"{path} is damaged ({error}). Restore it, or delete it.") from None
    return record


def write_files(record: ModelRecord, folder: Path) -> None:
    """The parts of a record that the manual tells users to read."""
    for name in (LINEAGE_FILE, POINT_FILE):  # An earlier model's.
        (folder / name).unlink(missing_ok=True)
    if record.method:
        lineage = {"method": record.method, "trained_against": record.trained_against}
        write_json(folder / LINEAGE_FILE, {"format_version": _FILES_FORMAT, **lineage})
    if record.operating_point:
        record.operating_point.save(folder)


def write_adapter_record(settings: dict[str, Any], folder: Path) -> None:
    write_json(folder / ADAPTER_RECORD_FILE, {"format_version": _FILES_FORMAT, "config": settings})
