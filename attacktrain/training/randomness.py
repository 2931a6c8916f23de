"""The global random streams are set from a run's position, so a checkpoint has none to store."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from attacktrain.seeds import derive_seed


def seed_globals(*position: object) -> None:
    seed = derive_seed(*position)
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(
        seed
    )  # `torch.manual_seed` takes a millisecond to queue work for absent devices.
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


@contextmanager
def seeded_rng(*position: object) -> Iterator[None]:
    """Seeds the global streams, and hands the caller's back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
            seed_globals(*position)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
