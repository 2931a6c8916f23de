"""Generative models: how a text and its target become tokens, their loss, and generation."""

from __future__ import annotations

import copy
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from attacktrain.errors import UsageError
from attacktrain.models.batching import Batcher, evaluating, pad
from attacktrain.models.networks.huggingface import UNCUT, HuggingFaceNetwork, place_in_joined, slots_of_tokens
from attacktrain.models.networks.network import Inputs
from attacktrain.models.prompt import joined
from attacktrain.models.quiet import quiet_transformers
from attacktrain.models.tokens.special_tokens import reserved_tokens
from attacktrain.models.tokens.tokens import TextEncoder, Tokens
from attacktrain.text import Content, Text

__all__ = ["CausalNetwork", "GenerativeNetwork", "Pair", "Seq2SeqNetwork"]

IGNORED = -100
_LEGACY_MAX_LENGTH = 20  # What transformers once wrote into every generation config.


class Pair(NamedTuple):
    """One row's ids: what an attack may edit, and what the model should write after reading that."""

    inputs: list[int]
    targets: list[int]
    whole: bool = False
    """Whether the inputs have a loss too, all but the first, as a plain text's do."""

    @property
    def size(self) -> int:
        return len(self.targets) + (len(self.inputs) - 1 if self.whole else 0)


class GenerativeNetwork(HuggingFaceNetwork):
    plain_text = False
    """Whether the rows are whole texts, each with its own ending as its label."""

    def _configure(self) -> None:
        super()._configure()
        self.padding_sensitive = self.config.model_type == "reformer"  # Its hashing sorts the padding in with the text.
        self._takes_shortcuts = self.config.model_type != "reformer"  # Its head runs in chunks.

    def check(self) -> None:
        """Also compares the loss with that of the model's whole forward pass, which is used if they differ."""
        super().check()
        if not self._takes_shortcuts:
            return
        pairs = self.pairs(["a text", "a longer text than that"], ["one more", "it"])
        with evaluating(self.module):
            self._takes_shortcuts = False
            expected = self.losses(pairs)
            self._takes_shortcuts = True
            try:
                self._takes_shortcuts = torch.allclose(self.losses(pairs), expected, rtol=0.01)
            except (RuntimeError, IndexError):
                self._takes_shortcuts = False

    @cached_property
    def _tokenizer_copy(self) -> Any:
        """A call changes a tokenizer's truncation settings, and the caller's must stay as they are."""
        return copy.deepcopy(self.tokenizer)

    def _spelling_special(self, targets: Sequence[str | None]) -> dict[str | None, str]:
        """The targets in which the tokenizer would find a special token, each without an end token that closes it."""
        reserved, end = reserved_tokens(self.tokenizer), self.tokenizer.eos_token or ""
        return {t: t.removesuffix(end) for t in targets if t and any(token in t for token in reserved)}

    def batcher(self) -> Batcher:
        """Smaller batches than a classifier's, since each target token has a logit for the whole vocabulary."""
        tokens = 1024 if self.device.type == "cpu" else 8192
        return Batcher(self.device, tokens=tokens, equal_lengths=self.padding_sensitive)

    def _string(self, content: Content) -> str:
        return self.record.source_prefix + joined(content)

    def encode(self, contents: Sequence[Content]) -> list[Tokens]:
        return super().encode([self._string(content) for content in contents])

    def _with_offsets(self, texts: Sequence[Text]) -> list[tuple[Tokens, list[int]]]:
        rows = self.encoder.with_offsets([self._string(text.content) for text in texts])
        return [
            (row, slots_of_tokens(text, [place and self._place(text, place[1]) for place in places]))
            for text, (row, places) in zip(texts, rows)
        ]

    def _place(self, text: Text, position: int) -> tuple[int, int] | None:
        return place_in_joined(text, position - len(self.record.source_prefix))

    def visible_slots(self, text: Text) -> Sequence[int]:
        if self.encoder.backend is None or len(self.encode([text.content])[0].ids) < self.max_length:
            return range(len(text.words))
        return sorted(set(self.align([text])[0][1][-self.max_length :]) - {-1})

    @abstractmethod
    def pairs(self, contents: Sequence[Content], targets: Sequence[str | None]) -> list[Pair]: ...

    def aligned_pairs(self, texts: Sequence[Text], targets: Sequence[str | None]) -> list[tuple[Pair, list[int]]]:
        """Each pair, and the word slot of each of its inputs."""
        pairs = self.pairs([text.content for text in texts], targets)
        return [(pair, slots) for pair, (_, slots) in zip(pairs, self.align(texts))]

    @abstractmethod
    def labelled_batch(self, pairs: Sequence[Pair]) -> tuple[Inputs, torch.Tensor]:
        """The model's inputs, and the labels as transformers takes them: unshifted, and -100 where there is no loss."""

    def _next_tokens(self, labels: torch.Tensor) -> torch.Tensor:
        """What the logits at each position should predict."""
        return labels

    def scored_logits(self, logits: torch.Tensor, pairs: Sequence[Pair]) -> torch.Tensor:
        """The logits that have a loss, row after row, out of those that a pass over `pairs` gave."""
        if logits.shape[:2] == (1, sum(pair.size for pair in pairs)):
            return logits[0]
        scored = self._next_tokens(self.labelled_batch(pairs)[1]) != IGNORED
        return logits[:, : scored.shape[1]][scored]

    def losses(self, pairs: Sequence[Pair]) -> torch.Tensor:
        """Each row's teacher-forced loss, summed over its tokens. One forward pass."""
        return self.losses_and_logits(pairs)[0]

    def losses_and_logits(self, pairs: Sequence[Pair]) -> tuple[torch.Tensor, torch.Tensor]:
        batch, labels = self.labelled_batch(pairs)
        wanted = self._next_tokens(labels)
        scored = wanted != IGNORED
        with self._head_only_at(None if "labels" in batch else scored):
            logits = self.scored_logits(self.logits(batch), pairs)
        losses = functional.cross_entropy(logits.float(), wanted[scored], reduction="none")
        return losses.new_zeros(scored.shape).masked_scatter(scored, losses).sum(1), logits[None]

    @contextmanager
    def _head_only_at(self, scored: torch.Tensor | None) -> Iterator[None]:
        """The output layer is much of a small model's work, and prompts and padding need none of it."""
        head = self.base.get_output_embeddings()
        if scored is None or head is None or not self._takes_shortcuts:
            yield
            return

        def select(_: object, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor] | None:
            fits = len(inputs) == 1 and inputs[0].shape[:-1] == scored.shape
            return (inputs[0][scored.to(inputs[0].device)][None],) if fits else None

        with head.register_forward_pre_hook(select):
            yield

    def generate(self, contents: Sequence[Content], batcher: Batcher | None = None) -> list[str]:
        """What the model writes under its own generation settings, but with no sampling."""
        rows, most = self._prompts(contents)
        stated = self.base.generation_config
        stated_length = None if stated.max_length == _LEGACY_MAX_LENGTH else stated.max_length
        limit = stated.max_new_tokens or stated_length or most
        is_causal = not self.config.is_encoder_decoder

        def run(positions: list[int]) -> list[str]:
            ids = pad([rows[i] for i in positions], self.pad_id, self.device, left=is_causal)
            mask = pad([[1] * len(rows[i]) for i in positions], 0, self.device, left=is_causal)
            settings = {"do_sample": False, "num_return_sequences": 1, "return_dict_in_generate": False}
            written = self.module.generate(
                input_ids=ids,
                attention_mask=mask,
                max_new_tokens=min(limit, most),
                pad_token_id=self.pad_id,
                **settings,
            )
            if is_causal:  # It gives the prompt back too.
                written = written[:, ids.shape[1] :]
            texts = self.tokenizer.batch_decode(written, skip_special_tokens=True)
            return [text.strip() for text in texts]

        with evaluating(self.module), quiet_transformers():
            return (batcher or self.batcher()).objects(list(map(len, rows)), run)

    @abstractmethod
    def _prompts(self, contents: Sequence[Content]) -> tuple[list[list[int]], int]:
        """The ids to generate from, and the most tokens that may follow."""

    def count_truncated(self, contents: Sequence[Content]) -> int:
        strings = [self._string(content) for content in contents]
        if self.encoder.max_length == self.max_length:
            return super().count_truncated(strings)
        return sum(len(row.ids) > self.max_length for row in self.encoder(strings))


