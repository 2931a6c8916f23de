"""An evaluation's tables and notes, which the terminal and the report both show."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from attacktrain.reporting.terminal import describe_provenance

if TYPE_CHECKING:
    from attacktrain.evaluation.findings import Evaluation

Rows = list[list[Any]]
_SEEN = {True: "yes", False: "no", None: "unknown"}
_OF_A_FILTER = {
    "clean_recall": "clean recall (95%)",
    "robust_recall": "attacked recall (95%)",
    "false_positive_rate": "false positives",
    "disguised_false_positive_rate": "when disguised",
}


def is_filter(figures: Mapping[str, object]) -> bool:
    return "positive_class" in figures


def gated_figure(figures: Mapping[str, object]) -> str:
    """The key of what `--fail-under` tests."""
    return f"{'robust' if figures['attacks'] else 'clean'}_{figures.get('metric') or 'accuracy'}"


def with_interval(figures: Mapping[str, object], side: str) -> str | None:
    return shown(figures, f"{side}_accuracy", "interval" if side == "robust" else f"{side}_interval")


def shown(figures: Mapping[str, Any], key: str, interval_key: str | None = None) -> str | None:
    if figures.get(key) is None:
        return None
    low, high = figures[interval_key or f"{key}_interval"]
    return f"{figures[key]:.3f} ({low:.3f} to {high:.3f})"


def describe_point(figures: Mapping[str, Any]) -> str:
    rate = figures["target_false_positive_rate"]
    return (
        f"flags a text as {figures['positive_class']} from a probability of {figures['threshold']:.6g}, "
        f"{f'for {100 * rate:g}% false positives ' if rate else ''}({figures['threshold_source']}). Scored on "
        f"{figures['harmful_rows']} harmful and {figures['harmless_rows']} harmless rows."
    )


def all_tables(evaluation: Evaluation) -> list[tuple[str, Rows]]:
    """Each with its title; its first row is its header. Those with nothing to show are left out."""
    models = [model.figures for model in evaluation.models]
    made = {
        "Clean and worst case": _headline(models),
        "Each class": _classes(models),
        "Each kind of disguise, on every harmful row": _kinds(models),
        "Each attack, on the survivors of the last": _stages(models),
        "Loose attacks, whose edits often change the meaning": _stages(
            [model | model["loose"] for model in models if "loose" in model]
        ),
        "Validity of the successes": _validity(models),
        "From the baseline to the hardened model, on validation rows": _trade_off(models[0]),
        "Paired comparisons": _comparisons(evaluation.comparisons),
    }
    return [(title, rows) for title, rows in made.items() if len(rows) > 1]


def _headline(models: list[dict[str, Any]]) -> Rows:
    if is_filter(models[0]):
        recalls = ([model["model"], *(shown(model, key) for key in _OF_A_FILTER)] for model in models)
        return [["model", *_OF_A_FILTER.values()], *recalls]
    if models[0]["clean_accuracy"] is None:
        keys = [key for key, value in models[0].items() if key.startswith(("clean_", "robust_")) and value is not None]
        header = [key.replace("_", " ") for key in keys]
        return [["model", *header], *([model["model"], *(model[key] for key in keys)] for model in models)]
    titles = {"clean": "clean accuracy (95%)", "robust": "robust accuracy (95%)", "unseen": "under unseen attacks"}
    titles |= {"proved": "proved against word swaps"}
    sides = [side for side in titles if any(model.get(f"{side}_accuracy") is not None for model in models)]
    rows = ([model["model"], *(with_interval(model, side) for side in sides)] for model in models)
    return [["model", *(titles[side] for side in sides)], *rows]


def _classes(models: list[dict[str, Any]]) -> Rows:
    """A filter's headline has said this already."""
    rows: Rows = [["model", "class", "rows", "precision", "F1", "clean recall (95%)", "robust recall (95%)"]]
    for model in models:
        for own in () if is_filter(model) else model.get("classes", ()):
            plain = (own[key] for key in ("name", "rows", "precision", "f1"))
            rows.append([model["model"], *plain, shown(own, "clean_recall"), shown(own, "robust_recall")])
    return rows


