"""Victims that generate text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch

from attacktrain.engine import Runner
from attacktrain.errors import UsageError
from attacktrain.models.batching import evaluating
from attacktrain.models.networks.generation import GenerativeNetwork, Pair
from attacktrain.models.precision import autocast
from attacktrain.models.tokens.tokens import Tokens
from attacktrain.models.victims.calls import call_in_batches
from attacktrain.models.victims.gradients import GradientQuery, GradientRunner, WordGradients, frozen
from attacktrain.models.victims.victims import NetworkVictim, Victim
from attacktrain.text import Content

__all__ = ["GenerativeFunctionVictim", "GenerativeVictim", "TextGenerator"]


class TextGenerator(Victim):
    """`generations` and `exact_generations` are runners from texts to the texts that the model writes."""

    generations: Runner
    exact_generations: Runner


class GenerativeVictim(NetworkVictim, TextGenerator):
    """`scores` and `exact_scores` take (text, target), and give the mean loss of the target's tokens."""

    network: GenerativeNetwork

    def __init__(self, network: GenerativeNetwork, precision: str = "fp32") -> None:
        super().__init__(network, str(network.task), precision)
        self.exact_generations = self._generator("fp32")
        exact = self.plain_precision == "fp32"
        self.generations = self.exact_generations if exact else self._generator(self.plain_precision)

    def _generator(self, precision: str) -> Runner:
        network, batcher = self.network, self.network.batcher()

        def generate(contents: list[Content]) -> list[str]:
            with autocast(network.device, precision):
                return network.generate(contents, batcher)

        return generate

    def _plain_runner(self, precision: str) -> Any:
        network, batcher = self.network, self.network.batcher()

        def score(items: list[tuple[Content, str]]) -> Any:
            pairs = network.pairs(*zip(*items))
            lengths = [len(pair.inputs) + len(pair.targets) for pair in pairs]
            with evaluating(network.module), autocast(network.device, precision):
                return batcher.array(lengths, lambda at: self.objective((), [pairs[i] for i in at]))

        return score

    def objective(self, rows: Sequence[Tokens], labels: Sequence[Pair]) -> torch.Tensor:
        """A row's pair stands for its label. An attack is never credited with the loss on its own edits."""
        losses = self.network.losses([pair._replace(whole=False) for pair in labels])
        return losses / torch.tensor([max(1, len(pair.targets)) for pair in labels], device=losses.device)

    @cached_property
    def gradients(self) -> Runner:
        return _PairGradientRunner(self.network, self.objective, self.gradient_precision)


class _PairGradientRunner(GradientRunner):
    network: GenerativeNetwork

    def __init__(self, network: GenerativeNetwork, objective: Any, precision: str) -> None:
        super().__init__(network, objective, precision)
        self.batcher = network.batcher()

    def __call__(self, queries: list[GradientQuery]) -> list[WordGradients]:
        found = self.network.aligned_pairs([query.text for query in queries], [query.label for query in queries])
        queries = [query._replace(label=pair) for query, (pair, _) in zip(queries, found)]
        aligned = [(Tokens(pair.inputs), slots) for pair, slots in found]
        with evaluating(self.network.module, gradients=True), frozen(self.network.module):
            return self.batcher.objects(
                [len(pair.inputs) + len(pair.targets) for pair, _ in found],
                lambda batch: self._run([queries[i] for i in batch], [aligned[i] for i in batch]),
            )


class GenerativeFunctionVictim(TextGenerator):
    """Any callable from a list of texts to as many texts."""

    def __init__(self, function: Callable[[list[Any]], Sequence[str]], task: str, batch_size: int = 256) -> None:
        self.function, self.task, self.batch_size = function, task, batch_size
        self.name = getattr(function, "__name__", type(function).__name__)
        self.generations = self.exact_generations = self._ask

    def _ask(self, contents: list[Content]) -> list[str]:
        written = [text for batch in call_in_batches(self.function, contents, self.batch_size) for text in batch]
        if wrong := [text for text in written if not isinstance(text, str)]:
            raise UsageError(f"{self.name} must return one string for each text, not a {type(wrong[0]).__name__}.")
        return written
