"""`textattack.models.wrappers`."""

from __future__ import annotations

import json
import urllib.request
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from attacktrain.compat.support import dropped
from attacktrain.errors import UsageError
from attacktrain.models.batching import evaluating
from attacktrain.models.networks.generation import GenerativeNetwork
from attacktrain.models.networks.network import Network
from attacktrain.models.store.loading import as_network
from attacktrain.models.victims.foreign import stock
from attacktrain.models.victims.gradients import embedding_leaves
from attacktrain.models.victims.victims import Victim
from attacktrain.text import Content

__all__ = [
    "HuggingFaceModelWrapper",
    "ModelWrapper",
    "PyTorchModelWrapper",
    "RemoteModelWrapper",
    "SklearnModelWrapper",
    "TensorFlowModelWrapper",
]


class ModelWrapper:
    """Subclasses give `__call__`, from a list of texts to a row of scores for each."""

    model: Any = None
    tokenizer: Any

    def __call__(self, text_input_list: Sequence[Content], **kwargs: Any) -> Any:
        raise NotImplementedError

    @stock
    def get_grad(self, text_input: Content) -> dict[str, Any]:
        """The ids of one text, and the gradient at each one's embedding of the loss against the predicted class."""
        network = self._network()
        batch = network.tokenize([text_input])
        with evaluating(network.module, gradients=True), embedding_leaves(network.embedding) as calls:
            logits = network.logits(batch)
            (gradient,) = torch.autograd.grad(torch.nn.functional.cross_entropy(logits, logits.argmax(1)), calls[0][1])
        return {"ids": batch["input_ids"], "gradient": gradient.reshape(-1, gradient.shape[-1]).cpu().numpy()}

    def _network(self) -> Network:
        parts = (self.model, getattr(self, "tokenizer", None), getattr(self, "max_length", None))
        if vars(self).get("_built_from") != parts:
            self._built, self._built_from = as_network(self), parts
        if self._built is None:
            raise UsageError(f"This needs a torch module, and the `.model` of {type(self).__name__} is none.")
        return self._built

    def _tokenize(self, inputs: Sequence[Content]) -> list[list[str]]:
        return [self.tokenizer.convert_ids_to_tokens(row.ids) for row in self._network().encode(inputs)]

    def tokenize(self, inputs: Sequence[Content], strip_prefix: bool = False) -> list[list[str]]:
        rows = self._tokenize(inputs)
        return [[token.removeprefix("##").lstrip("Ġ▁_") for token in row] for row in rows] if strip_prefix else rows


class PyTorchModelWrapper(ModelWrapper):
    """Unless `__call__` is overridden, attacks run the model themselves, in batches cut by tokens."""

    def __init__(self, model: torch.nn.Module, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer

    def to(self, device: Any) -> None:
        self.model.to(device)

    @stock
    def __call__(self, text_input_list: Sequence[Content], **kwargs: Any) -> Any:
        network, texts = self._network(), list(text_input_list)
        if isinstance(network, GenerativeNetwork):
            return network.generate(texts, network.batcher())
        size = kwargs.get("batch_size", 32)
        with evaluating(network.module):
            return torch.cat(
                [network.logits(network.tokenize(texts[i : i + size])) for i in range(0, len(texts), size)]
            )


class HuggingFaceModelWrapper(PyTorchModelWrapper):
    def __init__(self, model: torch.nn.Module, tokenizer: Any, max_length: int | None = None) -> None:
        super().__init__(model, tokenizer)
        self.max_length = max_length


class SklearnModelWrapper(ModelWrapper):
    """A classifier and the vectorizer that feeds it."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer

    def __call__(self, text_input_list: Sequence[Content], **kwargs: Any) -> Any:
        features = self.tokenizer.transform(text_input_list).toarray()
        if hasattr(self.model, "feature_names_in_"):
            import pandas

            features = pandas.DataFrame(features, columns=self.tokenizer.get_feature_names_out())
        return self.model.predict_proba(features)


class RemoteModelWrapper(ModelWrapper):
    """Posts `request_fn(text)` as JSON for each text, and takes the scores from `response_fn(answer)`."""

    def __init__(
        self,
        api_url: str,
        request_fn: Callable[[Any], Any] | None = None,
        response_fn: Callable[[Any], Any] | None = None,
        timeout: float = 10,
    ) -> None:
        self.api_url, self.timeout = api_url, timeout
        self.request_fn = request_fn or (lambda text: {"text": text})
        self.response_fn = response_fn or (lambda answer: [answer[name] for name in ("negative", "positive")])

    def _ask(self, text: Content) -> Any:
        body = json.dumps(self.request_fn(text)).encode()
        request = urllib.request.Request(self.api_url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=self.timeout) as response:
            return self.response_fn(json.load(response))

    def __call__(self, text_input_list: Sequence[Content], **kwargs: Any) -> Any:
        return torch.tensor([self._ask(text) for text in text_input_list])


class VictimWrapper(ModelWrapper):
    """A model that a command has loaded, for code that expects a wrapper."""

    def __init__(self, victim: Victim) -> None:
        self.victim = victim
        if (network := getattr(victim, "network", None)) is not None:
            self.model, self.tokenizer = network.module, network.tokenizer

    def __call__(self, text_input_list: Sequence[Content], **kwargs: Any) -> Any:
        if (write := getattr(self.victim, "exact_generations", None)) is not None:
            return write(list(text_input_list))
        return torch.as_tensor(np.asarray(self.victim.exact_scores(list(text_input_list))))


TensorFlowModelWrapper = dropped(
    "TensorFlowModelWrapper", "Subclass ModelWrapper, with a __call__ that returns the model's scores as an array."
)
