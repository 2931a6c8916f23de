"""The errors that attacktrain raises on purpose."""


class UsageError(ValueError):
    """A mistake in the input or the options. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """A run that was set up correctly cannot go on: a full disk, or a model that fails on most rows."""