class Seq2SeqNetwork(GenerativeNetwork):
    """The input and the target are each cut at `max_length`."""

    def pairs(self, contents: Sequence[Content], targets: Sequence[str | None]) -> list[Pair]:
        distinct = list(dict.fromkeys(targets))
        encoded = self._tokenizer_copy(text_target=distinct, truncation=True, max_length=self.max_length)
        ids = dict(zip(distinct, encoded["input_ids"]))
        ids |= {target: self.encoder([text])[0].ids for target, text in self._spelling_special(distinct).items()}
        return [Pair(row.ids, ids[target]) for row, target in zip(self.encode(contents), targets, strict=True)]

    def labelled_batch(self, pairs: Sequence[Pair]) -> tuple[Inputs, torch.Tensor]:
        batch = self.collate([Tokens(pair.inputs) for pair in pairs])
        labels = pad([pair.targets for pair in pairs], IGNORED, self.device)
        if hasattr(self.base, "prepare_decoder_input_ids_from_labels"):
            return batch | {"decoder_input_ids": self.base.prepare_decoder_input_ids_from_labels(labels=labels)}, labels
        return batch | {"labels": labels}, labels

    def _prompts(self, contents: Sequence[Content]) -> tuple[list[list[int]], int]:
        return [row.ids for row in self.encode(contents)], self.max_length - 1


