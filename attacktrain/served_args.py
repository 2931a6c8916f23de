"""How a served model is called. This file imports nothing heavy, so that `--help` is instant."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from attacktrain.errors import UsageError
from attacktrain.options import documented, option

__all__ = ["ServedArgs"]


@documented
@dataclass(kw_only=True)
class ServedArgs:
    """The limits of a `ServedClassifier`, and the flags that go with `--served-model`."""

    max_requests: int = option(10_000, "the most requests of the whole run, retries included")
    max_concurrent_requests: int = option(16, "requests in flight at once")
    request_timeout: float = option(60.0, "seconds before a request is given up, and made again")
    request_retries: int = option(8, "further tries after a timeout, a 429 or a server error, with growing pauses")
    request_options: dict[str, Any] | None = option(
        None, 'more fields for each request, such as {"max_tokens": 200}; null leaves one out', json.loads, "JSON"
    )
    api_key_variable: str | None = option(
        None,
        "the environment variable that holds the key (default: OPENAI_API_KEY, for OpenAI and this machine)",
        metavar="NAME",
    )
    answer_cache: str | None = option(
        None, "keep answers in this file, and trust those in it (default: a new one beside the output)", metavar="FILE"
    )

    def __post_init__(self) -> None:
        for name in ("max_requests", "max_concurrent_requests", "request_timeout"):
            if not getattr(self, name) > 0:
                raise UsageError(f"--{name.replace('_', '-')} must be above 0, not {getattr(self, name)}.")
        if self.request_retries < 0:
            raise UsageError(f"--request-retries must be 0 or more, not {self.request_retries}.")
        if not isinstance(self.request_options, dict | None):
            raise UsageError('--request-options takes a JSON object, such as {"max_tokens": 200}.')
        # The value is not shown: it may be the key itself.
        if self.api_key_variable is not None and not self.api_key_variable.isidentifier():
            raise UsageError("--api-key-variable takes the name of an environment variable, and not the key.")


def is_address(model: object) -> bool:
    return isinstance(model, str) and model.lower().startswith(("http://", "https://"))
