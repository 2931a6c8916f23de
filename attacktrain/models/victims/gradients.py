"""One backward pass tells how much each word matters, and what each edit would do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from attacktrain.models.batching import Batcher, evaluating
from attacktrain.models.networks.network import Network, to_device, weight_of
from attacktrain.models.packed import PackedEncoder
from attacktrain.models.precision import autocast
from attacktrain.models.tokens.splicing import TokenRows, Tokens
from attacktrain.models.victims.swap_effects import swap_effects
from attacktrain.text import Text

__all__ = ["GradientQuery", "GradientRunner", "PackedGradientRunner", "WordGradients"]

Objective = Callable[[Sequence[Tokens], Sequence[Any]], torch.Tensor]
"""Maps rows and their labels to one number a row, which the attack wants larger."""


class GradientQuery(NamedTuple):
    text: Text
    label: Any
    edits: Sequence[tuple[int, str]] = ()
    followed: int = 0
    """If any, only `effects` are wanted, and this many of the best edits get a closer estimate where there is one."""
    descends: bool = False
    """The best edits are those that lower the objective."""


class WordGradients(NamedTuple):
    objective: float
    saliency: np.ndarray
    """For each slot, the L1 norm of the mean gradient over its tokens; 0 if it has none."""
    effects: np.ndarray
    """For each edit, the first-order change in the objective: (new mean embedding - old) · the word's gradient."""