class CausalNetwork(GenerativeNetwork):
    """Where a prompt and its completion do not fit, the prompt loses its start, down to half of `max_length`, and
    then the completion its end. A plain text loses its end."""

    def _configure(self) -> None:
        super()._configure()
        self.encoder = TextEncoder(self.tokenizer, UNCUT)
        self.takes_type_ids = False  # GPT-2 would look them up among its words.
        self.pads_left = False
        (whole,), (bare,) = self.encoder(["a"]), self._tokenizer_copy(["a"], add_special_tokens=False)["input_ids"]
        self._opening = whole.ids.index(bare[0]) if bare else 0
        self._closing = len(whole.ids) - len(bare) - self._opening

    def ending_of(self, text: str) -> str:
        """A plain text's second half, which an attack on the first half makes less likely."""
        gaps = [gap.start() for gap in re.finditer(r"(?<=\S)\s+(?=\S)", text)]
        return text[gaps[min(len(gaps) // 2, self.max_length // 4)] :] if gaps else text[(len(text) + 1) // 2 :]

    def _is_plain(self, content: Content, target: str | None) -> bool:
        return target is None or (self.plain_text and self._string(content).endswith(target))

    def _as_prompt(self, tokens: list[int], room: int) -> list[int]:
        """Without a closing special token, and cut after the opening one. It serves ids and slots alike."""
        tokens = tokens[: max(1, len(tokens) - self._closing)]
        return tokens[: self._opening] + tokens[self._opening + max(0, len(tokens) - room) :]

    def pairs(self, contents: Sequence[Content], targets: Sequence[str | None]) -> list[Pair]:
        distinct = [target for target in dict.fromkeys(targets) if target is not None]
        encoded = self._tokenizer_copy(distinct or [""], add_special_tokens=False, verbose=False)["input_ids"]
        end = [] if self.tokenizer.eos_token_id is None else [self.tokenizer.eos_token_id]
        completions: dict[str | None, list[int]] = dict(zip(distinct, encoded))
        for target, text in self._spelling_special(distinct).items():
            spelt = self.encoder([str(target) if self.plain_text else text])[0].ids
            completions[target] = spelt[self._opening : len(spelt) - self._closing]
        pairs, limit = [], self.max_length
        for content, (ids, _), target in zip(contents, self.encode(contents), targets, strict=True):
            completion = completions.get(target, [])
            if self._is_plain(content, target):
                cut = min(limit, max(1, len(ids) - len(completion) - self._closing))
                pairs.append(Pair(ids[:cut], ids[cut:limit], whole=True))
            else:
                completion = completion if completion[-1:] == end else completion + end
                prompt = self._as_prompt(ids, max(limit // 2, limit - len(completion)))
                pairs.append(Pair(prompt, completion[: limit - len(prompt)]))
        return pairs

    def aligned_pairs(self, texts: Sequence[Text], targets: Sequence[str | None]) -> list[tuple[Pair, list[int]]]:
        aligned = []
        for text, target, (pair, slots) in zip(texts, targets, super().aligned_pairs(texts, targets)):
            kept = len(pair.inputs)
            aligned.append(
                (pair, slots[:kept] if self._is_plain(text.content, target) else self._as_prompt(slots, kept))
            )
        return aligned

    def visible_slots(self, text: Text) -> Sequence[int]:
        if not self.plain_text:
            return super().visible_slots(text)
        last, start = len(text.fields) - 1, len(text.fields[-1]) - len(self.ending_of(text.fields[-1]))
        return [slot for slot, (_, end) in enumerate(text.spans) if text.field_of(slot) < last or end <= start]

    def labelled_batch(self, pairs: Sequence[Pair]) -> tuple[Inputs, torch.Tensor]:
        rows = [pair.inputs + pair.targets for pair in pairs]
        labels = [row if pair.whole else [IGNORED] * len(pair.inputs) + pair.targets for row, pair in zip(rows, pairs)]
        return self.collate([Tokens(row) for row in rows]), pad(labels, IGNORED, self.device)

    def _next_tokens(self, labels: torch.Tensor) -> torch.Tensor:
        return functional.pad(labels[:, 1:], (0, 1), value=IGNORED)

    def _prompts(self, contents: Sequence[Content]) -> tuple[list[list[int]], int]:
        half = self.max_length // 2
        return [self._as_prompt(row.ids, half) for row in self.encode(contents)], half

    def check(self) -> None:
        super().check()
        refuse_encoder(self)


def refuse_encoder(network: HuggingFaceNetwork) -> None:
    """An encoder such as BERT loads with a causal head too, and would read the answers that it is scored on."""
    if getattr(network.config, "is_decoder", True) is False and any(
        getattr(part, "is_decoder", None) is False or getattr(part, "is_causal", None) is False
        for part in network.base.modules()
    ):
        raise UsageError(
            f"{network.name} reads a text in both directions, so it is no causal language model. "
            "Choose a decoder, such as distilbert/distilgpt2."
        )
