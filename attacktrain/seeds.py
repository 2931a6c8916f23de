"""Random streams that depend on what they are for, and never on what ran before them."""

from __future__ import annotations

import hashlib


def derive_seed(*parts: object) -> int:
    """A 32-bit seed from plain ints and strings, such as (seed, "round", 3, row)."""
    return int.from_bytes(hashlib.blake2s("/".join(map(str, parts)).encode(), digest_size=4).digest(), "little")
