"""docs/results.md and its plot, from the stored cells. A cell that has not been measured is left out."""

from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

import jinja2
from matplotlib.figure import Figure
from results_cells import ALPHAS, CELLS, METHODS, QUERY_BUDGET, SEEDS

from attacktrain.evaluation.statistics import paired_test

DOCS = Path(__file__).parents[1] / "docs"
Stored = dict[str, Any]


def finished() -> dict[str, Stored]:
    found = ((cell, cell.stored()) for cell in CELLS)
    return {cell.name: stored for cell, stored in found if stored and stored["attacked"].keys() >= {*cell.attacks}}


def _percent(value: float, interval: list[float]) -> str:
    return "{:.1f} ({:.0f}–{:.0f})".format(*(100 * number for number in (value, *interval)))


def clean(cell: Stored) -> str:
    return _percent(cell["trained"]["clean_accuracy"], cell["trained"]["clean_interval"])


def robust(cell: Stored, attack: str) -> str:
    figures = cell["attacked"].get(attack)
    return _percent(figures["robust_accuracy"], figures["interval"]) if figures else "-"


def gain(before: list[Stored], after: list[Stored], attack: str | None = None) -> str:
    """In points, as a mean over seeds. Under an attack it comes with the largest of the seeds' paired p-values."""
    if attack is None:
        sides = [fmean(cell["trained"]["clean_accuracy"] for cell in cells) for cells in (before, after)]
        return f"{100 * (sides[1] - sides[0]):+.1f}"
    tests = [
        paired_test(*([mark == "1" for mark in cell["attacked"][attack]["held"]] for cell in pair))
        for pair in zip(before, after, strict=True)
    ]
    p_value = max(test["p_value"] for test in tests)
    return f"{100 * fmean(test['difference'] for test in tests):+.1f}" + f" (p = {p_value:.2g})" * (p_value >= 0.001)


def _point(cell: Stored) -> tuple[float, float]:
    return 100 * cell["trained"]["clean_accuracy"], 100 * cell["attacked"]["textfooler"]["robust_accuracy"]


def plot(cells: dict[str, Stored]) -> None:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    curve = {alpha: f"mr-tiny-alpha-{alpha:g}" for alpha in ALPHAS} | {1.0: "mr-tiny-method-consistency"}
    along = {f"--alpha {alpha:g}": _point(cells[name]) for alpha, name in sorted(curve.items()) if name in cells}
    others = {name: f"mr-tiny-method-{name}" for name in METHODS if name != "consistency"} | {
        "twin": "mr-tiny-twin-786"
    }
    rivals = {label: _point(cells[name]) for label, name in others.items() if name in cells}
    if along:
        axes.plot(*zip(*along.values()), "o-", label="consistency (the default)")
    for label, point in along.items():
        axes.annotate(label, point, (6, 3), textcoords="offset points", fontsize=9)
    for (label, point), marker in zip(rivals.items(), cycle("sD^v<>PX")):
        axes.plot(*point, marker, label=label)
    axes.margins(0.12)
    axes.set(xlabel="clean accuracy (%)", ylabel="accuracy under textfooler (%)", ylim=(0, None))
    axes.set_title("Tiny BERT on MR, at about equal training time")
    axes.grid(alpha=0.25)
    axes.legend(loc="lower left", ncols=2, fontsize=9)
    figure.savefig(DOCS / "results.png", dpi=110)


def write_page() -> None:
    cells = finished()
    template = jinja2.Template(
        Path(__file__).with_suffix(".md").read_text(encoding="utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    page = template.render(
        cells=cells,
        machines=sorted({cell["trained"]["machine"] for cell in cells.values()}),
        missing=[cell.name for cell in CELLS if cell.name not in cells],
        all_of=lambda names: [cells[name] for name in names] if cells.keys() >= {*names} else None,
        seeded=lambda name: [f"{name}-{seed}" for seed in SEEDS],
        compared=[
            *((None, f"mr-tiny-method-{name}") for name in METHODS),
            *((f"consistency --alpha {alpha:g}", f"mr-tiny-alpha-{alpha:g}") for alpha in ALPHAS),
        ],
        seeds=SEEDS,
        budget=QUERY_BUDGET,
        clean=clean,
        robust=robust,
        gain=gain,
    )
    (DOCS / "results.md").write_text(page, encoding="utf-8")
    plot(cells)
