"""Runners from texts to a network's outputs. An item may be a set of `Candidates`, which gets a row for each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from attacktrain.models.batching import Batcher, evaluating
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.networks.network import Network
from attacktrain.models.packed import PackedEncoder
from attacktrain.models.tokens.splicing import TokenRows, Tokens
from attacktrain.text import Candidates, Content

__all__ = ["PackedRunner", "ScoreRunner"]

Item = Content | Candidates


class ScoreRunner:
    """Answers through the model's own forward pass.

    Args:
        network: The model and its tokenizer.
        forward: From a batch's rows to a row of outputs for each.
        batcher: Cuts the batches.
    """

    takes_candidates = True

    def __init__(self, network: Network, forward: Callable[[Sequence[Tokens]], torch.Tensor], batcher: Batcher) -> None:
        self.network = network
        self.forward = forward
        self.batcher = batcher

    def __call__(self, items: list[Item]) -> Any:
        return self.launch(items)()

    def launch(self, items: list[Item]) -> Callable[[], Any]:
        """Starts the work. The function returned waits for it, and gives an answer for each item."""
        network, windows = self.network, self.network.record.windows
        if windows is None or not isinstance(network, HuggingFaceNetwork):
            collect = self._launch_rows(self._rows(items))
            return lambda: _by_item(collect(), items)
        rows, places = network.cutter.cut(windows, network.record.repaired(_texts(items)))
        collect = self._launch_rows(TokenRows(rows))

        def of_highest() -> Any:
            logits = collect()
            return _by_item(windows.lowered(logits[windows.highest(logits, places)], list(map(len, places))), items)

        return of_highest

    def _rows(self, items: list[Item]) -> TokenRows:
        network = self.network
        if type(network) is HuggingFaceNetwork and network.encoder.splices and not network.record.spelling:
            return network.encoder.rows(items)
        return TokenRows(network.encode(_texts(items)))

    def _launch_rows(self, rows: TokenRows) -> Callable[[], np.ndarray]:
        with evaluating(self.network.module), self.network.scoring() as spared:
            lengths = np.maximum(np.asarray(rows.lengths()) - spared, 1) if spared else rows.lengths()
            return self.batcher.launch(lengths, lambda at: self.forward(rows.tokens(at)))


class PackedRunner(ScoreRunner):
    """Answers through a `PackedEncoder`.

    Args:
        packed: The packed form of the model.
        precision: What it computes in.
        plain: Answers in its place if the model gains a hook.
    """

    def __init__(self, packed: PackedEncoder, precision: str, plain: ScoreRunner) -> None:
        super().__init__(plain.network, plain.forward, plain.batcher)
        self.packed = packed
        self.precision = precision
        self.packed_batcher = packed.batcher(plain.batcher.counted)

    def _launch_rows(self, rows: TokenRows) -> Callable[[], np.ndarray]:
        packed = self.packed
        if not packed.refresh():
            return super()._launch_rows(rows)
        with evaluating(self.network.module):
            return self.packed_batcher.launch(
                rows.lengths(), lambda at: packed.outputs(rows.packed(at), self.precision)
            )


def _texts(items: list[Item]) -> list[Content]:
    return [text for item in items for text in (item.contents() if isinstance(item, Candidates) else [item])]


def _by_item(outputs: np.ndarray, items: list[Item]) -> Any:
    if Candidates not in map(type, items):
        return outputs
    answers, start = [], 0
    for item in items:
        if type(item) is Candidates:
            answers.append(outputs[start : start + len(item.words)])
            start += len(item.words)
        else:
            answers.append(outputs[start])
            start += 1
    return answers
