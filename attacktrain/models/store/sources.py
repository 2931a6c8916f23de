"""Where a model's name points, and why it could not be fetched from there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError
from torch import nn

from attacktrain.errors import RunError, UsageError, explaining_memory
from attacktrain.models.quiet import quiet_transformers
from attacktrain.served_args import is_address

_OTHER_FORMATS = {".onnx": "ONNX", ".ort": "ONNX", ".gguf": "GGUF", ".tflite": "LiteRT", ".msgpack": "Flax"}
_OTHER_FORMATS |= {".h5": "TensorFlow", ".keras": "Keras"}


class Source(NamedTuple):
    """A folder, or a hub name with the revision that followed its `@`."""

    place: str
    revision: str | None = None

    @classmethod
    def of(cls, name: str | os.PathLike[str]) -> Source:
        """A run's folder stands for its best model."""
        if is_address(name):
            raise UsageError(
                "That is an address, and a model's name or folder is needed here. An endpoint cannot be trained, but "
                "`attack` and `eval` take one: with `--served-model`, or in Python as a `ServedClassifier`."
            )
        place = os.path.expanduser(name)
        for part in ("best_model", "last_model"):
            if os.path.isdir(Path(place, part)):
                return cls(str(Path(place, part)))
        repository, _, revision = place.partition("@")
        if revision and not (os.path.exists(place) or _is_path(repository)):
            return cls(repository, revision)
        return cls(place)

    def __str__(self) -> str:
        return f"{self.place}@{self.revision}" if self.revision else self.place

    @property
    def is_folder(self) -> bool:
        return os.path.isdir(self.place)

    def file(self, name: str) -> Path | None:
        """None if it has no such file. For a hub name, this asks the hub or its cache."""
        if self.is_folder or _is_path(self.place):
            return path if (path := Path(self.place, name)).exists() else None
        from transformers.utils import cached_file

        try:
            found = cached_file(self.place, name, revision=self.revision)
        except (OSError, ValueError):
            return None
        return Path(found) if found else None

    def has(self, name: str) -> bool:
        return self.file(name) is not None

    def load(self, kind: Any, role: str, **options: Any) -> Any:
        """`kind.from_pretrained`, which never runs stored code. `role`, such as "tokenizer", is for the message."""
        with self.fetching(role):
            return kind.from_pretrained(self.place, revision=self.revision, trust_remote_code=False, **options)

    @contextmanager
    def fetching(self, role: str) -> Iterator[None]:
        """Turns the libraries' failures into one message."""
        if os.path.isfile(self.place):
            self.refuse_other_format()
            raise UsageError(f"Cannot load the {role}: {self} is a file. Give the folder that save_pretrained wrote.")
        if _is_path(self.place) and not self.is_folder:
            raise UsageError(f"Cannot load the {role}: there is no folder {self}. The working folder is {Path.cwd()}.")
        try:
            with explaining_memory(), quiet_transformers(), without_hub_kernels():
                yield
        except (UsageError, RunError):
            raise
        except (OSError, ValueError, ImportError, SafetensorError, RuntimeError) as error:
            if "no file named" in str(error).lower():
                self.refuse_other_format()
            cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise UsageError(f"Cannot load the {role} {str(self)!r}: {cause}\n{self._remedy(str(error))}") from error

    def refuse_other_format(self) -> None:
        """For a place that has no weights for PyTorch: says so, if it has them for another runtime."""
        place = Path(self.place)
        for path in [*place.glob("*"), *place.glob("onnx/*")] if self.is_folder else [place]:
            if kind := _OTHER_FORMATS.get(path.suffix.lower()):
                raise UsageError(
                    f"{self} is a model in {kind} format, and only PyTorch's weights are loaded. Give the checkpoint "
                    "that it was exported from. Or, to measure it as it is, write a function from texts to its scores, "
                    "and pass that in Python or with --model-from-file."
                )

    def _remedy(self, error: str) -> str:
        said = error.lower()
        if "gated repo" in said:
            return "It is gated. Accept its terms on its hub page, then run `hf auth login`."
        if "use_hub_kernels" in said:
            return "It names a kernel from the hub, whose code is never run. Remove that from its config.json."
        if "sentencepiece" in said or "protobuf" in said:
            return "Its tokenizer needs SentencePiece. Run `pip install 'attacktrain[sentencepiece]'`."
        if "trust_remote_code" in said or "custom code" in said:
            return "It needs its own code, and stored code is never run. Load it yourself, and pass the object."
        if self.is_folder:
            return "Save the model and its tokenizer again with save_pretrained."
        download = f"hf download {self.place}" + (f" --revision {self.revision}" if self.revision else "")
        return (
            f"Check the name; for a private model, run `hf auth login`. To work offline, run `{download}` once while "
            "online, or give the path of a folder that holds it."
        )


@contextmanager
def without_hub_kernels() -> Iterator[None]:
    """transformers would download and run code for a model's activations, and for the attention that it names."""
    before, os.environ["USE_HUB_KERNELS"] = os.environ.get("USE_HUB_KERNELS"), "NO"
    try:
        yield
    finally:
        del os.environ["USE_HUB_KERNELS"]
        if before is not None:
            os.environ["USE_HUB_KERNELS"] = before


def drop_hub_kernels(module: nn.Module) -> None:
    """A model that the caller loaded would download kernels whenever it switches between training and scoring."""
    for part in module.modules():
        if getattr(part, "use_kernels", False):
            vars(part)["_use_kernels"] = False  # The public setter fails while USE_HUB_KERNELS is off.


def _is_path(name: str) -> bool:
    return name.startswith((".", "~")) or Path(name).is_absolute() or name.count("/") > 1
