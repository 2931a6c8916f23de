"""The settings of a training run. This file imports nothing heavy, so that `--help` is instant."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from attacktrain.errors import UsageError, unknown_name
from attacktrain.filters import options as filter_options
from attacktrain.options import documented, option

__all__ = ["TrainingArgs"]

_DEFAULT_EPOCHS = 3
_DEFAULT_DOUBTFUL_SHARE = 0.25
SEARCHES = ("gradient", "swift", "recipe", "random")
_CHOICES = {
    "optimizer": ("adamw", "adafactor"),
    "embeddings": ("auto", "trainable", "frozen"),
    "train_search": SEARCHES,
    "compile": ("auto", "on", "off"),
    "precision": ("auto", "fp32", "bf16", "fp16", "int8"),
}
_AT_LEAST_ONE = (
    "num_epochs attack_epoch_interval attack_every query_budget_train query_budget per_device_train_batch_size "
    "per_device_eval_batch_size gradient_accumulation_steps early_stopping_epochs checkpoint_interval_steps "
    "checkpoint_interval_epochs max_checkpoints logging_interval_step lora_rank num_scored_epochs"
)
_NOT_NEGATIVE = (
    "num_clean_epochs learning_rate weight_decay max_grad_norm alpha num_warmup_steps checkpoint_interval_minutes "
    "max_clean_drop"
)

FREE_ON_RESUME = frozenset(
    {"output_dir", "resume", "silent", "verbose", "device", "max_checkpoints", "logging_interval_step"}
    | {"checkpoint_interval_steps", "checkpoint_interval_epochs", "checkpoint_interval_minutes"}
    | {"log_to_wandb", "wandb_project", "log_to_tb", "tb_log_dir"}
)
"""Settings that do not affect the weights, so that a resumed run may change them."""


@documented
@dataclass(kw_only=True)
class TrainingArgs:
    """The settings of a `Trainer`, and the flags of `train`.

    Where a setting is a count or a fraction, an int is the count and a float is the fraction.
    """

    num_epochs: int | None = option(
        None,
        "passes over the training rows (default: 3; up to 10 for a small data set; 2 for a trained model)",
        aliases=("--epochs",),
    )
    num_clean_epochs: int | None = option(None, "first epochs, with no attack (default: 1, and 0 for a trained model)")
    method: Any = option(
        None,
        "one of `attacktrain list methods`, or FILE.py:Class (default: consistency; paired for a tagger; plain with no "
        "recipe; for a filter under disguise, its own)",
        str,
    )
    alpha: float = option(1.0, "the weight of the adversarial loss: more is more robust and less accurate")
    max_clean_drop: float = option(
        1.0, "the points of clean accuracy that hardening may cost, against the baseline", metavar="POINTS"
    )
    max_changed: float | None = option(
        None,
        "the share of a trained model's predictions that hardening may change (default: 0.03 without labels, else any)",
        metavar="SHARE",
    )
    unlabelled_dataset: Any = option(None, "further training rows, which need no labels", str, "DATA")
    teacher: Any = option(
        None, "scores the rows without labels (default: the model if it is trained, else its baseline)", str, "MODEL"
    )
    baseline: bool = option(True, "also train a clean model as long, to compare with and to keep --max-clean-drop")
    num_train_adv_examples: int | float = option(-1, "rows attacked in each epoch; -1 for all")
    attack_epoch_interval: int = option(
        1, "epochs from one attack round to the next; above 1, the default method is plain"
    )
    attack_every: int | None = option(
        None, "in place of rounds, attack the rows of the next N steps on the present weights"
    )
    train_search: str | None = option(
        None,
        "finds the training edits: gradient (one unverified round), swift, recipe or random (default: by method)",
    )
    edit_share: float = option(0.3, "the most words that the gradient and random searches edit, as a fraction")
    edit_table: bool = option(True, "list each row's edits once, and edit token ids; if off, strings at each step")
    doubtful_share: float | None = option(
        None,
        "under textfooler, the share of rows that may get swaps that fit badly too (default: 0.25, and more in a run "
        "that got more epochs)",
    )
    judge_every_edit: bool = option(False, "run textfooler's sentence encoder on the table, in place of the fit score")
    keep_worst: bool = option(False, "train on the worst text found even when the attack failed")
    label_guard: bool = option(True, "allow no antonym or negation edit in training rows")
    query_budget_train: int | None = option(None, "the most queries for one training row")

    lora_rank: int | None = option(None, "freeze the model, and train a LoRA adapter of this rank and the head")
    lora_alpha: float | None = option(None, "the adapter is scaled by this over its rank (default: twice the rank)")
    lora_targets: str | None = option(None, "the layers to adapt (default: every linear one)", metavar="A[,B]")
    new_head: bool = option(False, "replace the model's trained head with a new one for these labels")
    new_tokenizer: str | None = option(None, "first give the model this tokenizer: a hub name or a folder")
    embeddings: str = option("auto", "trainable or frozen; auto under --lora-rank trains only a changed vocabulary's")

    optimizer: str = option("adamw", "adamw or adafactor")
    learning_rate: float | None = option(
        None, "the peak rate (default: chosen by the model's size and the optimizer)", aliases=("--lr",)
    )
    num_warmup_steps: int | float = option(0.1, "optimizer steps of warmup")
    weight_decay: float = option(0.01, "not applied to biases and norms")
    max_grad_norm: float = option(1.0, "clip gradients to this norm; 0 for no clipping")
    per_device_train_batch_size: int = option(32, "rows in one forward pass", aliases=("--batch-size",))
    gradient_accumulation_steps: int = option(1, "batches in one optimizer step")
    precision: str = option(
        "auto", "of training and its attacks: auto, fp32, bf16, fp16, or int8 (attacks only); evaluation is fp32"
    )
    compile: str = option("auto", "torch.compile the layers: on, off, or auto (on a GPU, from 1,000 steps)")
    device: str | None = option(None, "cpu, cuda, cuda:N or mps (default: the fastest)")
    random_seed: int = option(786, "seeds everything")

    per_device_eval_batch_size: int = option(64, "rows in one evaluation pass")
    num_eval_adv_examples: int = option(200, "held-out rows attacked after each epoch; -1 for all, 0 for none")
    num_scored_epochs: int | None = option(
        None, "attack, and choose among, only the last N epochs (default: all, or 3 in a run that got more epochs)"
    )
    num_test_adv_examples: int = option(500, "test rows attacked at the end; -1 for all, 0 for none")
    query_budget: int | None = option(None, "the most queries for one held-out or test row")
    early_stopping_epochs: int | None = option(None, "stop after this many epochs without a better model")
    load_best_model_at_end: bool = option(False, "leave the best epoch's weights in the model object, not the last's")

    output_dir: str | None = option(None, "the run's folder (default: outputs/<time>)", metavar="DIR")
    resume: bool = option(False, "continue the run in the output folder, from its newest whole checkpoint")
    save_last: bool = option(True, "save last_model/ beside best_model/")
    checkpoint_interval_steps: int | None = option(None, "also save a checkpoint every N optimizer steps")
    checkpoint_interval_epochs: int | None = option(1, "save a checkpoint every N epochs")
    checkpoint_interval_minutes: float | None = option(
        10.0, "also save a checkpoint this often, in an attack round too"
    )
    max_checkpoints: int = option(2, "older checkpoints are deleted")
    logging_interval_step: int = option(10, "optimizer steps between lines of metrics.jsonl")
    log_to_wandb: bool = option(False, "log to Weights & Biases")
    wandb_project: str | None = option(None, "the Weights & Biases project (default: WANDB_PROJECT, else attacktrain)")
    log_to_tb: bool = option(False, "log to TensorBoard")
    tb_log_dir: str | None = option(None, "TensorBoard's folder (default: tensorboard/ in the run's)", metavar="DIR")
    silent: bool = option(False, "show no progress bars and no summary")
    verbose: bool = option(False, "also show the settings, the blends that were tried, and where the time went")

    positive_class: int | str | None = filter_options.positive_class()
    false_positive_rate: float | None = filter_options.false_positive_rate()
    window: int | None = option(
        None,
        "a filter reads texts in windows of this size; 0 for the model's limit (default: chosen on validation rows)",
        metavar="TOKENS",
    )
    repair_spelling: bool | None = option(
        None, "mend slips before the model reads a text (default: on with the recipes everyday and disguise)"
    )
    fold_characters: bool | None = option(
        None, "undo disguised spelling inside the saved tokenizer (default: on with the recipe disguise)"
    )

    def __post_init__(self) -> None:
        filter_options.check(self)
        self._require(
            _AT_LEAST_ONE.split(), lambda value: isinstance(value, int) and value >= 1, "a whole number from 1"
        )
        self._require(_NOT_NEGATIVE.split(), lambda value: 0 <= value < math.inf, "0 or more")
        self._require(
            ["num_eval_adv_examples", "num_test_adv_examples", "num_train_adv_examples"],
            lambda value: value >= 0 or value == -1,
            "0 or more, or -1 for all",
        )
        self._require(
            ["num_warmup_steps", "num_train_adv_examples"],
            lambda value: isinstance(value, int) or 0 <= value <= 1,
            "a whole count, or a fraction up to 1.0",
        )
        self._require(["edit_share"], lambda value: 0 < value <= 1, "a fraction above 0")
        self._require(["doubtful_share", "max_changed"], lambda value: 0 <= value <= 1, "a fraction from 0 to 1")
        self._require(["lora_alpha"], lambda value: 0 < value < math.inf, "above 0")
        if self.lora_rank is None and (self.lora_alpha or self.lora_targets):
            raise UsageError("--lora-alpha and --lora-targets describe an adapter. Add one with --lora-rank.")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise unknown_name(name.replace("_", " "), getattr(self, name), choices)
        if self.attack_every and self.attack_epoch_interval > 1:
            raise UsageError("--attack-every replaces attack rounds, so it cannot go with --attack-epoch-interval.")
        if self.resume and self.output_dir is None:
            raise UsageError("--resume continues a run's folder. Name it with --output-dir.")
        if self.output_dir is not None:
            self.output_dir = os.path.expanduser(self.output_dir)

    def _require(self, names: Sequence[str], holds: Any, what: str) -> None:
        for name in names:
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and holds(value)):
                raise UsageError(f"--{name.replace('_', '-')} must be {what}, not {value!r}.")

    def with_defaults(self) -> TrainingArgs:
        share = _DEFAULT_DOUBTFUL_SHARE if self.doubtful_share is None else float(self.doubtful_share)
        return replace(self, num_epochs=self.epochs, num_clean_epochs=self.clean_epochs, doubtful_share=share)

    @property
    def epochs(self) -> int:
        return self.num_epochs or _DEFAULT_EPOCHS

    @property
    def clean_epochs(self) -> int:
        return 1 if self.num_clean_epochs is None else self.num_clean_epochs

    def to_dict(self) -> dict[str, Any]:
        settings = {part.name: getattr(self, part.name) for part in fields(self)}
        for name in ("unlabelled_dataset", "teacher"):
            if (given := settings[name]) is not None:
                settings[name] = os.fspath(given) if isinstance(given, str | os.PathLike) else type(given).__name__
        return settings | {"method": self.method if isinstance(self.method, str | None) else self.method.spec()}


def count_of(amount: int | float, total: int) -> int:
    """An int as it is (-1 for the total); a float as that fraction of the total, rounded up."""
    if isinstance(amount, float):
        return math.ceil(round(amount * total, 9))
    return total if amount == -1 else amount
