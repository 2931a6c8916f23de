"""What a run stores about itself: its settings, and its summary."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from attacktrain.evaluation import doubts
from attacktrain.evaluation.statistics import interval
from attacktrain.reporting import terminal
from attacktrain.reporting.result_files import read_results
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.seeds import derive_seed
from attacktrain.training import scoring
from attacktrain.training.run_folder import RUN_FORMAT
from attacktrain.training.state import RunState
from attacktrain.training.weights import frozen_checksum

if TYPE_CHECKING:
    from attacktrain.training.trainer import Trainer

_SHOWN_SUCCESSES = 3
_LEANS = "The model gives one class to most rows, which inflates its robust accuracy. Raise --epochs, or lower --alpha."
_CLEAN_EPOCH_WON = "The best model is from a clean epoch, so it was trained against no attack. Try more rows or epochs."
_STEPS_TOO_LONG = (
    "The best model is from a clean epoch, so {method} did not shape it. If later epochs fell to chance, "
    "the method's steps are too long for this model's embeddings: set shorter ones after a ^."
)


def settings_of(trainer: Trainer) -> dict[str, Any]:
    """`training_args.json`: the arguments, and all else that a resumed run must share with the first."""
    network = trainer.network
    splits = {"train": trainer.train_dataset, "validation": trainer.eval_dataset, "test": trainer.test_dataset}
    shapes = [(name, tuple(p.shape), p.requires_grad) for name, p in trainer.model.named_parameters()]
    return {
        **trainer.args.to_dict(),
        "model": {"name": network.name, "max_length": network.max_length, "layout": derive_seed(shapes)},
        "frozen_weights": frozen_checksum(trainer.model),
        "tokenizer": _tokenizer_checksum(trainer),
        "task": trainer.task.name,
        "source_prefix": getattr(network, "prefix", None),
        "label_names": network.label_names,
        "data": {name: rows and {"rows": len(rows), "content": rows.fingerprint()} for name, rows in splits.items()},
        "attack": trainer.attack and trainer.attack.describe(),
        "further_attacks": [attack.describe() for attack in trainer.attacks[1:]],
        "eval_attack": trainer.eval_attack and trainer.eval_attack.describe(),
        "processes": trainer.processes.count,
        "command": trainer.command,
    }


def _tokenizer_checksum(trainer: Trainer) -> int | None:
    """From the ids of some training rows. None for a tokenizer that splits at random."""
    texts = [text for text, _ in trainer.train_dataset[:64]]
    first, again = ([list(map(int, row.ids)) for row in trainer.network.encode(texts)] for _ in range(2))
    return derive_seed(first) if first == again else None


def final_results(trainer: Trainer, state: RunState) -> list[AttackResult]:
    """Those behind the run's robust figure."""
    name = f"attack-eval-{state.best_epoch}.jsonl" if trainer.test_dataset is None else "attack-test.jsonl"
    return list(read_results(trainer.output_dir / name)) if (trainer.output_dir / name).exists() else []


def _intervals(figures: Mapping[str, Any]) -> dict[str, Any]:
    sides = (("clean_interval", "clean_accuracy", "rows"), ("interval", "robust_accuracy", "attacked_rows"))
    return {
        name: interval(round(figures[key] * figures[rows]), figures[rows])
        for name, key, rows in sides
        if key in figures
    }


def _why_unhardened(trainer: Trainer, state: RunState) -> list[str]:
    if state.attacked_rows:
        return [_CLEAN_EPOCH_WON]
    method = trainer.plan.method
    perturbed = (method.perturbs_embeddings or method.search) and len(state.history) > trainer.args.num_clean_epochs
    return [_STEPS_TOO_LONG.format(method=method.spec())] if perturbed else []


def summarise(
    trainer: Trainer,
    state: RunState,
    precision: str,
    test: scoring.Scores | None,
    results: list[AttackResult],
    training_rows: np.ndarray,
) -> dict[str, Any]:
    """The figures are the best model's: on the test rows if there are any, else on the validation rows."""
    figures = test.to_dict() if test else state.history[state.best_epoch - 1]
    totals = Totals.of(results)
    successes = [result for result in results if result.status == "succeeded"][:_SHOWN_SUCCESSES]
    shown = [terminal.describe_result(result, trainer.network.label_names) for result in successes]
    scored = trainer.eval_dataset if trainer.test_dataset is None else trainer.test_dataset
    leaks = doubts.about_rows(scored, training_rows)
    attacked = state.best_epoch > trainer.args.num_clean_epochs
    leaning = [_LEANS] if trainer.task.spec.has_classes and doubts.leans_to_one_class(results) else []
    logged = ("clean_loss", "clean_rows")
    return {
        "format_version": RUN_FORMAT,
        "output_dir": str(trainer.output_dir),
        "model": trainer.network.name,
        "task": trainer.task.name,
        "metric": trainer.task.metric,
        "split": "test" if test else "validation",
        "clean_accuracy": None,
        "robust_accuracy": None,
        **{key: value for key, value in figures.items() if key.startswith(("clean_", "robust_")) and key not in logged},
        **_intervals(figures),
        "rows": figures.get("rows"),
        "attacked_rows": figures.get("attacked_rows"),
        "best_epoch": state.best_epoch,
        "steps": state.steps,
        "adversarial_examples": state.adversarial_examples,
        "attacked_training_rows": state.attacked_rows,
        **trainer.plan.describe(attacked),
        "precision": precision,
        "scored_by": scoring.evaluation_run(trainer).made_by() if totals.rows else None,
        "seconds": {activity: round(seconds, 2) for activity, seconds in state.seconds.items()},
        "cpu_seconds": {activity: round(seconds, 2) for activity, seconds in state.cpu_seconds.items()},
        "profile": trainer.profile.to_dict(),
        "warnings": [*totals.warnings(), *leaks, *leaning, *([] if attacked else _why_unhardened(trainer, state))],
        "examples": shown,
        "epochs": state.history,
    }
