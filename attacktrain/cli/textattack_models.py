"""TextAttack's short names for its trained models, such as `bert-base-uncased-mr`, and the data that they imply."""

from __future__ import annotations

import argparse
import os
import re
from typing import Any

from attacktrain.errors import UsageError, unknown_name

_TRAINED_ON = {
    "albert-base-v2": "ag-news cola imdb mr qqp rte snli sst2 stsb wnli yelp",
    "bert-base-uncased": "ag-news cola imdb mnli mr mrpc qnli qqp rte snli sst2 stsb wnli yelp",
    "distilbert-base-cased": "cola mrpc qqp snli sst2 stsb",
    "distilbert-base-uncased": "ag-news cola imdb mnli mr mrpc qnli rte wnli",
    "roberta-base": "ag-news cola imdb mr mrpc qnli rte sst2 stsb wnli",
    "xlnet-base-cased": "cola imdb mr mrpc rte stsb wnli",
}
_GLUE = {"cola": "CoLA", "sst2": "SST-2", "stsb": "STS-B"}
_GLUE |= {name: name.upper() for name in ("mnli", "mrpc", "qnli", "qqp", "rte", "wnli")}
# For each data set: its spelling in a model's hub name, its own hub name, its subset and its split.
_DATA: dict[str, tuple[str, str, str | None, str]] = {
    **{name: (spelt, "nyu-mll/glue", name, "validation") for name, spelt in _GLUE.items()},
    "mnli": ("MNLI", "nyu-mll/glue", "mnli", "validation_matched"),
    "ag-news": ("ag-news", "fancyzhx/ag_news", None, "test"),
    "imdb": ("imdb", "stanfordnlp/imdb", None, "test"),
    "mr": ("rotten-tomatoes", "cornell-movie-review-data/rotten_tomatoes", None, "test"),
    "snli": ("snli", "stanfordnlp/snli", None, "test"),
    "yelp": ("yelp-polarity", "fancyzhx/yelp_polarity", None, "test"),
}
_TASK_OF = {f"{base}-{task}": task for base, tasks in _TRAINED_ON.items() for task in tasks.split()}
MODELS = {name: f"textattack/{name.removesuffix(task)}{_DATA[task][0]}" for name, task in _TASK_OF.items()}
MODELS["distilbert-base-uncased-cola"] = MODELS["distilbert-base-cased-cola"]
_CLASSES_ROTATED = ("bert-base-uncased-mnli", "bert-base-uncased-snli", "distilbert-base-uncased-mnli")
_PICKLED = re.compile(rf"(lstm|cnn)-({'|'.join(_DATA)})|t5-(en-\w\w|summarization)")


def _hub_name(name: str) -> str:
    if os.path.exists(name):
        return name
    if _PICKLED.fullmatch(name):
        if name.startswith("t5"):
            remedy = "Give --model t5-base with --source-prefix."
        else:
            remedy = f"Train one: attacktrain train --model {name.partition('-')[0]} --recipe none --dataset DATA"
        raise UsageError(f"{name} is in TextAttack's own format, which is never loaded. {remedy}")
    return MODELS.get(name, name)


def translate(args: argparse.Namespace, implies_data: bool) -> None:
    given = getattr(args, "model", None)
    names = [given] if isinstance(given, str) else given or []
    hub_names = [_hub_name(name) for name in names]
    if names:
        args.model = hub_names[0] if isinstance(given, str) else hub_names
    if "dataset_by_model" in args:
        _use_data_of(args.dataset_by_model, args)
    elif implies_data and args.command != "train" and names[:1] != hub_names[:1]:
        _use_data_of(names[0], args)


def _use_data_of(model: str, args: argparse.Namespace) -> None:
    task = _TASK_OF.get(model) or model.removeprefix("lstm-").removeprefix("cnn-")
    if task not in _DATA:
        raise unknown_name("model for --dataset-by-model", model, MODELS)
    _, args.dataset, args.subset, split = _DATA[task]
    args.dataset_split = args.dataset_split or split
    labels: dict[str, Any] = {}
    if task == "stsb":
        labels["output_scale_factor"] = 5.0
    elif model in _CLASSES_ROTATED:
        labels["label_map"] = {0: 1, 1: 2, 2: 0}
    if labels:
        from attacktrain.compat.datasets import HuggingFaceDataset

        args.dataset = HuggingFaceDataset(args.dataset, args.subset, args.dataset_split, **labels)
