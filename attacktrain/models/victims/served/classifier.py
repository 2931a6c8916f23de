"""`ServedClassifier`: a prompt and label words make a chat endpoint a victim."""

from __future__ import annotations

import asyncio
import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from attacktrain.errors import UsageError
from attacktrain.models.prompt import Prompt
from attacktrain.models.victims.calls import in_background
from attacktrain.models.victims.served.cache import AnswerCache
from attacktrain.models.victims.served.endpoint import Endpoint
from attacktrain.models.victims.served.reading import LabelReader
from attacktrain.models.victims.unanswered import Unanswered
from attacktrain.models.victims.victims import Victim
from attacktrain.served_args import ServedArgs
from attacktrain.text import Content

__all__ = ["ServedClassifier"]

_LOG_PROBABILITIES: Sequence[dict[str, Any]] = (
    {"logprobs": True, "top_logprobs": 20},
    {"logprobs": True, "top_logprobs": 5},
    {},
)
_ANSWER_TOKENS = 16
_FIRST_RETRIES = 2


class ServedClassifier(Victim):
    """A model behind an OpenAI-compatible chat endpoint, as a classifier that `Attacker` and `evaluate` take.

    Args:
        address: Such as http://localhost:8000/v1.
        served_model: The model's name there.
        prompt: The user's message, in which `{text}` marks the text.
        label_words: What the model answers for each class, in the order of the classes.
        served_args: The cap on requests, how many run at once, timeouts, and where the key is.
    """

    classes_by_order = True

    def __init__(
        self,
        address: str,
        served_model: str,
        prompt: str,
        label_words: Sequence[str] | str,
        served_args: ServedArgs | None = None,
    ) -> None:
        if (checked := Prompt.of(prompt, label_words)) is None:
            raise UsageError("An endpoint needs a --prompt with {text} in it, and --label-words.")
        self.args = served_args or ServedArgs()
        self._endpoint, self._reader = Endpoint(address, self.args), LabelReader(checked.label_words)
        self._model, self._prompt = served_model, checked
        self.name = f"{served_model} at {self._endpoint.address}"
        self.label_names = list(checked.label_words)
        self.scores = self.exact_scores = self

    @property
    def num_outputs(self) -> int:
        return len(self._reader.words)

    @property
    def gives_scores(self) -> bool:  # type: ignore[override]
        return bool(self._score_options)

    @cached_property
    def _score_options(self) -> dict[str, Any]:
        """The first request finds out what the server gives, and shows a wrong address, name or key at once."""
        for options in _LOG_PROBABILITIES:
            body = self._body("A short text.", options)
            try:
                answer = in_background(
                    self._endpoint.answer(body, min(_FIRST_RETRIES, self.args.request_retries))
                ).result()
            except ConnectionError as error:
                raise UsageError(
                    f"The first request failed. {error} Check the address, --served-model, and the key in "
                    f"${self.args.api_key_variable}."
                ) from None
            if "rejected" not in answer:
                return options if any(rivals for _, _, rivals in answer["tokens"] or ()) else {}
        raise UsageError(
            f"{self.name} rejects the request. {answer['rejected']} Check --served-model, or change the request's "
            "fields with --request-options."
        )

    def _body(self, content: Content, options: dict[str, Any]) -> dict[str, Any]:
        messages = [{"role": "user", "content": self._prompt.fill(content)}]
        body = {"model": self._model, "messages": messages, "temperature": 0, "max_tokens": _ANSWER_TOKENS}
        body |= options | (self.args.request_options or {})
        return {name: value for name, value in body.items() if value is not None}

    def __call__(self, contents: list[Content]) -> list[np.ndarray]:
        return self.submit(contents).result()

    def submit(self, contents: Sequence[Content]) -> Future[list[np.ndarray]]:
        """Starts the requests for one search, which then waits for these alone."""
        return in_background(self._logits([self._body(content, self._score_options) for content in contents]))

    async def _logits(self, bodies: list[dict[str, Any]]) -> list[np.ndarray]:
        # All are awaited though one fails, so that what has been paid for reaches the cache.
        answers = await asyncio.gather(*map(self._endpoint.answer, bodies), return_exceptions=True)
        return [self._read(answer) for answer in answers]

    def _read(self, answer: dict[str, Any] | BaseException) -> np.ndarray:
        if isinstance(answer, BaseException):
            raise answer
        if "rejected" in answer:
            raise ValueError(answer["rejected"])
        if answer["refused"] or not (found := self._reader.find(answer["text"])):
            return Unanswered(self.num_outputs, "refused" if answer["refused"] else "no_label", answer["text"])
        return self._reader.logits(found[0], answer["tokens"])

    def keep_answers(self, path: Path, fresh: bool) -> None:
        if not self.args.answer_cache:
            self._endpoint.cache = AnswerCache(path)
            if fresh:  # The model behind the name may have changed since.
                self._endpoint.cache.clear()

    def describe(self) -> dict[str, Any]:
        unknown = {"precision": None, "forward_pass": None}
        return {**unknown, **self._prompt.describe(), "scores": "log-probabilities" if self.gives_scores else "labels"}

    def usage(self) -> dict[str, int]:
        return dict(self._endpoint.spent)

    def fingerprint(self) -> str:
        asked = [self.name, self._body("", self._score_options), self._reader.words]
        return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:16]
