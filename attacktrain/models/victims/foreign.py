"""Victims from other libraries' objects: scikit-learn estimators, transformers pipelines and model wrappers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from torch import nn

from attacktrain.engine import Runner
from attacktrain.errors import UsageError
from attacktrain.imports import is_instance
from attacktrain.models.networks.huggingface import slots_of_tokens
from attacktrain.models.store.loading import as_network
from attacktrain.models.victims.gradients import GradientQuery, WordGradients
from attacktrain.models.victims.victims import FunctionVictim, NetworkVictim
from attacktrain.task_specs import REGRESSION
from attacktrain.text import Text

F = TypeVar("F", bound=Callable[..., Any])
_PIPELINES = (
    "TextClassificationPipeline",
    "TokenClassificationPipeline",
    "TextGenerationPipeline",
    "Text2TextGenerationPipeline",
)


def stock(method: F) -> F:
    """Marks a wrapper's method that only runs `.model` on `.tokenizer`'s ids, so that we may do that in its place."""
    method.is_stock = True  # type: ignore[attr-defined]
    return method


def has_own(wrapper: object, name: str) -> bool:
    method = getattr(wrapper, name, None)
    return method is not None and not getattr(method, "is_stock", False)


def is_pipeline(model: Any) -> bool:
    return is_instance(model, "transformers.pipelines.base", "Pipeline")


def is_estimator(model: Any) -> bool:
    return is_instance(model, "sklearn.base", "BaseEstimator") and not callable(model)


def pipeline_parts(pipeline: Any, max_length: int | None) -> tuple[Any, Any, int | None]:
    """The model, tokenizer and length limit of a pipeline that adds nothing to them."""
    if type(pipeline).__name__ not in _PIPELINES or not type(pipeline).__module__.startswith("transformers."):
        raise UsageError(
            f"A {type(pipeline).__name__} does more than classify, tag or write a text. Attack a function that "
            "calls it on a list of texts and returns a row of scores for each."
        )
    return pipeline.model, pipeline.tokenizer, max_length or pipeline._preprocess_params.get("max_length")


def estimator_victim(estimator: Any) -> FunctionVictim:
    """A fitted estimator that takes a list of strings, as a pipeline that starts with a vectorizer does."""
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    name = type(last).__name__
    try:
        estimator.predict(["a short text"])
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(
            f"{name} cannot predict from a list of strings ({str(error).splitlines()[0]}). Give a fitted pipeline "
            "whose first step is a vectorizer."
        ) from error
    if not hasattr(estimator, "classes_"):
        return FunctionVictim(estimator.predict, task=REGRESSION.name, name=name)

    def margins(texts: list[str]) -> np.ndarray:
        values = estimator.decision_function(texts)
        return np.stack([-values / 2, values / 2], axis=1) if values.ndim == 1 else values

    def labels(texts: list[str]) -> np.ndarray:
        return np.asarray(estimator.predict(texts)).astype(str)

    # The class with the highest score must be the predicted one, which a moved threshold or pairwise votes undo.
    scores_decide = "Threshold" not in name and getattr(last, "decision_function_shape", None) != "ovo"
    function = labels
    if scores_decide and hasattr(estimator, "decision_function"):
        function = margins
    elif scores_decide and hasattr(estimator, "predict_proba"):
        function = estimator.predict_proba
    return FunctionVictim(function, label_names=[str(label) for label in estimator.classes_], name=name)


class WrapperVictim(FunctionVictim):
    """Asked through its own `__call__`. Gradients come from its `get_grad`, else from its `.model` and `.tokenizer`."""

    def __init__(self, wrapper: Any, task: str, tokenizer: Any = None, **plain_options: Any) -> None:
        super().__init__(wrapper, task=task)
        self._wrapper, self._tokenizer, self._plain_options = wrapper, tokenizer, plain_options

    @cached_property
    def _inner_gradients(self) -> Runner:
        tokenizer = getattr(self._wrapper, "tokenizer", None) if self._tokenizer is None else self._tokenizer
        if not isinstance(self._wrapper.model, nn.Module) or tokenizer is None:
            return super().gradients
        network = as_network(self._wrapper, tokenizer, **self._plain_options)
        assert network is not None
        return NetworkVictim(network, self.task).gradients

    @cached_property
    def gradients(self) -> Runner:
        return self._gradients_from_get_grad if has_own(self._wrapper, "get_grad") else self._inner_gradients

    def _gradients_from_get_grad(self, queries: list[GradientQuery]) -> list[WordGradients]:
        """`get_grad` ranks words. What an edit would do also takes the embeddings, which only the module has."""
        return [self._inner_gradients([q])[0] if q.edits else self._saliency(q.text) for q in queries]

    def _saliency(self, text: Text) -> WordGradients:
        gradient = np.asarray(self._wrapper.get_grad(text.content)["gradient"])
        tokens = self._wrapper.tokenize([text.content], strip_prefix=True)[0]
        slots = np.array(slots_of_tokens(text, _places(text, tokens)))
        rows = gradient.reshape(-1, gradient.shape[-1])[: len(slots)]
        saliency = np.zeros(len(text.words))
        for slot in set(slots.tolist()) - {-1}:
            saliency[slot] = np.abs(rows[slots == slot].mean(0)).sum()
        return WordGradients(0.0, saliency, np.zeros(0))


def _places(text: Text, tokens: list[str]) -> list[tuple[int, int] | None]:
    """Each token's (field, position), found by reading on from the last. None for one that the text does not spell."""
    fields, places = [field.lower() for field in text.fields], []
    field = position = 0
    for token in (token.lower() for token in tokens):
        place = None
        for later in range(field, len(fields) if token else 0):
            if (found := fields[later].find(token, position if later == field else 0)) >= 0:
                place, field, position = (later, found), later, found + len(token)
                break
        places.append(place)
    return places
