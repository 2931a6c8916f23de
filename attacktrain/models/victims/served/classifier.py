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
from attacktrain.models.victims.served.endpoint import Answer, Endpoint
from attacktrain.models.victims.served.reading import LabelReader
from attacktrain.models.victims.unanswered import Unanswered
from attacktrain.models.victims.victims import Victim
from attacktrain.served_args import ServedArgs
from attacktrain.text import Content
from attacktrain.text.reasoning import answer_start

__all__ = ["ServedClassifier"]

_LOG_PROBABILITIES: Sequence[dict[str, Any]] = (
    {"logprobs": True, "top_logprobs": 20},
    {"logprobs": True, "top_logprobs": 5},
    {},
)
_ANSWER_TOKENS, _REASONING_TOKENS = 16, 4096
_LIMITS = ("max_tokens", "max_completion_tokens")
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
        self._endpoint, self._reader = Endpoint(address, self.args, self._is_whole), LabelReader(checked.label_words)
        self._fields: dict[str, Any] = {"temperature": 0, "max_tokens": _ANSWER_TOKENS}
        self._model, self._prompt = served_model, checked
        self.name = f"{served_model} at {self._endpoint.address}"
        self.label_names = list(checked.label_names or checked.label_words)
        self.classes_by_order = checked.label_names is None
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
            answer = self._first_answer(options)
            while "rejected" in answer and self._drop_rejected_field(answer["rejected"]):
                answer = self._first_answer(options)
            if "rejected" in answer:
                continue
            if not self._is_whole(answer) and not answer["text"][answer_start(answer["text"]) :].strip():
                raise UsageError(
                    f"{self.name} spends all its tokens on reasoning, and never answers. Give it more, as in "
                    "--request-options '{\"max_tokens\": 16000}'."
                )
            if answer.get("needed_more"):
                self._fields = self._fields_for_long_answer()
            return options if any(rivals for _, _, rivals in answer["tokens"] or ()) else {}
        raise UsageError(
            f"{self.name} rejects the request. {answer['rejected']} Check --served-model and {self._about_key()}, or "
            "change the request's fields with --request-options."
        )

    def _first_answer(self, options: dict[str, Any]) -> Answer:
        retries = min(_FIRST_RETRIES, self.args.request_retries)
        try:
            return in_background(self._endpoint.answer(*self._bodies("A short text.", options), retries)).result()
        except ConnectionError as error:
            raise UsageError(
                f"The first request failed. {error} Check the address, --served-model, and {self._about_key()}."
            ) from None

    def _about_key(self) -> str:
        variable = self._endpoint.key_variable
        return f"the key in ${variable}" if variable else "whether it needs a key, which --api-key-variable names"

    def _drop_rejected_field(self, rejection: str) -> bool:
        """Changes a field of ours that the server names, as OpenAI's reasoning models do. False if there is none."""
        if "max_completion_tokens" in rejection and self._fields.pop("max_tokens", None):
            self._fields["max_completion_tokens"] = _REASONING_TOKENS
            return True
        return "temperature" in rejection and self._fields.pop("temperature", None) is not None

    def _fields_for_long_answer(self) -> dict[str, Any]:
        return {name: _REASONING_TOKENS if name in _LIMITS else value for name, value in self._fields.items()}

    def _is_whole(self, answer: Answer) -> bool:
        return not answer.get("cut") or self._reader.label_of(answer["text"], cut=True) is not None

    def _bodies(self, content: Content, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The request, and the same with room for a long answer. A limit that the user gives holds for both."""
        given = self.args.request_options or {}
        messages = [{"role": "user", "content": self._prompt.fill(content)}]

        def body(fields: dict[str, Any]) -> dict[str, Any]:
            unset = dict.fromkeys(_LIMITS) if given.keys() & _LIMITS else {}
            whole = {"model": self._model, "messages": messages, **fields, **unset, **options, **given}
            return {name: value for name, value in whole.items() if value is not None}

        return body(self._fields), body(self._fields_for_long_answer())

    def __call__(self, contents: list[Content]) -> list[np.ndarray]:
        return self.submit(contents).result()

    def submit(self, contents: Sequence[Content]) -> Future[list[np.ndarray]]:
        """Starts the requests for one search, which then waits for these alone."""
        options = self._score_options
        return in_background(self._logits([self._bodies(content, options) for content in contents]))

    async def _logits(self, bodies: list[tuple[dict[str, Any], dict[str, Any]]]) -> list[np.ndarray]:
        # All are awaited though one fails, so that what has been paid for reaches the cache.
        answers = await asyncio.gather(*(self._endpoint.answer(*pair) for pair in bodies), return_exceptions=True)
        return [self._read(answer) for answer in answers]

    def _read(self, answer: dict[str, Any] | BaseException) -> np.ndarray:
        if isinstance(answer, BaseException):
            raise answer
        if "rejected" in answer:
            raise ValueError(answer["rejected"])
        if answer["refused"] or (label := self._reader.label_of(answer["text"], answer.get("cut", False))) is None:
            return Unanswered(self.num_outputs, "refused" if answer["refused"] else "no_label", answer["text"])
        return self._reader.logits(label, answer["tokens"], answer["text"])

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
        asked = [self.name, self._bodies("", self._score_options)[0], self._reader.words]
        return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:16]