@contextmanager
def embedding_leaves(embedding: nn.Module) -> Iterator[list[tuple[torch.Tensor, torch.Tensor]]]:
    """Collects (ids, output) of each call, with the output cut loose as a leaf. This works on frozen models too."""
    calls: list[tuple[torch.Tensor, torch.Tensor]] = []

    def cut_loose(_: nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
        calls.append((inputs[0], output.detach().requires_grad_()))
        return calls[-1][1].clone()  # Some models add their position embeddings in place.

    handle = embedding.register_forward_hook(cut_loose)
    try:
        yield calls
    finally:
        handle.remove()


@contextmanager
def frozen(module: nn.Module) -> Iterator[None]:
    """Spares the backward pass the activations that only weight gradients need.

    Autograd refuses tensors that were made under `torch.inference_mode`, so copies stand in for those meanwhile.
    """
    stores: list[Any] = [store for part in module.modules() for store in (part._parameters, part._buffers)]
    replaced = [(store, name, t) for store in stores for name, t in store.items() if t is not None and t.is_inference()]
    for store, name, tensor in replaced:
        store[name] = tensor.detach().clone()
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for parameter in trainable:
        parameter.requires_grad = False
    try:
        yield
    finally:
        for parameter in trainable:
            parameter.requires_grad = True
        for store, name, tensor in replaced:
            store[name] = tensor


def _sums(values: torch.Tensor, groups: np.ndarray, count: int) -> torch.Tensor:
    """The sum of the rows in each of `count` groups. A row of group -1 is left out."""
    sums = values.new_zeros(count + 1, *values.shape[1:])
    if values.is_cpu:
        return sums.index_add_(0, torch.from_numpy(groups + 1), values)[1:]
    # A GPU adds into one place in any order, which changes the rounding. So each turn takes one row of a group.
    waiting = np.flatnonzero(groups >= 0)
    while len(waiting):
        found, first = np.unique(groups[waiting], return_index=True)
        sums.index_add_(0, to_device(found + 1, sums.device), values[to_device(waiting[first], sums.device)])
        waiting = np.delete(waiting, first)
    return sums[1:]


class GradientRunner:
    """Answers `GradientQuery`s with `WordGradients`. The weights' own `.grad` is never touched."""

    def __init__(
        self, network: Network, objective: Objective, precision: str = "fp32", equal_lengths: bool = False
    ) -> None:
        self.network = network
        self.objective = objective
        self.precision = precision
        self.embedding = network.embedding
        self.batcher = Batcher(network.device, equal_lengths=equal_lengths)

    def __call__(self, queries: list[GradientQuery]) -> list[WordGradients]:
        with self.network.unrepaired():  # A gradient only suggests edits, and their scores go through the repair.
            aligned = self.network.align([query.text for query in queries])
        with evaluating(self.network.module, gradients=True), frozen(self.network.module):
            return self.batcher.objects(
                [len(row.ids) for row, _ in aligned],
                lambda batch: self._run([queries[i] for i in batch], [aligned[i] for i in batch]),
            )

    def _token_gradients(self, rows: list[Tokens], labels: list[Any]) -> tuple[torch.Tensor, torch.Tensor]:
        """Each row's objective, and the gradient at each token of the rows laid end to end."""
        network = self.network
        with embedding_leaves(self.embedding) as calls, autocast(network.device, self.precision):
            objective = self.objective(rows, labels)
        ids, embedded = calls[0]
        (gradient,) = torch.autograd.grad(objective.sum(), embedded)
        if ids.ndim == 1:
            gradient = gradient.reshape(len(rows), -1, gradient.shape[-1])
        elif ids.shape[0] != len(rows) or (ids.shape[1] == len(rows) and not self._leads_with(ids, rows)):
            gradient = gradient.transpose(0, 1)  # A time-first model.
        width = gradient.shape[1]
        starts = [i * width + (width - len(row.ids) if network.pads_left else 0) for i, row in enumerate(rows)]
        real = np.concatenate([np.arange(start, start + len(row.ids)) for start, row in zip(starts, rows)])
        return objective.detach(), gradient.flatten(0, 1)[torch.from_numpy(real).to(gradient.device)]

    def _leads_with(self, ids: torch.Tensor, rows: list[Tokens]) -> bool:
        seen = ids.tolist()
        return self.network.pads_left or all(seen[i][: len(row.ids)] == row.ids for i, row in enumerate(rows))

    def _run(self, queries: list[GradientQuery], aligned: list[tuple[Tokens, list[int]]]) -> list[WordGradients]:
        objective, gradient = self._token_gradients([row for row, _ in aligned], [query.label for query in queries])
        device = gradient.device

        def tensor(values: Any) -> torch.Tensor:
            return torch.from_numpy(np.fromiter(values, np.int64)).to(device)

        # Words are numbered across the batch. Tokens that belong to no word have -1.
        firsts = list(accumulate((len(query.text.words) for query in queries), initial=0))
        words = firsts[-1]
        owners = np.fromiter(
            (first + s if s >= 0 else -1 for first, (_, slots) in zip(firsts, aligned) for s in slots), np.int64
        )
        edited = tensor(first + slot for first, query in zip(firsts, queries) for slot, _ in query.edits)
        with torch.no_grad():
            gradient = gradient.float()
            word_gradient = _sums(gradient, owners, words)
            counts = tensor(np.bincount(owners[owners >= 0], minlength=words).clip(min=1))
            saliency = word_gradient.abs().sum(1) / counts
            effects = gradient.new_zeros(0)
            if len(edited):
                table = weight_of(self.embedding)
                ids = tensor(chain.from_iterable(row.ids for row, _ in aligned))
                old = _sums(table[ids].float(), owners, words) / counts[:, None]
                pieces = self.network.pieces([new for query in queries for _, new in query.edits])
                # Not `embedding_bag`, which has no kernel on a Mac's GPU.
                sizes = np.fromiter(map(len, pieces), np.int64)
                edit_of = np.repeat(np.arange(len(pieces)), sizes)
                toward = word_gradient[edited[tensor(edit_of)]]
                dots = (table[tensor(chain.from_iterable(pieces))].float() * toward).sum(1)
                new = _sums(dots, edit_of, len(pieces)) / tensor(sizes.clip(min=1))
                effects = new - (old * word_gradient).sum(1)[edited]
                effects *= getattr(self.embedding, "embed_scale", 1.0)
            read = torch.cat([objective.float(), saliency, effects]).cpu().numpy()
        values, saliencies, changes = np.split(read, [len(queries), len(queries) + words])
        ends = list(accumulate((len(query.edits) for query in queries), initial=0))
        return [
            WordGradients(float(values[i]), saliencies[firsts[i] : firsts[i + 1]], changes[ends[i] : ends[i + 1]])
            for i in range(len(queries))
        ]


class PackedGradientRunner(GradientRunner):
    """The same answers through a `PackedEncoder`. `of_logits` is the objective, given the logits."""

    def __init__(
        self,
        packed: PackedEncoder,
        objective: Objective,
        of_logits: Callable[[torch.Tensor, Sequence[Any]], torch.Tensor],
        precision: str = "fp32",
    ) -> None:
        super().__init__(packed.network, objective, precision)
        self.packed = packed
        self.of_logits = of_logits

    def __call__(self, queries: list[GradientQuery]) -> list[WordGradients]:
        self.batcher.packed = self.packed.refresh()
        return super().__call__(queries)

    def _run(self, queries: list[GradientQuery], aligned: list[tuple[Tokens, list[int]]]) -> list[WordGradients]:
        if not self.batcher.packed or not all(query.followed for query in queries):
            return super()._run(queries, aligned)
        labels, rows = [query.label for query in queries], TokenRows(row for row, _ in aligned).packed()
        trace = self.packed.trace(rows, self.precision, lambda logits: self.of_logits(logits, labels))
        effects = swap_effects(trace, self.network, queries, [slots for _, slots in aligned])
        return [WordGradients(value, np.zeros(0), changes) for value, changes in zip(trace.values.tolist(), effects)]

    def _token_gradients(self, rows: list[Tokens], labels: list[Any]) -> tuple[torch.Tensor, torch.Tensor]:
        if not self.batcher.packed:
            return super()._token_gradients(rows, labels)
        tokens = TokenRows(rows).packed()
        words = self.embedding(torch.from_numpy(tokens.ids).to(self.packed.device)).detach().requires_grad_()
        objective = self.of_logits(self.packed.outputs(tokens, self.precision, words), labels)
        return objective.detach(), torch.autograd.grad(objective.sum(), words)[0]
