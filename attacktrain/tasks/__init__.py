"""The tasks, and telling which one a model and its data mean."""

from __future__ import annotations

from attacktrain.data import Examples, looks_like_scores, looks_like_text
from attacktrain.errors import unknown_name
from attacktrain.tasks.base import Forward, Pass, Task
from attacktrain.tasks.classification import Classification
from attacktrain.tasks.generation import CausalLM, Seq2Seq
from attacktrain.tasks.regression import Regression

__all__ = ["CausalLM", "Classification", "Forward", "Pass", "Regression", "Seq2Seq", "Task"]

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, Seq2Seq, CausalLM)}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    return TASKS[name]()


def infer_task(model_task: str | None, examples: Examples) -> str:
    """The labels decide, and a generative model settles what labels that are texts, or no labels, mean."""
    if model_task in ("seq2seq", "causal-lm") and (examples.label_column is None or looks_like_text(examples)):
        return model_task
    return "regression" if model_task == "regression" or looks_like_scores(examples) else "classification"
