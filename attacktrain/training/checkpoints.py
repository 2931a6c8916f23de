"""Checkpoints: whole or absent, checked when read, and free of pickles."""

from __future__ import annotations

import json
import re
import shutil
import zlib
from collections import Counter, OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.feather
import torch
from safetensors.torch import load_file, save_file

from attacktrain.errors import UsageError
from attacktrain.reporting.files import flush, writing
from attacktrain.reporting.terminal import warn

CHECKPOINT_FORMAT = 1
_NAME = re.compile(r"checkpoint-(\d+)-step-\d+")
_MAPPINGS = {"dict": dict, "Counter": Counter, "OrderedDict": OrderedDict}


class Checkpoint(NamedTuple):
    contents: dict[str, Any]
    """Plain values and tensors, nested in any way."""
    adversarial_texts: pa.ChunkedArray | None


class Live:
    """Stands for an object that cannot be stored as data, such as a function in a scheduler's state."""


def with_live_objects(stored: Any, live: Any) -> Any:
    """`stored`, with each `Live` taken from the same place in a freshly built state."""
    if isinstance(stored, Live):
        return live
    if type(stored) is dict and isinstance(live, dict):
        return {key: with_live_objects(value, live.get(key)) for key, value in stored.items()}
    if type(stored) is list and isinstance(live, list) and len(stored) == len(live):
        return list(map(with_live_objects, stored, live))
    return stored


def _flatten(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    """To JSON, keeping tuples and keys that are not strings. Tensors are moved to `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors[key := str(len(tensors))] = value.detach().cpu().contiguous()
        return {"tensor": key}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": _flatten(torch.tensor(value), tensors)}
    if isinstance(value, dict):
        kind = type(value).__name__ if type(value).__name__ in _MAPPINGS else "dict"
        return {kind: [[_flatten(key, tensors), _flatten(entry, tensors)] for key, entry in value.items()]}
    if isinstance(value, list | tuple):
        entries = [_flatten(entry, tensors) for entry in value]
        return entries if isinstance(value, list) else {"tuple": entries}
    if getattr(value, "shape", None) == ():  # A NumPy number.
        return value.item()
    return value if isinstance(value, bool | int | float | str | None) else {"live": None}


def _unflatten(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    if isinstance(value, list):
        return [_unflatten(entry, tensors) for entry in value]
    if not isinstance(value, dict):
        return value
    ((kind, inner),) = value.items()
    if kind == "array":
        return _unflatten(inner, tensors).numpy()
    if kind in _MAPPINGS:
        return _MAPPINGS[kind](dict(_unflatten(inner, tensors)))
    return tensors[inner] if kind == "tensor" else tuple(_unflatten(inner, tensors)) if kind == "tuple" else Live()


def _unshared(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """safetensors refuses tensors that share memory, as cuDNN's RNN weights do."""
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    return {key: t.clone() if users[t.untyped_storage().data_ptr()] > 1 else t for key, t in tensors.items()}


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def write_folder(folder: Path, fill: Callable[[Path], None]) -> None:
    """Fills a hidden folder, flushes it to the disk, and only then gives it its name."""
    partial, old = (folder.with_name(f".{stage}-{folder.name}") for stage in ("partial", "old"))
    with writing(folder):
        for leftover in (partial, old):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            partial.mkdir()
            fill(partial)
            for path in (*partial.rglob("*"), partial):
                flush(path)
            if folder.exists():
                folder.rename(old)
            partial.rename(folder)
            flush(folder.parent)
        except Exception as error:
            if "(os error " in str(error):  # How safetensors and tokenizers report a full disk.
                raise OSError(str(error)) from error
            raise
        finally:
            for leftover in (partial, old):
                shutil.rmtree(leftover, ignore_errors=True)


class Checkpoints:
    def __init__(self, run_folder: Path, keep: int) -> None:
        self.run_folder = run_folder
        self.keep = keep

    def _oldest_first(self) -> list[tuple[int, Path]]:
        matches = ((_NAME.fullmatch(path.name), path) for path in self.run_folder.glob("checkpoint-*"))
        return sorted((int(match[1]), path) for match, path in matches if match)

    def save(self, checkpoint: Checkpoint, step: int) -> None:
        def fill(folder: Path) -> None:
            tensors: dict[str, torch.Tensor] = {}
            (folder / "state.json").write_text(json.dumps(_flatten(checkpoint.contents, tensors)), encoding="utf-8")
            save_file(_unshared(tensors), folder / "tensors.safetensors")
            if checkpoint.adversarial_texts is not None:
                pa.feather.write_feather(
                    pa.table({"fields": checkpoint.adversarial_texts}), folder / "adversarial.arrow"
                )
            manifest = {
                "format_version": CHECKPOINT_FORMAT,
                "crc32": {path.name: _checksum(path) for path in folder.iterdir()},
            }
            (folder / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")

        number = max((number for number, _ in self._oldest_first()), default=0) + 1
        write_folder(self.run_folder / f"checkpoint-{number:04d}-step-{step}", fill)
        for _, folder in self._oldest_first()[: -self.keep]:
            # Renamed first, so that a kill never leaves half a checkpoint under a checkpoint's name.
            shutil.rmtree(folder.rename(folder.with_name(f".old-{folder.name}")))

    def newest_whole(self) -> Path | None:
        """Damaged ones that are newer are reported, and set aside so that they do not count among those kept."""
        for _, folder in reversed(self._oldest_first()):
            try:
                manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
                version = int(manifest["format_version"])
                checksums = dict(manifest["crc32"]) if version <= CHECKPOINT_FORMAT else {}
                files = {path.name: path for path in folder.iterdir()}
                fault = next(
                    (f"{name} has changed" for name, crc in checksums.items() if _checksum(files[name]) != crc), None
                )
            except (OSError, ValueError, KeyError, TypeError) as error:
                version, fault = CHECKPOINT_FORMAT, f"{type(error).__name__}: {error}"
            if version > CHECKPOINT_FORMAT:
                raise UsageError(f"{folder} was saved by a newer attacktrain. Upgrade to resume it.")
            if fault is None:
                return folder
            warn(f"{folder} is damaged ({fault}). Going back to the checkpoint before it, or to the start.")
            aside = folder.with_name(f"damaged-{folder.name}")
            shutil.rmtree(aside, ignore_errors=True)
            folder.rename(aside)
        return None


def read_checkpoint(folder: Path) -> Checkpoint:
    stored = json.loads((folder / "state.json").read_text(encoding="utf-8"))
    # Copied out of the file's memory map, so that the file can be deleted and the tensors are aligned as new ones are.
    tensors = {key: tensor.clone() for key, tensor in load_file(folder / "tensors.safetensors").items()}
    rows = folder / "adversarial.arrow"
    texts = pa.feather.read_table(rows, memory_map=False)["fields"] if rows.exists() else None
    return Checkpoint(_unflatten(stored, tensors), texts)
