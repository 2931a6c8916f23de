"""A tag for each word. A row's label is its words with their tags, so it can follow any edit of its text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from attacktrain.data import Examples
from attacktrain.data.tagged import encode_tags, tag_names
from attacktrain.errors import UsageError
from attacktrain.models.batching import Batcher, pad
from attacktrain.models.networks.network import Inputs, Network
from attacktrain.models.networks.tagger import IGNORED, WORD_NUMBERS, first_tokens
from attacktrain.models.victims.loading import as_tagger
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult
from attacktrain.tags import entities_in, follow, origins_in
from attacktrain.task_specs import TAGGING
from attacktrain.tasks.base import Forward, Pass, Task
from attacktrain.tasks.f1 import Tally
from attacktrain.text import Content


class Tagging(Task):
    """Entities in a text, scored by F1 over whole spans. Each word's loss is on its first token."""

    spec = TAGGING
    name = spec.name
    metric = "f1"
    default_method = "paired"  # Nearly every word is O, so a tagger is most consistent when it finds nothing.

    def output_names(self, *splits: Examples | None) -> list[str]:
        return tag_names(*splits)

    def encode(self, examples: Examples, model: Network | Victim) -> Examples:
        return encode_tags(examples, as_tagger(model).label_names, model.name)

    def targets(self, labels: Sequence[Any]) -> Any:
        return list(labels)

    def sizes(self, network: Network, texts: Sequence[Content], targets: Any) -> list[int]:
        return list(map(len, targets))

    def inputs(self, network: Network, texts: Sequence[Content]) -> Inputs:
        """With each token's word. The edit table splices those numbers with the ids, so tags follow on the device."""
        inputs = super().inputs(network, texts)
        if WORD_NUMBERS in inputs:
            return inputs
        numbers = [numbers for _, numbers in as_tagger(network).with_words(texts)]
        return inputs | {WORD_NUMBERS: pad(numbers, 0, network.device)}

    def _origins(self, network: Network, texts: Sequence[Content], targets: Any) -> list[Sequence[int]]:
        """For each word that `inputs` numbers, the label's word that it stands for. Spliced ids keep the label's."""
        if WORD_NUMBERS in super().inputs(network, texts):
            return [range(len(tagged)) for tagged in targets]
        return [origins_in(tagged, str(text)) for text, tagged in zip(texts, targets, strict=True)]

    def token_labels(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Inputs, torch.Tensor]:
        """The inputs, and the labels as transformers takes them: a tag at each word's first token, else -100."""
        tagger, inputs = as_tagger(network), self.inputs(network, texts)
        rows = zip(targets, self._origins(network, texts, targets))
        tags = [
            [IGNORED, *tagger.tag_ids(follow(entities_in(tagged), sources), len(sources))] for tagged, sources in rows
        ]
        numbers = inputs[WORD_NUMBERS]
        return inputs, pad(tags, IGNORED, numbers.device).gather(1, numbers * first_tokens(numbers))

    def forward(self, network: Network, texts: Sequence[Content], targets: Any) -> Forward:
        """Its predictions are a tag's id for each token."""
        inputs, labels = self.token_labels(network, texts, targets)
        logits = network.logits(inputs).float()
        losses = functional.cross_entropy(logits.transpose(1, 2), labels, ignore_index=IGNORED, reduction="none")
        return Forward(losses.sum(1), logits.detach().argmax(2), logits)

    def predict(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        tagger = as_tagger(network)
        batcher = Batcher(tagger.device, equal_lengths=tagger.padding_sensitive, counted=False)
        return [answer.tagged() for answer in tagger.word_tags(texts, batcher)], targets

    def metric_inputs(self, network: Network, texts: Sequence[Content], targets: Any) -> tuple[Any, Any]:
        inputs, labels = self.token_labels(network, texts, targets)
        return network.logits(inputs), labels

    def metrics(self, predictions: list[Any], targets: list[Any]) -> dict[str, float]:
        """An entity is right if its first word, its last word and its type are."""
        rows = [(entities_in(given), entities_in(true)) for given, true in zip(predictions, targets, strict=True)]
        tally = Tally()
        tally.add(
            [entity.type for given, true in rows for entity in given if entity in true],
            [entity.type for given, _ in rows for entity in given],
            [entity.type for _, true in rows for entity in true],
        )
        return tally.metrics()

    def attacked_metrics(self, network: Network, results: Sequence[AttackResult]) -> dict[str, float]:
        """A failed attack leaves its row as it was, and a row whose attack crashed is given no entity."""
        outputs = [r.perturbed_output if r.status == "succeeded" else r.original_output for r in results]
        outputs = [[] if r.status == "errored" else output for r, output in zip(results, outputs)]
        return self.metrics(outputs, [r.perturbed_label if r.status == "succeeded" else r.label for r in results])

    def divergence(self, network: Network, clean: Pass, adversarial: Pass, targets: Any) -> torch.Tensor:
        """KL(clean ‖ adversarial) at each of the label's words, wherever the edits have moved it."""
        (log_clean, in_clean), (log_adversarial, in_adversarial) = (
            self._by_word(network, side, targets) for side in (clean, adversarial)
        )
        each = functional.kl_div(log_adversarial, log_clean, log_target=True, reduction="none").sum(2)
        return (each * (in_clean & in_adversarial)).sum() / max(1, sum(map(len, targets)))

    def _by_word(self, network: Network, side: Pass, targets: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probabilities at each of the label's words, and whether the pass has a token for it."""
        numbers = self.inputs(network, side.texts)[WORD_NUMBERS]
        rows, width = numbers.shape
        if side.logits.shape[:2] != numbers.shape:
            raise UsageError("This method compares each word's tags, so `training_step` must pad to the longest text.")
        origins = [[0, *(origin + 1 for origin in sources)] for sources in self._origins(network, side.texts, targets)]
        words = pad(origins, 0, numbers.device).gather(1, numbers)
        # As floats, since a Mac's GPU finds no minimum of integers.
        positions = torch.arange(width, device=numbers.device).float().expand(rows, width)
        firsts = positions.new_full((rows, 1 + max(map(len, targets))), width)
        firsts = firsts.scatter_reduce(1, words, positions, "amin").long()
        at = firsts[:, 1:, None].clamp(max=width - 1).expand(-1, -1, side.logits.shape[2])
        return side.logits.float().gather(1, at).log_softmax(2), firsts[:, 1:] < width
