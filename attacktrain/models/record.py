"""`ModelRecord`: all that a model is beside its weights and its tokenizer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from attacktrain.decisions import OperatingPoint, classes_at
from attacktrain.errors import UsageError
from attacktrain.models.folding import fold_characters, folding_function
from attacktrain.models.prompt import Prompt
from attacktrain.models.tokens.windows import Windows
from attacktrain.task_specs import spec_of
from attacktrain.text import Content
from attacktrain.text.spelling import SpellingRepair, corrected

__all__ = ["ModelRecord"]

RECORD_FORMAT = 2
_PREFIX = "attacktrain_"


@dataclass
class ModelRecord:
    """A `Network` and a `Victim` each have one, as `record`.

    A model object carries each field as an attribute, `attacktrain_<field>`: a Hugging Face model on its config, and a
    plain module on itself. So the record goes wherever `save_pretrained`, `push_to_hub` or a copy takes the model.
    A field is JSON, or of a class with `to_dict` and `from_dict` that its metadata names.
    """

    task: str | None = None
    label_names: list[str] | None = None
    """Where the head has no place for them: in a plain module, and for one output that stands for two classes."""

    # How it reads.
    folds: bool = False
    spelling: SpellingRepair | None = field(default=None, metadata={"class": SpellingRepair}, repr=False)
    max_length: int | None = None
    windows: Windows | None = field(default=None, metadata={"class": Windows})
    """A filter reads all of a text in these, and `max_length` then bounds only one."""
    prompt: Prompt | None = field(default=None, metadata={"class": Prompt})
    source_prefix: str = ""
    """Goes before every input of a generative model, out of an attack's reach."""

    # How it decides.
    label_thresholds: list[float] | None = None
    """For a multi-label model: the probability above which it gives each label. None is 0.5."""
    operating_point: OperatingPoint | None = field(default=None, metadata={"class": OperatingPoint})

    # Where it came from. None stands for what is not known.
    method: str | None = None
    trained_against: list[dict[str, Any]] | None = None
    folder: Path | None = field(default=None, compare=False, metadata={"stored": False})

    def tokenizer(self, given: Any) -> Any:
        """The tokenizer that the model was trained with, from one that may lack its folding."""
        return fold_characters(given) if self.folds else given

    def repaired(self, contents: Sequence[Content]) -> Sequence[Content]:
        """The texts as the tokenizer is to get them."""
        if self.spelling is None:
            return contents
        return [
            self._repaired(text) if isinstance(text, str) else tuple(map(self._repaired, text)) for text in contents
        ]

    def _repaired(self, text: str) -> str:
        assert self.spelling is not None
        if spec_of(self.task).has_tags:  # Every word stays one word, so its tag has its place in the original.
            # A slip hides a name from a tagger, while a name that is taken for another is still tagged as one.
            found = self.spelling.corrections(text, bold=True)
            return corrected(text, [fix for fix in found if len(f"{text[fix.start : fix.end]}{fix.new}".split()) == 1])
        plain = folding_function()(text) if self.folds else text
        found = self.spelling.corrections(plain)
        return corrected(plain, found) if found else text

    def classes(self, logits: np.ndarray) -> np.ndarray:
        """A classifier's decision for each row of logits."""
        point = self.operating_point
        return logits.argmax(1) if point is None else classes_at(logits, point.positive, point.min_log_odds)

    def note_training(self, described: Mapping[str, Any]) -> None:
        self.method, self.trained_against = described["method"], described["trained_against"]

    def without_head(self) -> ModelRecord:
        """For the same body under another head, whose scores the thresholds say nothing about."""
        return replace(
            self, task=None, label_names=None, prompt=None, label_thresholds=None, operating_point=None, windows=None
        )

    def with_prompt(self, prompt: Prompt | None) -> ModelRecord:
        """None keeps the model's own. Another prompt is another head."""
        if prompt is None:
            return self
        saved = self.prompt
        if saved and saved.describe() == prompt.describe() and prompt.label_names in (None, saved.label_names):
            return self
        return replace(self.without_head(), prompt=prompt, spelling=None)

    def to_dict(self) -> dict[str, Any]:
        """Fields at their defaults are left out."""
        stored: dict[str, Any] = {"format_version": RECORD_FORMAT}
        for part in _STORED:
            if (value := getattr(self, part.name)) != part.default:
                stored[part.name] = value.to_dict() if "class" in part.metadata else value
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> ModelRecord:
        record = cls()
        try:
            if (stored.get("format_version") or 1) > RECORD_FORMAT:
                raise UsageError("This model was saved by a newer attacktrain. Upgrade to open it.")
            for part in _STORED:
                if (value := stored.get(part.name)) is not None:
                    kind = part.metadata.get("class")
                    setattr(record, part.name, kind.from_dict(value) if kind else value)
        except UsageError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise UsageError(f"The model's record is damaged ({type(error).__name__}: {error}). Restore it.") from None
        return record

    @classmethod
    def carried_by(cls, holder: object) -> ModelRecord:
        """From a Hugging Face config, or a plain module."""
        return cls.from_dict({name: getattr(holder, _PREFIX + name, None) for name in _NAMES})

    def attach(self, holder: object) -> None:
        """Puts it on a config or a plain module, in place of any record there."""
        for name in _NAMES:
            vars(holder).pop(_PREFIX + name, None)
        vars(holder).update({_PREFIX + name: value for name, value in self.to_dict().items()})


_STORED = [part for part in fields(ModelRecord) if part.metadata.get("stored", True)]
_NAMES = ["format_version", *(part.name for part in _STORED)]


def is_first_format(holder: object) -> bool:
    """Format 1 had no version, and kept the operating point and the lineage in files beside the model."""
    return not hasattr(holder, _PREFIX + "format_version")
