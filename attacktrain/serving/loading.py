"""`pipeline`: from whatever a user calls a model to the callable that serves it."""

from __future__ import annotations

from typing import Any

from attacktrain.errors import UsageError
from attacktrain.messages import warn
from attacktrain.models.victims.loading import load_victim
from attacktrain.models.victims.victims import NetworkVictim
from attacktrain.serving import answers
from attacktrain.serving.base import Pipeline
from attacktrain.task_specs import CAUSAL_LM, CLASSIFICATION, MULTI_LABEL, REGRESSION, SEQ2SEQ, TAGGING

_PIPELINES: dict[str, type[Pipeline]] = {
    CLASSIFICATION.name: answers.Classifying,
    MULTI_LABEL.name: answers.GivingLabels,
    REGRESSION.name: answers.Scoring,
    TAGGING.name: answers.Tagging,
    SEQ2SEQ.name: answers.Writing,
    CAUSAL_LM.name: answers.Continuing,
}
_MODEL_OPTIONS = (
    *("task", "device", "max_length", "source_prefix", "prompt", "label_words", "label_thresholds"),
    *("pad_id", "embedding", "repair_spelling"),
)


def pipeline(model: Any, tokenizer: Any = None, **options: Any) -> Pipeline:
    """A model as a callable that gives the decisions that `eval` scored, in the form of a transformers pipeline.

    It applies all of the model's record: its folding, spelling repair, length limit, prompt and thresholds.

    Args:
        model: A run, a folder, a hub name, or a model object.
        tokenizer: For a model object.
        **options: `top_k`, and the keywords of `load_victim` that describe the model, such as `device`.

    Returns:
        A callable from a text, or a list of texts, to the answers.

    Example:
        >>> from attacktrain import Trainer, TrainingArgs, pipeline
        >>> rows = [("A warm and clever film.", "positive"), ("A dull, lifeless mess.", "negative")] * 8
        >>> args = TrainingArgs(num_epochs=10, learning_rate=0.01, output_dir="served", silent=True)
        >>> _ = Trainer("cnn", train_dataset=rows, training_args=args).train()
        >>> (answer,) = pipeline("served")("A dull mess.")
        >>> answer["label"]
        'negative'
    """
    victim = load_victim(model, tokenizer, **{name: options.pop(name) for name in _MODEL_OPTIONS if name in options})
    if not isinstance(victim, NetworkVictim):
        raise UsageError(f"{victim.name} is a function, which you can call yourself. Give a model's name, or a module.")
    for note in victim.network.notes:
        warn(note)
    return _PIPELINES[victim.task](victim, options)
