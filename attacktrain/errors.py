"""The errors that attacktrain raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """A mistake in the input or the options. The message names the cause and the remedy."""


class NoGradients(UsageError):
    """The model cannot give gradients for its words."""


class RunError(RuntimeError):
    """A run that was set up correctly cannot go on: a full disk, or a model that fails on most rows."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    names = sorted(known)
    guess = "".join(f" Did you mean {match}?" for match in get_close_matches(name, names, n=1))
    return UsageError(f"Unknown {kind} {name!r}.{guess} Choose from: {', '.join(names)}.")
