"""The errors that attacktrain raises on purpose, and their wording for each kind of caller."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

_ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
# A command in backticks, and a value in quotes, are matched only so that they are passed over.
_FLAG = re.compile(
    r"`[^`\n]*`|(?<!\w)'[^'\n]*'(?!\w)|(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)"
    r"(?: (?P<value>classification|regression|seq2seq|causal-lm|multi-label|tagging"
    r"|disguise|multilingual|none|space|auto|fp32|cpu)\b)?"
)
_ARGUMENTS = {
    "batch-size": "per_device_train_batch_size",
    "dataset-split": "split",
    "epochs": "num_epochs",
    "model-max-length": "max_length",
    "recipe": "attack",
    "text-column": "text_columns",
}
_SWITCHES = {"attack_n", "keep_worst", "log_to_tb", "log_to_wandb", "new_head", "no_header", "resume"}
_SWITCHES |= {"keep_seen_rows"}
_DATA_OPTIONS = {"encoding", "label_column", "no_header", "quote_char", "separator", "subset", "task", "text_columns"}
_DATA_OPTIONS |= {"entity_types"}
_LESS_MEMORY = (
    "There is not enough memory for this model. Choose a smaller one or a lower --model-max-length, train an adapter "
    "with --lora-rank, or use a --device that has more."
)
_COMMAND_LINE_ONLY = {"interactive", "model-from-file", "overwrite", "parallel"}


@contextmanager
def on_command_line() -> Iterator[None]:
    """Inside, messages keep their flags."""
    token = _ON_COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _ON_COMMAND_LINE.reset(token)


def in_callers_terms(message: str) -> str:
    """Messages are written with flags. A Python caller gets the arguments that those flags stand for."""

    def argument(match: re.Match[str]) -> str:
        flag, value = match["name"], match["value"]
        if flag is None or flag in _COMMAND_LINE_ONLY:
            return match[0]
        name = _ARGUMENTS.get(flag, flag.replace("-", "_"))
        given = f'="{value}"' if value else "=True" if name in _SWITCHES else ""
        return f"`DataOptions({name}{given or '=...'})`" if name in _DATA_OPTIONS else f"`{name}{given}`"

    return message if _ON_COMMAND_LINE.get() else _FLAG.sub(argument, message)


class _Advising(Exception):
    def __str__(self) -> str:
        return in_callers_terms(super().__str__())


class UsageError(_Advising, ValueError):
    """A mistake in the input or the options. The message names the cause and the remedy."""


class NoGradients(UsageError):
    """The model cannot give gradients for its words."""


class RunError(_Advising, RuntimeError):
    """A run that was set up correctly cannot go on: a full disk, or a model that fails on most rows."""


def is_out_of_memory(error: BaseException) -> bool:
    # The allocators of the CPU and MPS, and cuBLAS, raise a plain RuntimeError.
    signs = ("out of memory", "can't allocate memory", "Cannot allocate memory", "_ALLOC_FAILED", "Invalid buffer size")
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError | OSError) and any(sign in str(error) for sign in signs)


@contextmanager
def explaining_memory(remedy: str = _LESS_MEMORY) -> Iterator[None]:
    """Inside, running out of memory is a `RunError` that says what to do. It also serves as a decorator."""
    try:
        yield
    except Exception as error:
        if isinstance(error, RunError) or not is_out_of_memory(error):
            raise
        raise RunError(remedy) from error


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    names = sorted(known)
    guess = "".join(f" Did you mean {match}?" for match in get_close_matches(name, names, n=1))
    return UsageError(f"Unknown {kind} {name!r}.{guess} Choose from: {', '.join(names)}.")
