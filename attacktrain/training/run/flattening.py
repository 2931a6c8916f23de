"""Nested state as JSON and a flat dict of tensors, so that storing it needs no pickle."""

from __future__ import annotations

import json
from collections import Counter, OrderedDict
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from attacktrain.errors import UsageError

_MAPPINGS = {"dict": dict, "Counter": Counter, "OrderedDict": OrderedDict}


class Live:
    """Stands for an object that cannot be stored as data, such as a function in a scheduler's state."""


def with_live_objects(stored: object, live: object) -> Any:
    """`stored`, with each `Live` taken from the same place in a freshly built state."""
    if isinstance(stored, Live):
        return live
    if type(stored) is dict and isinstance(live, dict):
        return {key: with_live_objects(value, live.get(key)) for key, value in stored.items()}
    if type(stored) is list and isinstance(live, list) and len(stored) == len(live):
        return list(map(with_live_objects, stored, live))
    return stored


def flatten(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    """To JSON, keeping tuples and keys that are not strings. Tensors are moved to `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors[key := str(len(tensors))] = value.detach().cpu().contiguous()
        return {"tensor": key}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": flatten(torch.tensor(value), tensors)}
    if isinstance(value, pa.ChunkedArray):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, pa.schema({"": value.type})) as writer:
            writer.write_table(pa.table({"": value}))
        return {"arrow": flatten(np.frombuffer(sink.getvalue(), np.uint8), tensors)}
    if isinstance(value, dict):
        kind = type(value).__name__ if type(value).__name__ in _MAPPINGS else "dict"
        return {kind: [[flatten(key, tensors), flatten(entry, tensors)] for key, entry in value.items()]}
    if isinstance(value, list | tuple):
        entries = [flatten(entry, tensors) for entry in value]
        return entries if isinstance(value, list) else {"tuple": entries}
    if getattr(value, "shape", None) == ():  # A NumPy number.
        return value.item()
    return value if isinstance(value, bool | int | float | str | None) else {"live": None}


def unflatten(value: object, tensors: dict[str, torch.Tensor]) -> Any:
    if isinstance(value, list):
        return [unflatten(entry, tensors) for entry in value]
    if not isinstance(value, dict):
        return value
    ((kind, inner),) = value.items()
    if kind == "array":
        return unflatten(inner, tensors).numpy()
    if kind == "arrow":
        return pa.ipc.open_stream(unflatten(inner, tensors).tobytes()).read_all()[0]
    if kind in _MAPPINGS:
        return _MAPPINGS[kind](dict(unflatten(inner, tensors)))
    return tensors[inner] if kind == "tensor" else tuple(unflatten(inner, tensors)) if kind == "tuple" else Live()


def refuse_unstorable(state: object, owner: str) -> None:
    if '{"live": null}' in json.dumps(flatten(state, {})):
        raise UsageError(
            f"{owner}.state_dict() holds an object that a checkpoint cannot store. Give tensors, arrays and plain "
            "values: for a module, its own state_dict()."
        )


def unshared(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """safetensors refuses tensors that share memory, as cuDNN's RNN weights do."""
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    return {key: t.clone() if users[t.untyped_storage().data_ptr()] > 1 else t for key, t in tensors.items()}
