"""The HTML report: one file, which loads nothing. Users' text reaches it only through the template's escaping."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from attacktrain.evaluation import tables
from attacktrain.evaluation.charts import chart, standing_curve
from attacktrain.evaluation.weak_spots import breaking_words, weakest_groups
from attacktrain.messages import terminal_safe
from attacktrain.reporting import terminal
from attacktrain.reporting.files import write_text
from attacktrain.reporting.results import AttackResult
from attacktrain.tags import is_tagged, runs_of
from attacktrain.task_specs import spec_of

if TYPE_CHECKING:
    from attacktrain.evaluation.findings import Evaluation, ModelFindings

MOST_EXAMPLES = 2000
"""For each model."""
MARK = r'(?s)<!doctype html>.*"Content-Security-Policy".*<title>Robustness report</title>'
"""How our page begins."""


def _render(template: str, evaluation: Evaluation, **more: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    # Invisible and direction characters are shown as escapes: some attacks consist of them.
    pages.filters |= {"cell": terminal.cell, "visible": lambda text: terminal_safe(text, keep_newlines=True)}
    shared = {"tables": tables.all_tables(evaluation), "warnings": list(tables.warnings(evaluation))}
    return pages.get_template(template).render(**shared, notes=list(tables.notes(evaluation)), **more)


def summary_html(evaluation: Evaluation) -> str:
    return _render("summary.html", evaluation)


def write_report(evaluation: Evaluation, path: Path) -> None:
    models = evaluation.models
    charts = [*_charts_of_the_measure(models), *_attack_charts(models), *_training_charts(models[0])]
    page = _render(
        "report.html",
        evaluation,
        charts=list(filter(None, charts)),
        words={model.figures["model"]: breaking_words(model.results) for model in models},
        groups=[(m, weakest_groups(m.results, m.held, m.label_names)) for m in models if m.held],
        changed=evaluation.changes.listed[:MOST_EXAMPLES] if evaluation.changes else [],
        changes=evaluation.changes,
        new_failures=models[-1].figures.get("cases", {}).get("newly_failed", []),
        most=MOST_EXAMPLES,
        gates=evaluation.gates,
        verdict=evaluation.verdict,
        before_and_after=[line for line in evaluation.before_and_after if line.before is not None],
        next_step=evaluation.next_step,
        examples=[_example(model, r) for model in models if model.figures["attacks"] for r in _shown(model.results)],
        left_out=sum(max(0, len(model.results) - MOST_EXAMPLES) for model in models),
    )
    write_text(path, page, resumable=False)


def _charts_of_the_measure(models: list[ModelFindings]) -> list[Any]:
    joined: defaultdict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for model in models:
        for title, x_title, lines in model.measured.curves():
            joined[title, x_title] |= {f"{model.figures['model']}, {name}": line for name, line in lines.items()}
    return [chart(*titles, lines, steps=True) for titles, lines in joined.items()]


def _attack_charts(models: list[ModelFindings]) -> list[Any]:
    attacked = [model for model in models if model.figures["attacks"]]
    classifies = spec_of(models[0].figures["task"]).has_classes
    subject = models[0].measured.standing.capitalize() if classifies else "Share of rows unbroken"
    return [
        chart(
            f"{subject} against {name}",
            f"most {name} allowed",
            {model.figures["model"]: standing_curve(model.results, attrgetter(cost)) for model in attacked},
            steps=True,
        )
        for name, cost in (("words changed", "words_changed"), ("queries", "queries"))
    ]


def _training_charts(model: ModelFindings) -> list[Any]:
    def curves(*keys: str) -> dict[str, Any]:
        return {key.replace("_", " "): [(e["epoch"], e[key]) for e in model.epochs if key in e] for key in keys}

    metric = model.measured.metric
    between = {
        side: [(100 * share, value) for _, share, at in model.blends if (value := at.main(side).value) is not None]
        for side in ("clean", "robust")
    }
    return [
        chart(f"Validation {metric}, from the baseline to the hardened model", "hardened share, %", between),
        chart(
            f"Validation {metric} in training",
            "epoch",
            curves(f"clean_{metric}", f"quick_{metric}", f"robust_{metric}"),
        ),
        chart("Training loss", "epoch", curves("clean_loss", "adversarial_loss", "consistency_loss")),
    ]


def _shown(results: Sequence[AttackResult]) -> list[AttackResult]:
    return sorted(results[:MOST_EXAMPLES], key=lambda result: result.status != "succeeded")


def _example(model: ModelFindings, result: AttackResult) -> dict[str, Any]:
    answers = {"true": result.label, "before": result.original_output, "after": result.perturbed_output}
    verdict = model.verdicts.get(result.index)
    skipped = "wrong from the start" if result.stop_reason == "already_wrong" else "skipped"
    held = "not answered" if result.stop_reason == "unanswered" else "held"
    outcome = {"succeeded": "broken", "failed": held, "skipped": skipped}.get(result.status, "error")
    return {
        "model": model.figures["model"],
        "attack": model.broken_by.get(result.index, "") if result.status == "succeeded" else "",
        "outcome": outcome,
        "validity": "" if verdict is None else "valid" if verdict.valid else "invalid",
        "verdict": verdict,
        "result": result,
        "fields": [list(result.segments(index)) for index in range(result.num_fields)],
        "spans": {name: runs_of(tagged) for name, tagged in answers.items() if is_tagged(tagged)},
        **{
            key: terminal.name_of(getattr(result, key), model.label_names)
            for key in ("label", "original_output", "perturbed_output")
        },
    }
