"""Tasks whose targets are texts, with a loss on each of their tokens."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import torch
from torch.nn import functional

from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.models.batching import evaluating
from attacktrain.models.networks.generation import CausalNetwork, GenerativeNetwork, Pair
from attacktrain.models.networks.network import Network
from attacktrain.models.victims.loading import as_generative
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult
from attacktrain.task_specs import CAUSAL_LM, SEQ2SEQ
from attacktrain.tasks.base import Forward, Pass, Task
from attacktrain.text import Content

_LARGEST_LOSS = 700.0  # Its exponential is still a float.


class Prediction(NamedTuple):
    loss: float
    """Summed over the row's `tokens`."""
    tokens: int
    text: str | None = None
    """What a seq2seq model writes."""


class Generation(Task):
    takes_ids = metric_is_a_fraction = False

    def _generative(self, network: Any) -> GenerativeNetwork:
        return as_generative(network, self.spec.name)

    def encode(self, examples: Examples, model: Network | Victim) -> Examples:
        if isinstance(model, Network):
            self._generative(model)
        if examples.label_column is None:
            raise UsageError(f"{examples.name} has no column of target texts. Name one with --label-column.")
        if not pa.types.is_large_string(examples.label_array.type) or examples.label_names:
            examples = replace(examples, label_array=examples.spelling_array, label_names=None)
        return examples.drop(examples.label_values().is_null().to_numpy(zero_copy_only=False), "no label")

    def targets(self, labels: Sequence[Any]) -> Any:
        return list(labels)

    def sizes(self, network: Network, texts: Sequence[Content], targets: Any) -> list[int]:
        return [pair.size for pair in self._generative(network).pairs(texts, targets)]

    def forward(self, network: Network, texts: Sequence[Content], targets: Any) -> Forward:
        model = self._generative(network)
        pairs = model.pairs(texts, targets)
        losses, logits = model.losses_and_logits(pairs)
        return Forward(losses, [Prediction(loss, pair.size) for loss, pair in zip(losses.tolist(), pairs)], logits)

    def predict(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        model = self._generative(network)
        return _scored(model, model.pairs(texts, targets)), targets

    def metric_inputs(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        model = self._generative(network)
        batch, labels = model.labelled_batch(model.pairs(texts, targets))
        return model.logits(batch)[:, : labels.shape[1]], labels

    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        tokens = sum(row.tokens for row in predictions)
        loss = sum(row.loss for row in predictions) / tokens if tokens else _LARGEST_LOSS
        return {"perplexity": math.exp(min(loss, _LARGEST_LOSS))}

    def divergence(self, network: Network, clean: Pass, adversarial: Pass, targets: Any) -> torch.Tensor:
        """KL(clean ‖ adversarial) at each target token, wherever each row's own inputs have put it.

        Only the adversarial output is moved. Otherwise the cheapest way for the two to agree is to write without
        reading the input.
        """
        model = self._generative(network)
        pairs = [model.pairs(side.texts, targets) for side in (clean, adversarial)]
        shared = [min(len(one.targets), len(other.targets)) for one, other in zip(*pairs)]

        def log_probabilities(side: Pass, rows: list[Pair]) -> torch.Tensor:
            places, end = list[int](), 0
            for pair, count in zip(rows, shared):
                end += pair.size
                places += range(end - len(pair.targets), end - len(pair.targets) + count)
            logits = model.scored_logits(side.logits, rows)
            return (logits if len(places) == end else logits[places]).float().log_softmax(-1)

        log_clean, log_adversarial = map(
            log_probabilities, (Pass(clean.texts, clean.logits.detach()), adversarial), pairs
        )
        total = functional.kl_div(log_adversarial, log_clean, log_target=True, reduction="sum")
        return total / max(1, sum(pair.size for pair in pairs[0]))


def _scored(network: GenerativeNetwork, pairs: Sequence[Pair]) -> list[Prediction]:
    if not pairs:
        return []
    lengths = [len(pair.inputs) + len(pair.targets) for pair in pairs]
    with evaluating(network.module):
        losses = network.batcher().array(lengths, lambda at: network.losses([pairs[i] for i in at]))
    return [Prediction(loss, pair.size) for loss, pair in zip(losses.tolist(), pairs)]


class Seq2Seq(Generation):
    """A target text for each row, from an encoder and a decoder; scored by BLEU."""

    spec = SEQ2SEQ
    name = spec.name
    metric = "bleu"

    def predict(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        rows, written = super().predict(network, texts, targets)[0], self._generative(network).generate(texts)
        return [row._replace(text=text) for row, text in zip(rows, written)], targets

    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        """Corpus BLEU and chrF, from 0 to 100. Predictions that are bare strings have no perplexity."""
        from sacrebleu.metrics import BLEU, CHRF

        written = [row if isinstance(row, str) else row.text for row in predictions]
        scored = [row for row in predictions if not isinstance(row, str)]
        return {
            "bleu": BLEU(force=True).corpus_score(written, [targets]).score,
            "chrf": CHRF().corpus_score(written, [targets]).score,
            **(super().metrics(scored, targets) if scored else {}),
        }

    def attacked_metrics(self, network: Network | None, results: Sequence[AttackResult]) -> dict[str, float]:
        """A row whose attack crashed counts as an empty output."""
        targets = [result.label for result in results]
        if network is None:  # A function, which only goals that read its texts can attack.
            return self.metrics(["" if r.status == "errored" else r.perturbed_output or "" for r in results], targets)
        rows = self.predict(network, [result.perturbed for result in results], targets)[0]
        crashed = Prediction(0.0, 0, "")
        return self.metrics([crashed if r.status == "errored" else row for r, row in zip(results, rows)], targets)


class CausalLM(Generation):
    """Texts, or prompts and completions, for a decoder; scored by perplexity."""

    spec = CAUSAL_LM
    name = spec.name
    metric = "perplexity"

    def encode(self, examples: Examples, model: Network | Victim) -> Examples:
        """A plain text gets its own second half as its label, which is what an attack makes less likely."""
        network = model if isinstance(model, Network) else getattr(model, "network", None)
        if isinstance(network, CausalNetwork):
            network.plain_text = examples.label_column is None
        if not (isinstance(network, CausalNetwork) and network.plain_text):
            return super().encode(examples, model)
        endings = (network.ending_of(text.as_py() or "") for text in examples.text_arrays[-1])
        return replace(examples, label_array=pa.array(endings, pa.large_string(), size=len(examples.label_array)))

    def attacked_metrics(self, network: Network, results: Sequence[AttackResult]) -> dict[str, float]:
        """The original's tokens are the ones scored, so a plain text's first half keeps its clean loss.

        A row whose attack crashed counts as the worst of the others.
        """
        model, answered = self._generative(network), [result for result in results if result.status != "errored"]
        targets = [result.label for result in answered]
        attacked = model.pairs([result.perturbed for result in answered], targets)
        halves = [
            pair._replace(targets=[])
            for pair in model.pairs([result.original for result in answered], targets)
            if pair.whole
        ]
        rows = _scored(model, [*(pair._replace(whole=False) for pair in attacked), *halves])
        worst = sorted(rows, key=lambda row: row.loss / max(1, row.tokens))[-1:]
        return self.metrics(rows + worst * (len(results) - len(answered)), targets)

    def quality(self, metrics: dict[str, float]) -> float:
        return -math.log(metrics["perplexity"])
