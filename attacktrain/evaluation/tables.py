"""An evaluation's tables and notes, which the terminal and the report both show."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from attacktrain.evaluation import paper
from attacktrain.measures.figures import Figure, Figures, Rows
from attacktrain.reporting.terminal import describe_provenance

if TYPE_CHECKING:
    from attacktrain.evaluation.findings import Evaluation, ModelFindings

_SEEN = {True: "yes", False: "no", None: "unknown"}


class Blend(NamedTuple):
    """A model on the line from a run's baseline to its hardened model."""

    name: str
    share: float
    figures: Figures


def all_tables(evaluation: Evaluation) -> list[tuple[str, Rows]]:
    """Each with its title; its first row is its header. Those with nothing to show are left out."""
    models = evaluation.models
    on_all_rows = evaluation.settings.get("each_attack")
    subject = "model, on rows that it has seen" if evaluation.settings.get("seen_rows") else "model"
    made = {
        "Clean and worst case": _headline(models, subject) if models[0].measured.clean or models[0].epochs else [],
        "Changed predictions": evaluation.changes.table() if evaluation.changes else [],
        "Predictions that each kind of edit leaves as they were": harm(models[0].figures.get("kinds_of_edit", ())),
        "Cases": _cases(models),
        "Each group": _groups(models),
        "Each class": _classes(models),
        **_of_the_measure(models),
        f"Each attack, on {'all rows' if on_all_rows else 'the survivors of the last'}": _stages(
            models, lambda figures: figures["attacks"]
        ),
        "Loose attacks, whose edits often change the meaning": _stages(
            models, lambda figures: figures["loose"]["attacks"] if "loose" in figures else ()
        ),
        "Validity of the successes": _validity([model.figures for model in models]),
        "From the baseline to the hardened model, on validation rows": trade_off(models[0].blends, "model"),
        "Mean and standard deviation over seeds": _seeds(models),
        "Paired comparisons": _comparisons(evaluation.comparisons),
    }
    return [(title, rows) for title, rows in made.items() if len(rows) > 1]


def _headline(models: list[ModelFindings], subject: str) -> Rows:
    cells = [model.measured.headline() for model in models]
    for row, rest in zip(cells, (model.figures.get("unlabelled") for model in models)):
        if rest:
            side = "robust" if rest.get("robust_agreement") is not None else "clean"
            row[f"{side} agreement, {rest['rows']} unlabelled rows"] = Figure.read(rest, f"{side}_agreement").cell
    titles = list(dict.fromkeys(title for row in cells for title in row))
    return [[subject, *titles], *([model.figures["model"], *map(row.get, titles)] for model, row in zip(models, cells))]


def harm(kinds: Sequence[Mapping[str, Any]]) -> Rows:
    """A run's model beside its baseline, under each kind of edit."""
    if not kinds or "baseline" not in kinds[0]:
        return [["edit", "rows", "kept (95%)"], *([k["kind"], k["rows"], Figure.read(k, "kept").cell] for k in kinds)]
    rows: Rows = [["edit", "rows", "baseline keeps", "this model keeps", "difference (95%)", "verdict"]]
    for kind in kinds:
        difference = "{:+.3f} ({:+.3f} to {:+.3f})".format(kind["difference"], *kind["difference_interval"])
        rows.append([kind["kind"], kind["rows"], kind["baseline"], kind["kept"], difference, kind["verdict"]])
    return rows


def _cases(models: list[ModelFindings]) -> Rows:
    rows: Rows = [["model", "kind", "passed", "failed", "newly failed", "pass rate (95%)"]]
    for model in (model.figures for model in models if "cases" in model.figures):
        for kind, found in model["cases"]["kinds"].items():
            counts = (found[key] for key in ("passed", "failed", "newly_failed"))
            rows.append([model["model"], kind, *counts, Figure.read(found, "pass_rate").cell])
    return rows


