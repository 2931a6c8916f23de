"""What a data set cannot say about itself."""

from dataclasses import dataclass

from attacktrain.errors import UsageError
from attacktrain.task_specs import TASKS

__all__ = ["DataOptions"]

_TYPED_SEPARATORS = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


@dataclass(frozen=True)
class DataOptions:
    """How to read a source. A column is a name or a position from 0; what is left as None is inferred.

    Args:
        text_columns: One column, or several for pairs.
        label_column: The labels' column; or, parted by commas, a yes/no column for each label.
        no_header: The first line is a row, not the columns' names.
        separator: One character, or "tab".
        quote_char: One character, or "none".
        encoding: By default UTF-8.
        subset: A hub data set's configuration.
        task: Says how to read the labels.
        labelled: False reads the texts alone.
        entity_types: Renames a tagged source's types, as in "person=PER,product=O". O makes a type no entity.
    """

    text_columns: tuple[str | int, ...] | None = None
    label_column: str | int | None = None
    no_header: bool = False
    separator: str | None = None
    quote_char: str | None = None
    encoding: str | None = None
    subset: str | None = None
    task: str | None = None
    labelled: bool = True
    entity_types: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.text_columns, str | int):
            object.__setattr__(self, "text_columns", (self.text_columns,))
        elif self.text_columns is not None:
            object.__setattr__(self, "text_columns", tuple(self.text_columns) or None)
        if self.separator is not None:
            separator = _TYPED_SEPARATORS.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or separator in ("\r", "\n", self.quote_char or '"'):
                raise UsageError(
                    f"--separator takes one character, or 'tab', that is not the quote; got {separator!r}."
                )
            object.__setattr__(self, "separator", separator)
        if self.quote_char is not None:
            if self.quote_char.lower() == "none":
                object.__setattr__(self, "quote_char", "none")
            elif len(self.quote_char) != 1 or self.quote_char.isspace():
                raise UsageError(f"--quote-char takes one character, or 'none'; got {self.quote_char!r}.")
        if self.task is not None and self.task not in TASKS:
            raise UsageError(f"Unknown task {self.task!r}. --task takes one of: {', '.join(TASKS)}.")
