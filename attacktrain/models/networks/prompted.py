"""A language model with a prompt, as a classifier. A class's logit is the log-probability of its label word."""

from __future__ import annotations

import copy
import inspect
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import torch
from jinja2 import TemplateError
from torch import nn
from torch.nn import functional

from attacktrain.errors import UsageError
from attacktrain.models.batching import evaluating, pad
from attacktrain.models.networks.generation import refuse_encoder
from attacktrain.models.networks.huggingface import UNCUT, HuggingFaceNetwork, place_in_joined, slots_of_tokens
from attacktrain.models.networks.network import Inputs, logits_of, to_device
from attacktrain.models.prompt import PLACEHOLDER, Prompt, joined
from attacktrain.models.tokens.special_tokens import reserved_tokens
from attacktrain.models.tokens.tokens import TextEncoder, Tokens
from attacktrain.profile import spending
from attacktrain.task_specs import CLASSIFICATION
from attacktrain.text import Content, Text
from attacktrain.text.reasoning import closing_of

__all__ = ["PromptedCausalNetwork", "PromptedNetwork", "PromptedSeq2SeqNetwork"]

_LEAST_TEXT_TOKENS = 4
_REPLY = "{reply}"
_TRIAL = ["a short text", "Some text that is a good deal longer than the one before it, on purpose."]
# A cached token costs no work, but each row holds a copy of its keys and values.
_CACHED_TOKENS_FOR_ONE = 8


