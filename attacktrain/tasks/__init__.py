"""The tasks, and telling which one a model and its data mean."""

from __future__ import annotations

from attacktrain.data import Examples, looks_like_scores, looks_like_text
from attacktrain.data.label_sets import has_label_sets
from attacktrain.data.tagged import has_tags
from attacktrain.errors import unknown_name
from attacktrain.tasks.base import Forward, Pass, Task
from attacktrain.tasks.classification import Classification
from attacktrain.tasks.generation import CausalLM, Seq2Seq
from attacktrain.tasks.multi_label import MultiLabel
from attacktrain.tasks.regression import Regression
from attacktrain.tasks.tagging import Tagging

__all__ = ["CausalLM", "Classification", "Forward", "MultiLabel", "Pass", "Regression", "Seq2Seq", "Tagging", "Task"]

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classification, Regression, Seq2Seq, CausalLM, MultiLabel, Tagging)
}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    return TASKS[name]()


def infer_task(model_task: str | None, examples: Examples) -> str:
    """The labels decide, and a generative model settles what labels that are texts, or no labels, mean."""
    could_be_written = examples.label_column is None or looks_like_text(examples) or has_tags(examples)
    if model_task in ("seq2seq", "causal-lm") and could_be_written:
        return model_task
    if has_tags(examples):
        return Tagging.name
    if has_label_sets(examples) or model_task == MultiLabel.name:
        return MultiLabel.name
    return "regression" if model_task == "regression" or looks_like_scores(examples) else "classification"