def new_failures(model: ModelFindings, most: int) -> Rows:
    cases = model.figures.get("cases", {}).get("newly_failed", ())
    rows = [[f"row {case['row']}", *(case[key] for key in ("kind", "expected", "answer", "text"))] for case in cases]
    rest = [[f"and {len(rows) - most} more", "", "", "", ""]] if len(rows) > most else []
    return rows and [["newly fails", "kind", "expected", "answer", "text"], *rows[:most], *rest]


def _groups(models: list[ModelFindings]) -> Rows:
    groups = [(m.figures["model"], *group) for m in models for group in m.figures.get("groups", {}).items()]
    if not groups:
        return []
    keys = [key for key in groups[0][2] if key != "rows" and not key.endswith("interval")]
    rows = ([model, name, group["rows"], *(Figure.read(group, k).cell for k in keys)] for model, name, group in groups)
    return [["model", "group", "rows", *(key.replace("_", " ") for key in keys)], *rows]


def _seeds(models: list[ModelFindings]) -> Rows:
    lines = paper.by_seed(models) if len(models) > 1 and models[0].measured.clean else []
    return paper.rows_of(lines) if 0 < len(lines) < len(models) else []


def _classes(models: list[ModelFindings]) -> Rows:
    """Only where rows of every class were attacked."""
    rows: Rows = [["model", "class", "rows", "precision", "F1", "clean recall (95%)", "robust recall (95%)"]]
    for model in (model.figures for model in models if model.measured.standing == Figures.standing):
        for found in model.get("classes", ()):
            plain = (found[key] for key in ("name", "rows", "precision", "f1"))
            recalls = (Figure.read(found, f"{side}_recall").cell for side in ("clean", "robust"))
            rows.append([model["model"], *plain, *recalls])
    return rows


def _of_the_measure(models: list[ModelFindings]) -> dict[str, Rows]:
    joined: dict[str, Rows] = {}
    for model in models:
        for title, (header, *rows) in model.measured.tables().items():
            joined.setdefault(title, [["model", *header]]).extend([model.figures["model"], *row] for row in rows)
    return joined


def _stages(models: list[ModelFindings], stages_in: Callable[[dict[str, Any]], Any]) -> Rows:
    standing = models[0].measured.standing
    rows: Rows = [["model", "attack", "seen in training", "tried", "broken", "mean queries", f"{standing} left (95%)"]]
    for model in (model.figures for model in models):
        for stage in stages_in(model):
            tried, queries = stage["succeeded"] + stage["failed"], stage["mean_queries"]
            counts = [tried, stage["succeeded"], None if queries is None else round(queries)]
            left = Figure.read(stage, f"robust_{standing}").cell
            rows.append([model["model"], stage["name"], _SEEN[stage["seen_in_training"]], *counts, left])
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


def trade_off(blends: Sequence[Blend], title: str) -> Rows:
    if not blends:
        return []
    first = blends[0].figures
    sides, metric = ("clean", "robust") if first.robust else ("clean",), first.metric.replace("_", " ")
    rows = ([name, f"{share:.2f}", *(figures.main(side).value for side in sides)] for name, share, figures in blends)
    return [[title, "hardened share", *(f"{side} {metric}" for side in sides)], *rows]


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
        settings = {key: value for key, value in stage["made_by"].items() if key not in ("model", "recipe", "seed")}
        yield f"{stage['name']}: {describe_provenance(settings)}."
    if "validity" in first:
        yield f"Validity: {describe_provenance(first['validity']['judged_by'])}."
    for model, measured in ((model.figures, model.measured) for model in evaluation.models):
        if "usage" in model:
            yield f"{model['model']} took: {describe_provenance(model['usage'])}."
        yield from measured.notes(model["model"])
        against = "; ".join(map(describe_provenance, model["trained_against"] or ())) or "no attack"
        known = f"was trained by {model['method']} against {against}"
        yield f"{model['model']} {known if model['method'] else 'has no record of what it was trained against'}."


def warnings(evaluation: Evaluation) -> Iterator[str]:
    for figures in (model.figures for model in evaluation.models):
        owner = f"{figures['model']}: " if len(evaluation.models) > 1 else ""
        yield from (owner + warning for warning in figures["warnings"])
