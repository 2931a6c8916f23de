"""What a run stores about itself: its settings, and its summary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa

from attacktrain.data import Examples
from attacktrain.data.copies import KnownRows
from attacktrain.evaluation import diagnostics
from attacktrain.models.networks.generation import GenerativeNetwork
from attacktrain.reporting import terminal
from attacktrain.reporting.result_files import read_results
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.seeds import derive_seed
from attacktrain.training.choice import Choice
from attacktrain.training.job import Job
from attacktrain.training.plan import Plan
from attacktrain.training.run.folder import RUN_FORMAT
from attacktrain.training.run.state import RunState
from attacktrain.training.run.weights import frozen_checksum
from attacktrain.training.scoring import Scores

_SHOWN_SUCCESSES = 3
_NO_FIGURES = (
    "This run reports no figures: the held-out rows are too few to set some aside for a test, or were all trained on. "
    "Add rows, or leave out an --eval-dataset that repeats the training rows."
)


class TradeOff(TypedDict):
    """How `--max-clean-drop` chose the model. Drops are in points, on `rows` validation rows."""

    max_clean_drop: float
    max_changed: float | None
    limit: str | None
    """What cut the hardened model back: one of those two flags, or "harm"."""
    share: float
    """Of the hardened weights in the chosen model; the rest is the baseline's."""
    clean_drop: float
    clean_drop_interval: list[float]
    rows: int
    curve: list[dict[str, Any]]
    baseline: dict[str, Any]
    """Its figures on the rows that the summary's are on."""


class SummaryFields:
    """The entries that every summary has. A task adds `clean_*` and `robust_*` for each of its metrics."""

    output_dir: str
    model: str
    task: str
    metric: str
    split: str | None
    """The rows behind the figures. None if the run has none that are new to its model."""
    clean_accuracy: float | None
    robust_accuracy: float | None
    rows: int | None
    attacked_rows: int | None
    best_epoch: int
    steps: int
    adversarial_examples: int
    method: str
    trained_against: list[dict[str, Any]]
    trade_off: TradeOff | None
    repair_spelling: bool
    weights_alone: dict[str, Any] | None
    """For a model with spelling repair: its figures without it, as plain transformers gives them."""
    continued: bool
    """Whether the model came trained, and so was its own baseline."""
    changed_predictions: float | None
    """The share of the held-out rows that it then answers otherwise."""
    kinds_of_edit: list[dict[str, Any]]
    seconds: dict[str, float]
    warnings: list[str]
    epochs: list[dict[str, Any]]


def settings_of(job: Job, plan: Plan, command: dict[str, Any] | None) -> dict[str, Any]:
    """`training_args.json`: the arguments, and all else that a resumed run must share with the first."""
    network, attacks = job.network, [attack.describe() for attack in job.attacks]
    splits = {"train": job.train, "validation": job.validation, "test": job.test}
    shapes = [(name, tuple(p.shape), p.requires_grad) for name, p in network.module.named_parameters()]
    texts = [text for text, _ in job.train[:64]]
    ids, again = ([list(map(int, row.ids)) for row in network.encode(texts)] for _ in range(2))
    return {
        **job.args.to_dict(),
        "method_source": plan.method.source(),
        "model": {"name": network.name, "max_length": network.max_length, "layout": derive_seed(shapes)},
        "frozen_weights": frozen_checksum(network.module),
        "frozen_dtypes": sorted({str(p.dtype) for p in network.module.parameters() if not p.requires_grad}),
        "tokenizer": derive_seed(ids) if ids == again else None,  # Some tokenizers split at random.
        "task": job.task.spec.name,
        "measure": [type(job.measure).__name__, job.measure.metric],
        "task_class": type(job.task).__name__,
        "adversary": plan.adversary and plan.adversary.name,
        "source_prefix": network.record.source_prefix if isinstance(network, GenerativeNetwork) else None,
        **network.describe(),
        "label_names": network.label_names,
        "data": {name: rows and _about_rows(rows) for name, rows in splits.items()},
        "incoming_weights": job.incoming.weights if job.incoming and job.targets else None,
        "attack": attacks[0] if attacks else None,
        "further_attacks": attacks[1:],
        "eval_attack": job.eval_attack and job.eval_attack.describe(),
        "processes": job.processes.count,
        "command": command,
    }


def _about_rows(rows: Examples) -> dict[str, Any]:
    return {"rows": len(rows), "dropped": sum(rows.dropped.values()), "content": content_of(rows)}


def content_of(rows: Examples) -> str:
    """Without a model's answers, whose last digits differ from one device to the next."""
    if rows.answered is None:
        return rows.fingerprint()
    given = pa.array(np.arange(len(rows.answered)), mask=rows.answered)
    return replace(rows, label_array=rows.label_array.take(given)).fingerprint()


