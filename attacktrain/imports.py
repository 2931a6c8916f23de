"""Telling another library's objects without importing it."""

import sys


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: a library that is not loaded has made no objects."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
