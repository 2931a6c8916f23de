"""Warnings, and users' text inside a message. This file imports nothing heavy."""

import logging
import re
from collections.abc import Iterable

from attacktrain.errors import in_callers_terms

logger = logging.getLogger("attacktrain")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def warn(message: str) -> None:
    logger.warning("Warning: %s", terminal_safe(in_callers_terms(message)))


def terminal_safe(text: object, keep_newlines: bool = False) -> str:
    """`text` with control and direction characters shown as escapes."""

    def shown(match: re.Match[str]) -> str:
        return match[0] if keep_newlines and match[0] == "\n" else ascii(match[0])[1:-1]

    return _CONTROL.sub(shown, str(text))


def listing(values: Iterable[object], limit: int = 10) -> str:
    shown = [repr(value[:40] if isinstance(value, str) else value) for value in values]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit} more" if len(shown) > limit else "")
