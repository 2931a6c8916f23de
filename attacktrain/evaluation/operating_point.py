"""The path by which `tests/recipes/test_commands.py` imports this."""

from attacktrain.decisions import OperatingPoint

__all__ = ["OperatingPoint"]