class Inputs(NamedTuple):
    """What is known of a run's rows and model before it starts."""

    training_rows: KnownRows
    warnings: list[str]

    @classmethod
    def of(cls, job: Job, of_the_measure: list[str], seen: KnownRows | None) -> Inputs:
        known, attacks = KnownRows.of(job.train).joined(seen), [*filter(None, [job.eval_attack]), *job.attacks]
        held_out = ((role, rows) for role, rows in (("validation", job.validation), ("test", job.test)) if rows)
        found = [diagnostics.about_inputs(job.network, job.train, attacks, role="training")]
        found += [diagnostics.about_inputs(job.network, rows, (), known.trained_on(), role) for role, rows in held_out]
        if not job.has_figures:
            found.append([_NO_FIGURES])
        return cls(known.with_validation(job.validation), diagnostics.listed(*found, of_the_measure))


def split_of(job: Job) -> str | None:
    if job.test is not None:
        return "test"
    return "validation" if job.reports_validation_rows else None


def results_file(split: str | None) -> str:
    return f"attack-{split}.jsonl"


def final_results(folder: Path, split: str | None, best_epoch: int) -> list[AttackResult]:
    """Those behind the run's robust figure."""
    names = [results_file(split)]
    if split == "validation":
        names.append(f"attack-eval-{best_epoch}.jsonl")
    return next((list(read_results(folder / name)) for name in names if (folder / name).exists()), [])


def figures_of(job: Job, record: Mapping[str, Any]) -> dict[str, Any]:
    """Those of an epoch's record, without its losses and counts."""
    return job.measure.read(record).to_dict() | {key: record.get(key) for key in ("rows", "attacked_rows")}


def _no_figures(job: Job) -> dict[str, None]:
    return dict.fromkeys([f"clean_{job.measure.metric}", f"robust_{job.measure.metric}", "rows", "attacked_rows"])


def trade_off(
    job: Job,
    choice: Choice,
    drop: tuple[float, list[float]],
    curve: Mapping[float, Mapping[str, Any]],
    baseline: Scores | None,
    rows: int,
) -> TradeOff:
    return TradeOff(
        max_clean_drop=job.args.max_clean_drop,
        max_changed=job.args.max_changed,
        limit=choice.limit,
        share=choice.share,
        clean_drop=drop[0],
        clean_drop_interval=drop[1],
        rows=rows,
        curve=[{"share": at, **figures_of(job, curve[at])} for at in sorted(curve)],
        baseline=figures_of(job, baseline.to_dict() if baseline else {}),
    )


def _warnings(job: Job, state: RunState, about: Mapping[str, Any], hardens: bool) -> Iterator[str]:
    args, rows = job.args, len(job.validation)
    hardened = hardens and len(state.history) > args.clean_epochs
    if (skipped := fmean(epoch.get("skipped_steps", 0) for epoch in state.history)) > 0.5:
        yield f"fp16 skipped {skipped:.0%} of the steps, since their gradients overflowed. Train with --precision fp32."
    if job.test is None and job.has_figures:
        yield f"The {rows} validation rows chose the model and also give its figures. A new run sets test rows aside."
    if hardened and state.best_epoch <= args.clean_epochs:
        shaper = "an attack" if state.attacked_rows else about["method"]
        yield f"The best model is from a clean epoch, so {shaper} did not shape it. Raise --epochs, or lower --alpha."
    elif hardened and about["train_search"] and not state.adversarial_examples:
        yield "No adversarial row was trained on. Check --num-train-adv-examples, and that the recipe has edits."


def summarise(
    job: Job,
    folder: Path,
    state: RunState,
    about: Mapping[str, object],
    final: Scores | None,
    results: list[AttackResult],
    input_warnings: list[str],
    hardens: bool,
) -> dict[str, Any]:
    """The figures are those of `final`, which is the best model."""
    successes = [result for result in results if result.status == "succeeded"][:_SHOWN_SUCCESSES]
    warnings = Totals.of(results).warnings()
    if job.measure.leans_to_one_class(results):
        warnings.append(
            "The model gives one class to most rows, which inflates its robust accuracy. "
            "Raise --epochs, or lower --alpha."
        )
    return {
        "format_version": RUN_FORMAT,
        "output_dir": str(folder),
        "model": job.network.name,
        "task": job.task.spec.name,
        "metric": job.measure.metric,
        "split": split_of(job),
        "clean_accuracy": None,
        "robust_accuracy": None,
        **(figures_of(job, final.to_dict()) if final else _no_figures(job)),
        "best_epoch": state.best_epoch,
        "steps": state.steps,
        "adversarial_examples": state.adversarial_examples,
        "attacked_training_rows": state.attacked_rows,
        **about,
        "seconds": {activity: round(seconds, 2) for activity, seconds in state.seconds.items()},
        "cpu_seconds": {activity: round(seconds, 2) for activity, seconds in state.cpu_seconds.items()},
        "profile": job.profile.to_dict(),
        "warnings": diagnostics.listed(input_warnings, warnings, _warnings(job, state, about, hardens)),
        "examples": [terminal.describe_result(result, job.network.label_names) for result in successes],
        "epochs": state.history,
    }
