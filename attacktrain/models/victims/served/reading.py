"""From what a chat model wrote to a class, and from its tokens' log-probabilities to a score for each class."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import regex

from attacktrain.errors import UsageError
from attacktrain.text.reasoning import answer_start

_NEGATION = regex.compile(r"\b(?:no|not|non|never|neither|cannot|unable|\w+n['’]t)\b", regex.IGNORECASE)
_LEADING_MARKS = regex.compile(r"^[^\p{L}\p{N}]+")
_END_OF_VERDICT = regex.compile(r"[.!\n。]")
# Scripts without spaces have no word boundary to ask for.
_LETTER = r"[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"
ONLY_A_LABEL = -20.0
"""The other classes' logit, where an answer came without log-probabilities."""


class LabelReader:
    """Finds label words in answers such as "Positive." and "**Label:** not spam"."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = [word.strip().lower() for word in words]
        if len(set(self.words)) < max(2, len(words)) or not all(self.words):
            raise UsageError("--label-words takes a different word for each class, such as negative,positive.")
        self._pattern = regex.compile(rf"(?V1i)(?<!{_LETTER})\L<words>(?!{_LETTER})", words=self.words)

    def find(self, text: str) -> tuple[int, int] | None:
        """The class, and where its word starts. None for no label word, for several, and for one after a negation."""
        matches = list(self._pattern.finditer(text))
        named = {match[0].lower() for match in matches}
        if len(named) != 1 or not named <= set(self.words) or _NEGATION.search(text[: matches[0].start()]):
            return None
        return self.words.index(named.pop()), matches[0].start()

    def label_of(self, text: str, cut: bool = False) -> int | None:
        """The class in what follows any reasoning. An answer that was cut counts only if it opens with its verdict."""
        text = text[answer_start(text) :]
        if cut:
            opening, *rest = _END_OF_VERDICT.split(text.strip(), 1)
            text = opening.lower().strip(" *_\"'`")
            if text not in self.words or (not rest and sum(word.startswith(text) for word in self.words) > 1):
                return None
        found = self.find(text)
        return None if found is None else found[0]

    def logits(self, label: int, tokens: Sequence[Any] | None, text: str = "") -> np.ndarray:
        """Each class gets the probability of the listed tokens that can begin only its word.

        Where words begin alike, the answer's own tokens are followed until they part.
        """
        # Some servers list the reasoning's tokens too, with its marks or without.
        spelt, answer = "".join(token for token, _, _ in tokens or ()), text[answer_start(text) :].strip()
        start = spelt.rfind(answer) if answer and answer in spelt else answer_start(spelt)
        found = self._pattern.search(spelt[start:])
        if not tokens or not found or found[0].lower() != self.words[label]:
            return np.where(np.arange(len(self.words)) == label, 0.0, ONLY_A_LABEL)
        ends = accumulate(len(token) for token, _, _ in tokens)
        first = next(at for at, end in enumerate(ends) if end > start + found.start())
        logits, written, so_far, least = np.full(len(self.words), -np.inf), "", 0.0, 0.0
        for token, log_probability, rivals in tokens[first:]:
            listed = [(token, log_probability), *((rival, value) for rival, value in rivals if rival != token)]
            for rival, value in listed:
                if len(classes := self._begun_by(written + rival)) == 1:
                    logits[classes[0]] = np.logaddexp(logits[classes[0]], so_far + value)
            least = min(least, so_far + min(value for _, value in listed))
            written, so_far = written + token, so_far + log_probability
            if len(self._begun_by(written)) < 2:
                break
        # A word that is not listed is at most as likely as the last one that is. Servers write -9999 for "too small".
        logits = np.where(np.isinf(logits), least - 1, logits).clip(min=-100)
        # The class is what the model wrote, even where several spellings of another add up to more.
        logits[label] = max(logits[label], np.delete(logits, label).max() + 1e-3)
        return logits

    def _begun_by(self, written: str) -> list[int]:
        start = written.lstrip().lower()
        if not any(word.startswith(start) for word in self.words):
            start = _LEADING_MARKS.sub("", start)
        whole = self._pattern.match(start)
        return [
            at
            for at, word in enumerate(self.words)
            if start and (word.startswith(start) or (whole and whole[0] == word))
        ]
