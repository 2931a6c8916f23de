"""`Pipeline`: called as a transformers pipeline is."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from attacktrain.errors import UsageError
from attacktrain.models.victims.victims import NetworkVictim
from attacktrain.text import Content

Answer = dict[str, Any]
_TEXTS_AT_ONCE = 2048
# Options of transformers that have no work here: batches are cut by tokens, and texts at the model's limit.
_NEEDLESS = ("batch_size", "num_workers", "padding", "truncation")


class Pipeline(ABC):
    """What `pipeline` gives. Several threads may share one; their calls take turns.

    Args:
        victim: The model, as `eval` asks it.
        options: The defaults of each call, such as `top_k`.
    """

    columns: tuple[str, ...] = ("prediction", "score")
    """What `predict` adds to a row."""
    takes: tuple[str, ...] = ()
    """The options of a call."""

    def __init__(self, victim: NetworkVictim, options: Mapping[str, Any]) -> None:
        self.victim, self.network, self.record = victim, victim.network, victim.record
        self._defaults, self._lock = self._checked(options), threading.Lock()

    def __call__(self, inputs: Any, **options: Any) -> Any:
        """The answers to one text, or to a list of them. An iterator of texts gives an iterator of answers.

        A pair is a tuple, or a dict of `text` and `text_pair`.
        """
        settings = self._defaults | self._checked(options)
        if isinstance(inputs, str | Mapping):
            (answer,) = self._stream([inputs], settings)
            is_flat = isinstance(answer, list) and ("top_k" in options or "top_k" not in settings)
            return answer if is_flat or not isinstance(inputs, str) else [answer]
        if not isinstance(inputs, Iterable):
            raise UsageError(f"A pipeline takes a text or a list of texts, not {type(inputs).__name__}.")
        answers = self._stream(inputs, settings)
        return answers if isinstance(inputs, Iterator) else list(answers)

    def _checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := sorted(options.keys() - {*self.takes, *_NEEDLESS}):
            known = ", ".join(self.takes) or "none"
            raise UsageError(f"A {self.victim.task} pipeline has no option {unknown[0]!r}. It has: {known}.")
        if (top_k := options.get("top_k")) is not None and (not isinstance(top_k, int) or top_k < 1):
            raise UsageError(f"top_k takes a count from 1, or None for every label, not {top_k!r}.")
        return {name: value for name, value in options.items() if name in self.takes}

    def _stream(self, inputs: Iterable[Any], settings: Mapping[str, Any]) -> Iterator[Any]:
        contents = map(_content, inputs)
        while chunk := list(islice(contents, _TEXTS_AT_ONCE)):
            with self._lock:
                answers = self._answers(chunk, **settings)
            yield from answers

    @abstractmethod
    def _answers(self, texts: list[Content]) -> Sequence[Any]:
        """One for each text."""

    @abstractmethod
    def cells(self, answer: Any) -> tuple[Any, ...]:
        """An answer as the values of `columns`."""


def _content(given: Any) -> Content:
    if isinstance(given, str):
        return given
    fields = given
    if isinstance(given, Mapping):
        fields = [given.get("text")] if given.get("text_pair") is None else [given.get("text"), given["text_pair"]]
    if not isinstance(fields, list | tuple) or not fields or not all(isinstance(field, str) for field in fields):
        raise UsageError(f"A pipeline takes texts, and pairs of them, and was given {given!r:.60}.")
    return fields[0] if len(fields) == 1 else tuple(fields)