class PromptedNetwork(HuggingFaceNetwork):
    """The filled prompt is tokenized whole, as a server would. Where it does not fit, only the text loses its end.

    The label words are read by teacher forcing along `paths`: the fewest continuations that pass through them all.
    Words of one token all lie on the empty path, so they take one pass however many they are.
    """

    def _configure(self) -> None:
        super()._configure()
        self.task = CLASSIFICATION.name
        self.takes_type_ids = self.pads_left = False
        self.encoder = TextEncoder(self.tokenizer, UNCUT)
        if self.encoder.backend is None:
            raise UsageError(f"A prompt needs a tokenizer that reports offsets. Load the fast one of {self.name}.")
        self.is_chat = bool(getattr(self.tokenizer, "chat_template", None))
        self._before, self._after = self._frame()
        self._set_labels([self._label_ids(word) for word in self.prompt.label_words])
        if (taken := len(self._whole([""])[0].ids)) + _LEAST_TEXT_TOKENS > self.max_length:
            raise UsageError(
                f"The prompt takes {taken} of the {self.max_length} tokens that {self.name} reads, which leaves no "
                "room for a text. Shorten it, or raise --model-max-length."
            )

    @property
    def prompt(self) -> Prompt:
        assert self.record.prompt is not None
        return self.record.prompt

    def _frame(self) -> tuple[str, str]:
        """What stands before and after the text."""
        template = self.prompt.template
        for token in reserved_tokens(self.tokenizer):  # In the prompt, unlike the text, they are meant.
            template = template.replace(token, self.encoder.spelling(token))
        before, _, after = (self._chat(template) if self.is_chat else template).partition(PLACEHOLDER)
        return before, after

    def _chat(self, question: str) -> str:
        """The user's turn, and all that the template puts before the first word of a reply."""
        for as_parts in (False, True):  # Some templates take only a list of parts, and drop a string in silence.
            asked = self._rendered([question], as_parts)
            if asked.count(PLACEHOLDER) == 1:
                break
        else:
            raise UsageError(
                f"The chat template of {self.name} does not show a user's message once. Give its tokenizer another "
                "chat_template, or none."
            )
        if self.prompt.format_version < 2:
            return asked
        opening, reply, _ = self._rendered([question, _REPLY], as_parts).rpartition(_REPLY)
        if reply and opening.startswith(asked):
            asked = opening
        return asked + closing_of(asked)

    def _rendered(self, turns: list[str], as_parts: bool) -> str:
        """Empty if the template refuses these turns."""
        messages = [
            {"role": role, "content": [{"type": "text", "text": turn}] if as_parts else turn}
            for role, turn in zip(("user", "assistant"), turns)
        ]
        try:
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=len(turns) == 1, enable_thinking=False
            )
        except (TemplateError, TypeError):
            return ""

    @abstractmethod
    def _label_ids(self, word: str) -> list[int]:
        """The tokens that the model would write for this answer, without an end token."""

    def _set_labels(self, labels: list[list[int]]) -> None:
        words = self.prompt.label_words
        for at, (word, ids) in enumerate(zip(words, labels)):
            if not ids or self.tokenizer.unk_token_id in ids:
                raise UsageError(f"The tokenizer of {self.name} cannot spell {word!r}. Choose other --label-words.")
            if longer := [words[i] for i, other in enumerate(labels) if i != at and other[: len(ids)] == ids]:
                raise UsageError(
                    f"In the tokens of {self.name}, {longer[0]!r} starts with {word!r}, so it could never be the "
                    "likelier. Choose other --label-words."
                )
        self.paths: list[list[int]] = []
        for ids in sorted(labels, key=len, reverse=True):
            if self._path_of(ids) is None:
                self.paths.append(ids[:-1])
        self._label_paths = torch.tensor([self._path_of(ids) for ids in labels])
        self._label_tokens = pad(labels, -1, torch.device("cpu"))

    def _path_of(self, ids: list[int]) -> int | None:
        return next((at for at, path in enumerate(self.paths) if path[: len(ids) - 1] == ids[:-1]), None)

    @property
    def steps(self) -> int:
        """The tokens of the longest label word."""
        return self._label_tokens.shape[1]

    def _path_ids(self, rows: int) -> torch.Tensor:
        """Each path for each row in turn, `steps` - 1 wide."""
        return pad(self.paths, self.pad_id, self.device)[:, : self.steps - 1].repeat(rows, 1)

    @property
    def label_names(self) -> list[str] | None:
        return list(self.prompt.label_names or self.prompt.label_words)

    @label_names.setter
    def label_names(self, names: list[str] | None) -> None:
        self.record.prompt = self.prompt._replace(label_names=tuple(names) if names else None)

    @property
    def classes_by_order(self) -> bool:  # type: ignore[override]
        return self.prompt.label_names is None

    @property
    def num_outputs(self) -> int:
        return len(self.prompt.label_words)

    def describe(self) -> dict[str, Any]:
        return dict(self.prompt.describe())

    def _whole(self, texts: Sequence[str]) -> list[Any]:
        """The uncut encodings. A chat template spells its own special tokens."""
        with spending("tokenizer"):
            strings = [self._before + text + self._after for text in texts]
            return self.encoder.backend.encode_batch(strings, add_special_tokens=not self.is_chat)

    def _kept(self, encoding: Any, text: str) -> list[int]:
        """The positions that truncation leaves."""
        if (excess := len(encoding) - self.max_length) <= 0:
            return list(range(len(encoding)))
        start, stop = len(self._before), len(self._before) + len(text)
        spans = enumerate(zip(encoding.sequence_ids, encoding.offsets))
        cut = set([at for at, (field, (_, end)) in spans if field is not None and start < end <= stop][-excess:])
        return [at for at in range(len(encoding)) if at not in cut]

    def encode(self, contents: Sequence[Content]) -> list[Tokens]:
        texts, rows = list(map(joined, contents)), []
        for text, encoding in zip(texts, self._whole(texts)):
            ids = encoding.ids
            ids = ids if len(ids) <= self.max_length else [ids[at] for at in self._kept(encoding, text)]
            rows.append(Tokens(ids or [self.pad_id]))
        return rows

    def _with_offsets(self, texts: Sequence[Text]) -> list[tuple[Tokens, list[int]]]:
        strings, rows = [joined(text.content) for text in texts], []
        for text, string, encoding in zip(texts, strings, self._whole(strings)):
            kept, ids, offsets = self._kept(encoding, string), encoding.ids, encoding.offsets
            places = [self._place(text, *offsets[at]) for at in kept]
            rows.append((Tokens([ids[at] for at in kept]), slots_of_tokens(text, places)))
        return rows

    def _place(self, text: Text, start: int, end: int) -> tuple[int, int] | None:
        """The field and position of a token's last character, if that is in the text."""
        position = end - 1 - len(self._before)
        return place_in_joined(text, position) if start < end else None

    def visible_slots(self, text: Text) -> Sequence[int]:
        if not self.count_truncated([text.content]):
            return range(len(text.words))
        return sorted(set(self.align([text])[0][1]) - {-1})

    def count_truncated(self, contents: Sequence[Content]) -> int:
        return sum(len(encoding) > self.max_length for encoding in self._whole(list(map(joined, contents))))

    def logits(self, batch: Inputs) -> torch.Tensor:
        return self.read_output(self.forward(batch))

    def read_output(self, output: Any) -> torch.Tensor:
        logits = logits_of(output)
        if logits.ndim != 3 or logits.shape[1] != self.steps or len(logits) % len(self.paths):
            raise UsageError(
                f"The label words cannot be read from this output of {self.name}. If you have overridden "
                "`training_step`, get its loss from `super().training_step(...)`."
            )
        log_probabilities = logits.float().log_softmax(-1).unflatten(0, (-1, len(self.paths)))
        paths, tokens = (to_device(table, logits.device) for table in (self._label_paths, self._label_tokens))
        steps = torch.arange(self.steps, device=logits.device)
        return log_probabilities[:, paths[:, None], steps, tokens.clamp(min=0)].masked_fill(tokens < 0, 0).sum(-1)


