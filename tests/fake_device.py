"""A Mac's GPU, played by the CPU. Numbers are real. Where a tensor lies is checked, and what is done with it."""

import sys
import weakref
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from unittest import mock

import torch
import torch._dynamo  # It must not see the device when it is imported.
import yaml
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

MPS, CPU = torch.device("mps", 0), torch.device("cpu")
READS = {"item", "tolist", "cpu", "nonzero", "unique", "equal", "allclose", "masked_select"}
READS |= {"__bool__", "__int__", "__float__", "__index__"}
TAKE_EITHER = {"copy_", "__set__", "backward", "grad", "_has_compatible_shallow_copy_type", "expand_as", "__deepcopy__"}


@cache
def kernels():
    """For each operation, the backends that torch's own table gives it. None for one that is made of others."""
    table = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(table.read_text(), yaml.CSafeLoader)}
    found = {}
    for name, entry in entries.items():
        dispatch = entries.get(entry.get("structured_delegate"), {}).get("dispatch", {}) | entry.get("dispatch", {})
        found[name] = ", ".join(dispatch).split(", ") if dispatch else None
    return found


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class FakeDevice(TorchFunctionMode):
    """Python's side: moves, the `device` that a tensor reports, and calls that mix two places."""

    def __init__(self):
        super().__init__()
        self.memory = weakref.WeakSet()
        self.reads = None
        """Set it to a list to collect the file and line of each wait for the device."""

    def holds(self, tensor):
        return isinstance(tensor, torch.Tensor) and tensor.untyped_storage() in self.memory

    def take(self, values):
        for tensor in tensors_in(values):
            assert tensor.dtype != torch.float64, "the device has no float64"
            self.memory.add(tensor.untyped_storage())
        return values

    def moved(self, tensor, device, dtype=None, copy=False):
        arrives = self.holds(tensor) if device is None else device.type == "mps"
        if self.holds(tensor) and not arrives:
            self.note_read()
        result = tensor.to(dtype or tensor.dtype, copy=copy or arrives != self.holds(tensor))
        if not arrives:
            self.memory.discard(result.untyped_storage())
        return self.take(result) if arrives else result

    def note_read(self):
        frame = sys._getframe()
        while frame.f_code.co_filename == __file__ or frame.f_globals["__name__"].startswith("torch."):
            frame = frame.f_back
        if self.reads is not None:
            self.reads.append(f"{frame.f_globals['__name__']}:{frame.f_lineno}")

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            facts = {"device": MPS, "is_cpu": False, "is_mps": True}
            asked = getattr(function.__self__, "__name__", None)
            return facts[asked] if asked in facts and self.holds(args[0]) else function(*args)
        if name == "cpu":
            return self.moved(args[0], CPU)
        if name in ("to", "type_as"):
            tensor, *target = args
            if target and isinstance(target[0], torch.Tensor):
                return self.moved(tensor, MPS if self.holds(target[0]) else CPU, target[0].dtype)
            copy = kwargs.pop("copy", False)
            device, dtype, *_ = torch._C._nn._parse_to(*target, **kwargs)
            return function(*args, **kwargs) if str(device) == "meta" else self.moved(tensor, device, dtype, copy)
        if name not in ("device", "_parse_to") and (asked := kwargs.get("device")) and str(asked) != "meta":
            return self.moved(function(*args, **kwargs | {"device": CPU}), torch.device(asked))
        given = tensors_in(args, kwargs)
        if any(map(self.holds, given)):
            self.check(name, args, given)
        return function(*args, **kwargs)

    def check(self, name, args, given):
        assert name not in ("numpy", "__array__"), "a tensor on the device is no array"
        indexes = name in ("__getitem__", "__setitem__", "index_put", "index_put_") and self.holds(args[0])
        if name in READS or (indexes and any(t.dtype == torch.bool for t in tensors_in(args[1]))):
            self.note_read()
        strays = [tensor for tensor in given if tensor.ndim and not self.holds(tensor)]
        assert not strays or indexes or name in TAKE_EITHER, f"{name} got a tensor that is on the CPU"


class Kernels(TorchDispatchMode):
    """The kernels' side, backward passes too: results stay on the device, which must have the operation."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result, name = operation(*args, **(kwargs or {})), operation.name().removeprefix("aten::")
        with torch._C.DisableTorchFunction():
            given = tensors_in(args, kwargs)
            if not any(map(self.device.holds, given)) or name in ("copy_", "_to_copy"):
                return result if name != "_to_copy" or not self.device.holds(args[0]) else self.device.take(result)
            backends = kernels().get(name)
            has_kernel = not backends or any(b == "MPS" or b.startswith("Composite") for b in backends)
            # What torch chose because it saw the CPU says nothing of the device.
            assert has_kernel or "cpu" in name or "mkldnn" in name or "_slow_conv" in name, f"the device has no {name}"
            if name.startswith("scatter_reduce") and args[4] in ("amin", "amax"):
                assert args[0].is_floating_point(), "the device finds no minimum or maximum of integers"
            return self.device.take(result)


@contextmanager
def on_fake_device():
    device = FakeDevice()
    real = torch._C._group_tensors_by_device_and_dtype  # It runs in C++, which sees only the CPU.

    def grouped(lists, *others):
        place = MPS if device.holds(lists[0][0]) else CPU
        return {(place, dtype): group for (_, dtype), group in real(lists, *others).items()}

    with (
        mock.patch("torch.backends.mps.is_available", lambda: True),
        mock.patch("torch.mps.manual_seed"),
        mock.patch("torch.Event"),
        mock.patch("torch._C._group_tensors_by_device_and_dtype", grouped),
        Kernels(device),
        device,
    ):
        yield device