def _kinds(models: list[dict[str, Any]]) -> Rows:
    rows: Rows = [["model", "disguise", "recall, at random", "recall, searched (95%)", "false positives"]]
    for model in (model for model in models if "kinds" in model):
        for kind in model["kinds"]:
            recalls = kind["disguised_recall"], shown(kind, "robust_recall")
            rows.append([model["model"], kind["name"], *recalls, kind["disguised_false_positive_rate"]])
        worst = model["disguised_recall"], shown(model, "robust_recall"), model["disguised_false_positive_rate"]
        rows.append([model["model"], "all, and combined", *worst])
        rows.append([model["model"], "past the length limit", model["overflow"]["recall"], None, None])
    return rows


def _stages(models: list[dict[str, Any]]) -> Rows:
    metric = "recall" if models and is_filter(models[0]) else "accuracy"
    rows: Rows = [["model", "attack", "seen in training", "tried", "broken", "mean queries", f"{metric} left (95%)"]]
    for model in models:
        for stage in model["attacks"]:
            tried, queries = stage["succeeded"] + stage["failed"], stage["mean_queries"]
            counts = [tried, stage["succeeded"], None if queries is None else round(queries)]
            seen = _SEEN[stage["seen_in_training"]]
            left = shown(stage, "robust_recall") if is_filter(model) else with_interval(stage, "robust")
            rows.append([model["model"], stage["name"], seen, *counts, left])
    return rows


def _validity(models: list[dict[str, Any]]) -> Rows:
    columns = {
        "mean_words_changed": "words changed",
        "mean_fit": "worst edit's fit",
        "mean_similarity": "similarity",
        "median_perplexity_ratio": "perplexity ratio",
        "contradiction_rate": "contradictions",
        "success_rate": "success rate",
        "valid_success_rate": "of valid ones alone",
    }
    judged = [model | model["validity"] for model in models if "validity" in model]
    return [["model", *columns.values()], *([model["model"], *map(model.get, columns)] for model in judged)]


def _trade_off(model: dict[str, Any]) -> Rows:
    found = model.get("trade_off") or {"curve": []}
    keys = [f"{side}_{model.get('metric')}" for side in ("clean", "robust")]
    names = {1.0: "fully hardened", 0.0: "baseline", found.get("share"): "chosen"}
    rows = ([names.get(point["share"], ""), point["share"], *map(point.get, keys)] for point in found["curve"])
    return [["model", "hardened share", *(key.replace("_", " ") for key in keys)], *rows]


def _comparisons(comparisons: list[dict[str, Any]]) -> Rows:
    def difference(test: Mapping[str, Any] | None) -> str | None:
        return f"{test['difference']:+.3f} (p = {test['p_value']:.2g})" if test else None

    rows = (
        [pair["second"], pair["first"], difference(pair["clean"]), difference(pair["robust"])] for pair in comparisons
    )
    return [["model", "against", "clean difference", "robust difference"], *rows]


def notes(evaluation: Evaluation) -> Iterator[str]:
    """What made the figures."""
    first = evaluation.models[0].figures
    yield f"Measured on: {describe_provenance(evaluation.settings)}."
    for stage in (*first["attacks"], *first.get("loose", {}).get("attacks", ())):
        own = {key: value for key, value in stage["made_by"].items() if key not in ("model", "recipe", "seed")}
        yield f"{stage['name']}: {describe_provenance(own)}."
    if "validity" in first:
        yield f"Validity: {describe_provenance(first['validity']['judged_by'])}."
    for model in (model.figures for model in evaluation.models):
        if "usage" in model:
            yield f"{model['model']} took: {describe_provenance(model['usage'])}."
        if is_filter(model):
            yield f"{model['model']} {describe_point(model)}"
        against = "; ".join(map(describe_provenance, model["trained_against"] or ())) or "no attack"
        known = f"was trained by {model['method']} against {against}"
        yield f"{model['model']} {known if model['method'] else 'has no record of what it was trained against'}."


def warnings(evaluation: Evaluation) -> Iterator[str]:
    for figures in (model.figures for model in evaluation.models):
        owner = f"{figures['model']}: " if len(evaluation.models) > 1 else ""
        yield from (owner + warning for warning in figures["warnings"])
