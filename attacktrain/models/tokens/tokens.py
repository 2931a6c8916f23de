"""Strings to token ids, with a private copy of a Hugging Face tokenizer."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from attacktrain.models.tokens.special_tokens import private_backend, reserved_tokens
from attacktrain.models.tokens.splicing import Splicer, TokenRows, Tokens
from attacktrain.profile import spending
from attacktrain.text import Candidates, Content

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

__all__ = ["TextEncoder", "Tokens"]

_TRIAL = ["A short text.", "@Ann  I DIDN'T pay $5 at the Café: http://example.com/a <br> #sooo 😀"]


def _backend_agrees(tokenizer: Any) -> bool:
    """False for a class of the user's that does more to a text, in Python, than its backend does."""
    if type(tokenizer).__module__.startswith("transformers."):
        return True
    tokenizer = copy.deepcopy(tokenizer)  # A call changes its truncation settings.
    return tokenizer(_TRIAL)["input_ids"] == [row.ids for row in tokenizer.backend_tokenizer.encode_batch(_TRIAL)]


class TextEncoder:
    """Gives the ids that `tokenizer(text, truncation=True, max_length=...)` would, and leaves that tokenizer alone.

    The one difference: a `</s>` or `[SEP]` in a text is only text.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int) -> None:
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.backend: Any = None
        self._spellings: dict[str, str] = {}
        if getattr(tokenizer, "backend_tokenizer", None) is not None and _backend_agrees(tokenizer):
            self.backend, self._spellings = private_backend(tokenizer)
        self.separator = f" {self.spelling(tokenizer.sep_token)} " if tokenizer.sep_token else " "
        self._reserved = reserved_tokens(tokenizer)
        self._splicer: Splicer | None = None
        if self.backend is not None:
            self.backend.no_padding()
            self.backend.no_truncation()
            self.backend.encode_special_tokens = getattr(tokenizer, "split_special_tokens", False)
            self._splicer = Splicer.where_exact(self.backend, max_length, tokenizer.truncation_side)
            self.backend.enable_truncation(max_length, direction=tokenizer.truncation_side)

    def spelling(self, token: str) -> str:
        """How a text has to spell a special token to get its id."""
        return token if getattr(self.tokenizer, "split_special_tokens", False) else self._spellings.get(token, token)

    def _as_input(self, content: Content) -> Content:
        """Tokenizers take two fields at most: the third and later join the second."""
        if isinstance(content, str):
            return content
        return content[0] if len(content) == 1 else (content[0], self.separator.join(content[1:]))

    def __call__(self, contents: Sequence[Content]) -> list[Tokens]:
        with spending("tokenizer"):
            inputs = [content if type(content) is str else self._as_input(content) for content in contents]
            if self.backend is None:
                return list(map(self._encode_slowly, contents, inputs))
            if self._splicer is None:
                return self._encode(inputs)
            return self.rows(contents).tokens(range(len(contents)))

    @property
    def splices(self) -> bool:
        """Whether `rows` can be used."""
        return self._splicer is not None

    def rows(self, items: Sequence[Content | Candidates]) -> TokenRows:
        """A row for each text, and for each member of a set of candidates, spliced from its parent's."""
        splicer, rows = self._splicer, TokenRows()
        assert splicer is not None
        with spending("tokenizer"):
            for item in items:
                if type(item) is Candidates and splicer.add_candidates(item, rows):
                    continue
                for entry in map(self._as_input, item.contents() if isinstance(item, Candidates) else [item]):
                    if not splicer.add(entry, rows):
                        rows.append(self._encode([entry])[0])
        return rows

    def _encode(self, inputs: list[Content]) -> list[Tokens]:
        return [Tokens(row.ids, row.type_ids) for row in self.backend.encode_batch_fast(inputs)]

    def _encode_slowly(self, content: Content, entry: Content) -> Tokens:
        spelt = any(token in "".join(content) for token in self._reserved)
        options = {"split_special_tokens": True} if spelt else {}
        encoded = self.tokenizer([entry], truncation=True, max_length=self.max_length, **options)
        return Tokens(encoded["input_ids"][0], encoded.get("token_type_ids", [None])[0])

    def with_offsets(self, contents: Sequence[Content]) -> list[tuple[Tokens, list[tuple[int, int] | None]]]:
        """Each row, and for each token the field and the position of its last character (None for special tokens)."""
        with spending("tokenizer"):
            rows = []
            for content, row in zip(contents, self.backend.encode_batch([self._as_input(c) for c in contents])):
                places = [
                    None if field is None or start == end else self._place(content, field, end - 1)
                    for field, (start, end) in zip(row.sequence_ids, row.offsets)
                ]
                rows.append((Tokens(row.ids, row.type_ids), places))
            return rows

    def _place(self, content: Content, field: int, position: int) -> tuple[int, int]:
        while 0 < field < len(content) - 1 and position >= len(content[field]):
            position -= len(content[field]) + len(self.separator)
            field += 1
        return field, position

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """The ids of each word as it would be in the middle of a sentence."""
        spaced = [" " + word for word in words]
        with spending("tokenizer"):
            if self.backend is None:
                return self.tokenizer(spaced, add_special_tokens=False)["input_ids"]
            return [row.ids for row in self.backend.encode_batch_fast(spaced, add_special_tokens=False)]