class PromptedSeq2SeqNetwork(PromptedNetwork):
    """The encoder reads a row once, and the decoder follows each path."""

    def _label_ids(self, word: str) -> list[int]:
        ids = copy.deepcopy(self.tokenizer)(text_target=word)["input_ids"]
        return ids[:-1] if ids[-1:] == [self.tokenizer.eos_token_id] else ids

    def forward(self, batch: Inputs) -> Any:
        from transformers.modeling_outputs import BaseModelOutput

        start = self.base.generation_config.decoder_start_token_id
        start = self.config.decoder_start_token_id if start is None else start
        hidden, mask = self.base.get_encoder()(**batch)[0], batch["attention_mask"]
        return self.module(
            encoder_outputs=BaseModelOutput(last_hidden_state=hidden.repeat_interleave(len(self.paths), 0)),
            attention_mask=mask.repeat_interleave(len(self.paths), 0),
            decoder_input_ids=functional.pad(self._path_ids(len(mask)), (1, 0), value=start),
            **self._options,
        )


class PromptedCausalNetwork(PromptedNetwork):
    """Each path is appended to the row. While an attack scores texts, the prompt's start is run once and cached."""

    _cache: Any = None
    _shares = _spaced = False
    _takes_shortcuts = True

    def _configure(self) -> None:
        super()._configure()
        # transformers 5.0 has only the second name, which later releases deprecate.
        self._cache_name = "cache" if "cache" in inspect.signature(self.base.forward).parameters else "past_key_values"
        if positions := getattr(self.text_config, "max_position_embeddings", None):
            self.max_length = min(self.max_length, positions - (self.steps - 1))

    def _frame(self) -> tuple[str, str]:
        before, after = super()._frame()
        if self.is_chat and self.prompt.format_version < 2:
            return before, after
        self._spaced = after.endswith(" ")
        return before, after.rstrip(" ")  # Tokens carry the space before their word.

    def _label_ids(self, word: str) -> list[int]:
        asked = self._before + "a" + self._after
        answer = word if (self.is_chat and not self._spaced) or asked[-1].isspace() else f" {word}"
        strings = [asked, asked + answer, answer]
        start, whole, alone = (row.ids for row in self.encoder.backend.encode_batch(strings, add_special_tokens=False))
        return whole[len(start) :] if whole[: len(start)] == start else alone

    def check(self) -> None:
        super().check()
        refuse_encoder(self)
        batch = self.tokenize(_TRIAL)
        with evaluating(self.module):
            self._takes_shortcuts = False
            expected = self.read_output(self._run(batch))
            self._takes_shortcuts = True
            try:
                self._takes_shortcuts = self._agree(self.read_output(self._run(batch)), expected)
            except Exception:  # Its output layer may be called in another way, or not at all.
                self._takes_shortcuts = False

    def _agree(self, found: torch.Tensor, expected: torch.Tensor) -> bool:
        tolerance = 1e-3 if self.embedding.weight.dtype == torch.float32 else 0.05
        return torch.allclose(found, expected, atol=tolerance, rtol=tolerance)

    @cached_property
    def _start(self) -> list[int]:
        """The ids that rows begin with, whatever their text. Empty if caching them would change the scores."""
        rows = [row.ids for row in self.encode([*_TRIAL, "", " 1", "\n!"])]
        count = next((at for at, column in enumerate(zip(*rows)) if len(set(column)) > 1), min(map(len, rows)))
        start = rows[0][: min(count, min(map(len, rows)) - 1)]
        batch = self.tokenize(_TRIAL)
        with evaluating(self.module):
            expected = self.read_output(self._run(batch))
            try:
                found = self.read_output(self._run(batch, self._cache_of(start), len(start)))
            except Exception:  # Recurrent models, for one, have no cache that rows can share.
                return []
        return start if self._agree(found, expected) else []

    def _cache_of(self, ids: list[int]) -> Any:
        return self.base.base_model(input_ids=to_device([ids], self.device), use_cache=True)[self._cache_name]

    @contextmanager
    def scoring(self) -> Iterator[int]:
        self._shares = bool(self._start)
        try:
            yield len(self._start) - len(self._start) // _CACHED_TOKENS_FOR_ONE
        finally:
            self._shares, self._cache = False, None

    def forward(self, batch: Inputs) -> Any:
        if self._shares:
            start = to_device(self._start, self.device)
            ids = batch["input_ids"][:, : len(start)]
            if ids.shape[1] == len(start) and bool((ids == start).all() & batch["attention_mask"][:, len(start)].all()):
                self._cache = self._cache_of(self._start) if self._cache is None else self._cache
                return self._run(batch, self._cache, len(start))
        return self._run(batch)

    def _run(self, batch: Inputs, cache: Any = None, cached: int = 0) -> Any:
        """No mask is needed: a row's padding comes after all that is read of it."""
        ids, paths = batch["input_ids"][:, cached:], len(self.paths)
        ends = (batch["attention_mask"].sum(1) - cached).repeat_interleave(paths)
        rows = torch.arange(len(ends), device=ids.device)[:, None]
        read = ends[:, None] - 1 + torch.arange(self.steps, device=ids.device)
        # Rows are repeated after the embedding layer, whose gradient then has one row for each text.
        embedded = self.embedding(ids)
        if self.steps > 1:
            places, answers = (rows, read[:, 1:]), self._path_ids(len(ids))
            embedded = functional.pad(embedded.repeat_interleave(paths, 0), (0, 0, 0, self.steps - 1))
            embedded = embedded.index_put(places, self.embedding(answers))
            ids = functional.pad(ids.repeat_interleave(paths, 0), (0, self.steps - 1), value=self.pad_id)
            ids = ids.index_put(places, answers)
        options: dict[str, Any] = self._options
        if cache is not None:
            cache = copy.deepcopy(cache)
            cache.batch_repeat_interleave(len(ends))
            options = {self._cache_name: cache, "use_cache": True}

        def shared(_layer: nn.Module, _inputs: Any, output: torch.Tensor) -> torch.Tensor | None:
            """The model gets ids, since some scale their embeddings, or look up further ones, only from those."""
            return embedded if output.shape == embedded.shape else None

        if not self._takes_shortcuts:
            with self.embedding.register_forward_hook(shared) if torch.is_grad_enabled() else nullcontext():
                return logits_of(self.module(input_ids=ids, **options))[rows, read]
        with (
            self.embedding.register_forward_hook(shared),
            # The output layer is much of a small model's work, and only the label words' positions need it.
            self.base.get_output_embeddings().register_forward_pre_hook(lambda _, given: given[0][rows, read]),
        ):
            return self.module(input_ids=ids, **options)
