"""Checkpoints: whole or absent, checked when read, and free of pickles."""

from __future__ import annotations

import json
import re
import shutil
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from attacktrain.errors import UsageError
from attacktrain.reporting.files import write_folder
from attacktrain.reporting.terminal import warn
from attacktrain.training.run.flattening import flatten, unflatten, unshared
from attacktrain.training.run.migrations import checkpoint_contents

CHECKPOINT_FORMAT = 2
_NAME = re.compile(r"checkpoint-(\d+)-step-\d+")


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum


class Checkpoints:
    def __init__(self, run_folder: Path, keep: int) -> None:
        self.run_folder = run_folder
        self.keep = keep

    def _oldest_first(self) -> list[tuple[int, Path]]:
        matches = ((_NAME.fullmatch(path.name), path) for path in self.run_folder.glob("checkpoint-*"))
        return sorted((int(match[1]), path) for match, path in matches if match)

    def save(self, contents: dict[str, Any], step: int) -> None:
        """`contents` are plain values, tensors and arrays, nested in any way."""

        def fill(folder: Path) -> None:
            tensors: dict[str, torch.Tensor] = {}
            (folder / "state.json").write_text(json.dumps(flatten(contents, tensors)), encoding="utf-8")
            save_file(unshared(tensors), folder / "tensors.safetensors")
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


def read_checkpoint(folder: Path) -> dict[str, Any]:
    stored = json.loads((folder / "state.json").read_text(encoding="utf-8"))
    # Copied out of the file's memory map, so that the file can be deleted and the tensors are aligned as new ones are.
    tensors = {key: tensor.clone() for key, tensor in load_file(folder / "tensors.safetensors").items()}
    contents = unflatten(stored, tensors)
    version = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))["format_version"]
    return checkpoint_contents(contents, version, folder)
