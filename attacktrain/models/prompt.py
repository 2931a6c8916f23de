"""`Prompt`: the question that makes a language model a classifier, and the word that answers it for each class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from attacktrain.errors import UsageError
from attacktrain.text import Content

__all__ = ["Prompt"]

PLACEHOLDER = "{text}"
BETWEEN_FIELDS = "\n"
PROMPT_FORMAT = 2


class Prompt(NamedTuple):
    """A template in which `{text}` marks the text, and a label word for each class, in the classes' order."""

    template: str
    label_words: tuple[str, ...]
    label_names: tuple[str, ...] | None = None
    """The classes, where the training data calls them otherwise than the words do."""
    format_version: int = PROMPT_FORMAT
    """Weights of format 1 learnt their words straight after a chat template's prompt, so they are read there."""

    @classmethod
    def of(cls, template: str | None, label_words: Sequence[str] | str | None) -> Prompt | None:
        """From what a user gave; None if that was neither. A string of words is parted at its commas.

        Words may name their classes, as in "neg=bad,pos=good".
        """
        if template is None and label_words is None:
            return None
        if template is None or label_words is None:
            raise UsageError(
                "--prompt and --label-words go together: a question such as 'Is this good or bad? {text}', and the "
                "answer for each class, such as 'bad,good'."
            )
        if (count := template.count(PLACEHOLDER)) != 1:
            raise UsageError(f"--prompt must have {PLACEHOLDER} once, where the text goes. It has it {count} times.")
        words = tuple(
            word.strip() for word in (label_words.split(",") if isinstance(label_words, str) else label_words)
        )
        names = None
        if words and all("=" in word.strip("=") for word in words):
            names, words = (tuple(word.split("=", 1)[side].strip() for word in words) for side in (0, 1))
            if len(set(names)) < len(names):
                raise UsageError(f"--label-words takes one word for each class, and names these: {names}.")
        if len(words) < 2 or not all(words) or len(set(words)) < len(words):
            raise UsageError(f"--label-words takes a different word for each of two classes or more, not {words}.")
        return cls(template, words, names)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Prompt:
        if stored["format_version"] > PROMPT_FORMAT:
            raise UsageError("This model's prompt was saved by a newer attacktrain. Upgrade to open it.")
        names = stored["label_names"]
        words = tuple(stored["label_words"])
        return cls(stored["template"], words, tuple(names) if names else None, stored["format_version"])

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()

    def describe(self) -> dict[str, str]:
        return {"prompt": self.template, "label_words": ",".join(self.label_words)}

    def fill(self, content: Content) -> str:
        return self.template.replace(PLACEHOLDER, joined(content))


def joined(content: Content) -> str:
    return content if isinstance(content, str) else BETWEEN_FIELDS.join(content)
