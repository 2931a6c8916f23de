"""A table of models by attacks, in which runs that differ only in their seed share a line."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from attacktrain.data import TableWriter
from attacktrain.measures.figures import Rows
from attacktrain.messages import terminal_safe
from attacktrain.reporting.files import replacing, write_text

if TYPE_CHECKING:
    from attacktrain.evaluation.findings import ModelFindings

MARK = r'(<!--|%) attacktrain: |\ufeff?"model","runs","clean'
"""How our tables begin."""
_OF_ONE_SEED = {"random_seed", "output_dir", "resume", "silent", "device", "command", "tokenizer", "frozen_weights"}
_OF_THE_COMMAND = ("dataset", "eval_dataset", "num_examples")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


def run_of(model_folder: Path | None) -> tuple[str, int] | None:
    """What a run's model shares with those of other seeds, and its seed."""
    if model_folder is None:
        return None
    try:
        stored = json.loads((model_folder.resolve().parent / "training_args.json").read_text(encoding="utf-8"))
        shared = {key: value for key, value in stored.items() if key not in _OF_ONE_SEED}
        # The seed chooses the held-out rows, and with them a built-in model's vocabulary.
        shared["data"] = sum(part["rows"] + part.get("dropped", 0) for part in stored["data"].values() if part)
        shared["model"] = stored["model"]["name"], stored["model"]["max_length"], model_folder.name
        shared["command"] = [(stored.get("command") or {}).get(key) for key in _OF_THE_COMMAND]
        return json.dumps(shared, sort_keys=True), stored["random_seed"]
    except (OSError, ValueError, KeyError):
        return None


def _cells(model: ModelFindings) -> dict[str, float | None]:
    figures, measured = model.figures, model.measured
    stages = [*figures["attacks"], *figures.get("loose", {}).get("attacks", ())]
    cells = {"clean": measured.main("clean").value}
    cells |= {stage["name"]: stage["alone"] for stage in stages if "alone" in stage}
    return cells | ({"worst case": measured.main("robust").value} if figures["attacks"] else {})


def by_seed(models: Sequence[ModelFindings]) -> list[dict[str, Any]]:
    """For each set of runs, each figure's mean and its standard deviation over the seeds."""
    sets: dict[Any, dict[Any, ModelFindings]] = {}
    for number, model in enumerate(models):
        shared, seed = model.run or (number, None)
        sets.setdefault(number if seed in sets.get(shared, ()) else shared, {})[seed] = model
    lines = []
    for runs in sets.values():
        names, cells = [model.figures["model"] for model in runs.values()], list(map(_cells, runs.values()))
        columns = {name: [value for row in cells if (value := row[name]) is not None] for name in cells[0]}
        spread = {
            name: {"mean": fmean(values), "sd": stdev(values) if len(values) > 1 else None}
            for name, values in columns.items()
            if values
        }
        lines.append({"name": _shared_name(names), "models": names, "seeds": list(runs), "figures": spread})
    return lines


def _shared_name(names: list[str]) -> str:
    if len(set(names)) == 1:
        return names[0]
    start = re.sub(r"\d+$", "", _common_start(names))
    end = _common_start([name[len(start) :][::-1] for name in names])[::-1]
    return start + "*" + re.sub(r"^\d+", "", end)


def _common_start(names: list[str]) -> str:
    return "".join(letters[0] for letters in takewhile(lambda letters: len(set(letters)) == 1, zip(*names)))


def rows_of(lines: Sequence[dict[str, Any]], scale: float = 1, digits: int = 3) -> Rows:
    def cell(figure: dict[str, Any]) -> str:
        return " ± ".join(f"{scale * value:.{digits}f}" for value in figure.values() if value is not None)

    header = ["model", "runs", *lines[0]["figures"]]
    return [header, *([line["name"], len(line["models"]), *map(cell, line["figures"].values())] for line in lines)]


def write_table(lines: Sequence[dict[str, Any]], path: Path, caption: str, in_percent: bool) -> None:
    """Markdown or LaTeX with mean ± standard deviation, or a CSV with a column for each."""
    if path.suffix.lower() == ".csv":
        with replacing(path, resumable=False) as partial, TableWriter(partial) as writer:
            for line in lines:
                row = {"model": line["name"], "runs": len(line["models"])}
                for name, figure in line["figures"].items():
                    row |= {name: figure["mean"], f"{name} sd": figure["sd"]}
                writer.write(row)
        return
    rows = [list(map(terminal_safe, row)) for row in rows_of(lines, 100 if in_percent else 1, 1)]
    if path.suffix.lower() == ".md":
        head, *body = ("| " + " | ".join(re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", c) for c in r) + " |" for r in rows)
        page = [f"<!-- attacktrain: {caption} -->", "", head, "|---|" + "--:|" * (len(rows[0]) - 1), *body]
    else:
        head, *body = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in rows)
        page = [f"% attacktrain: {caption}", rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\hline", head]
        page += [r"\hline", *body, r"\hline", r"\end{tabular}"]
    write_text(path, "\n".join(page) + "\n", resumable=False)
