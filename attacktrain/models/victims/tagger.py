"""A token classifier as a victim."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from attacktrain.decisions import unit_of
from attacktrain.engine import Runner
from attacktrain.models.batching import Batcher, pad
from attacktrain.models.networks.tagger import IGNORED, TaggerNetwork
from attacktrain.models.victims.gradients import GradientQuery, GradientRunner, WordGradients
from attacktrain.models.victims.victims import NetworkVictim
from attacktrain.task_specs import TAGGING

__all__ = ["TaggerVictim"]


class TaggerVictim(NetworkVictim):
    """`scores` and `exact_scores` give `WordTags`. A gradient's label is a tag's id for each word, or -100."""

    network: TaggerNetwork

    def __init__(self, network: TaggerNetwork, precision: str = "fp32") -> None:
        super().__init__(network, TAGGING.name, precision)

    def _plain_runner(self, precision: str) -> Any:
        batcher = Batcher(self.network.device, equal_lengths=self.network.padding_sensitive)
        return lambda texts: self.network.word_tags(texts, batcher, precision)

    @cached_property
    def gradients(self) -> Runner:
        return _WordGradientRunner(
            self.network, self.objective, self.gradient_precision, self.network.padding_sensitive
        )

    def _objective_of(self, logits: torch.Tensor, labels: Sequence[Any]) -> torch.Tensor:
        """The log of how many of the tokens that have a label are expected to get another."""
        wanted = pad(labels, IGNORED, logits.device)
        logits, counted = logits.float(), wanted != IGNORED
        spreads = (logits.detach().amax(2) - logits.detach().amin(2)) * counted
        unit = unit_of(spreads.sum(1) / counted.sum(1).clamp(min=1))  # See `Goal.unit`.
        others = (logits / unit[:, None, None]).log_softmax(-1).scatter(2, wanted.clamp(min=0)[..., None], -1e4)
        return unit * others.logsumexp(2).masked_fill(wanted == IGNORED, -1e4).logsumexp(1)


class _WordGradientRunner(GradientRunner):
    network: TaggerNetwork

    def __call__(self, queries: list[GradientQuery]) -> list[WordGradients]:
        def by_token(tags: Sequence[int], numbers: list[int]) -> list[int]:
            return [tags[n - 1] if n and n != before else IGNORED for before, n in zip([0, *numbers], numbers)]

        with self.network.unrepaired():
            rows = self.network.with_words([query.text.content for query in queries])
        return super().__call__(
            [q._replace(label=by_token(q.label, numbers)) for q, (_, numbers) in zip(queries, rows)]
        )
