"""The registry of tasks: what loaders, victims and goals need to know of one, without importing torch.

Code outside `tasks/` asks a `TaskSpec`, and never tests a task's name. The behaviour is in `tasks.Task`.
"""

from __future__ import annotations

from dataclasses import dataclass

from attacktrain.errors import unknown_name

__all__ = ["TaskSpec"]


@dataclass(frozen=True)
class TaskSpec:
    """The kind of labels and of head that a task has."""

    name: str
    auto_class: str = "AutoModelForSequenceClassification"
    """The transformers class that loads its head."""
    problem_type: str | None = None
    """What a new head's config says, for a head whose size comes from the labels."""
    peft_type: str = "SEQ_CLS"
    has_classes: bool = False
    """Each row has one of several classes."""
    has_scores: bool = False
    """Each row has one number."""
    generative: bool = False
    """Each row's label is a text that the model should write."""
    label_optional: bool = False
    """A text alone is enough to learn from."""
    has_label_sets: bool = False
    """Each row has any number of labels."""
    has_tags: bool = False
    """Each word of a row has a tag."""

    @property
    def has_lists(self) -> bool:
        return self.has_label_sets or self.has_tags


CLASSIFICATION = TaskSpec("classification", problem_type="single_label_classification", has_classes=True)
REGRESSION = TaskSpec("regression", problem_type="regression", has_scores=True)
SEQ2SEQ = TaskSpec("seq2seq", "AutoModelForSeq2SeqLM", peft_type="SEQ_2_SEQ_LM", generative=True)
CAUSAL_LM = TaskSpec("causal-lm", "AutoModelForCausalLM", peft_type="CAUSAL_LM", generative=True, label_optional=True)
MULTI_LABEL = TaskSpec("multi-label", problem_type="multi_label_classification", has_label_sets=True)
TAGGING = TaskSpec("tagging", "AutoModelForTokenClassification", peft_type="TOKEN_CLS", has_tags=True)
TASKS = {spec.name: spec for spec in (CLASSIFICATION, REGRESSION, SEQ2SEQ, CAUSAL_LM, MULTI_LABEL, TAGGING)}
_UNDECIDED = TaskSpec("undecided")


def spec_of(name: str | None) -> TaskSpec:
    """The spec of that name. None, for a task that is still to be inferred, has none of the traits."""
    if name is not None and name not in TASKS:
        raise unknown_name("task", name, TASKS)
    return _UNDECIDED if name is None else TASKS[name]


def task_of_outputs(num_outputs: int) -> str:
    """The task of a head that says nothing but its size."""
    return (REGRESSION if num_outputs == 1 else CLASSIFICATION).name


def generative_task(is_encoder_decoder: bool) -> str:
    return (SEQ2SEQ if is_encoder_decoder else CAUSAL_LM).name
