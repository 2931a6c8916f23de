"""What a finished run leaves for people to read: its report, and a model card."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attacktrain.evaluation import tables
from attacktrain.evaluation.findings import Evaluation, ModelFindings
from attacktrain.measures import Measure
from attacktrain.reporting import terminal
from attacktrain.reporting.files import write_text
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.training.report import verdict

REPORT_FILE, CARD_FILE, CHANGES_FILE = "report.html", "README.md", "changes.csv"
FOLDING_IS_LOST = (
    "For this kind of model AutoTokenizer drops the folding. Serve it with attacktrain.pipeline, or load its tokenizer "
    "with PreTrainedTokenizerFast."
)


def blends_of(summary: Mapping[str, Any], measure: Measure) -> list[tables.Blend]:
    if not (found := summary.get("trade_off")):
        return []
    names = {1.0: "fully hardened", 0.0: "baseline", found["share"]: "chosen"}
    return [tables.Blend(names.get(at["share"], ""), at["share"], measure.read(at)) for at in found["curve"]]


def about_reading(summary: Mapping[str, Any], measure: Measure) -> list[str]:
    """What each way of loading a model with spelling repair or windows gives."""
    if not summary.get("weights_alone"):
        return []

    def shown(record: Mapping[str, Any]) -> str:
        found = {side: measure.read(record).main(side).value for side in ("clean", "robust")}
        return ", ".join(f"{side} {measure.metric} {value:.3f}" for side, value in found.items() if value is not None)

    does = ["repairs spelling first"] if summary["repair_spelling"] else []
    if summary.get("window"):
        does.append(f"reads all of a text in windows of {summary['window']} tokens")
    return [
        f"Serve this model with attacktrain.pipeline, which {' and '.join(does)}: {shown(summary)}.",
        f"Plain from_pretrained gives the weights alone: {shown(summary['weights_alone'])}.",
    ]


def about_folding(summary: Mapping[str, Any]) -> list[str]:
    """What a model that folds characters needs of whoever loads it."""
    if not summary.get("fold_characters"):
        return []
    if not summary.get("auto_tokenizer_folds", True):
        return [FOLDING_IS_LOST]
    return [
        "The saved tokenizer folds disguised characters. JavaScript cannot load its patterns, so serve it in Python."
    ]


def as_evaluation(
    summary: Mapping[str, Any], measure: Measure, results: Sequence[AttackResult], label_names: Sequence[str] | None
) -> Evaluation:
    """The best model's figures, in the form that `evaluate` gives."""
    measured = measure.read(summary)
    figures = {key: summary[key] for key in ("model", "task", "method", "trained_against", "warnings")}
    if summary["continued"]:  # By its own name, it would pass for the model as it came.
        figures["model"] = f"{summary['model']}, hardened"
    figures |= {"attacks": [], "kinds_of_edit": summary["kinds_of_edit"]}
    if made_by := summary["scored_by"]:
        seen = made_by["recipe"] in [attack["recipe"] for attack in summary["trained_against"]]
        stage = {"name": made_by["recipe"], "seen_in_training": seen, "made_by": made_by}
        figures["attacks"] = [measured.to_dict() | Totals.of(results).to_dict() | stage]
    settings = {key: summary[key] for key in ("split", "rows", "attacked_rows", "best_epoch")}
    findings = ModelFindings(
        figures, measured, results, label_names, epochs=summary["epochs"], blends=blends_of(summary, measure)
    )
    findings.held, lines = verdict.held(results, summary["task"]), verdict.before_and_after(summary, measure)
    return Evaluation(
        [findings],
        [],
        settings,
        summary["profile"],
        next_step=next_step(summary, measured.suite),
        verdict=verdict.in_words(lines, summary["continued"]),
        before_and_after=lines,
    )


def next_step(summary: Mapping[str, Any], suite: str | None) -> tuple[str, str]:
    model, flags = shlex.quote(summary["output_dir"]), f" --suite {suite}" if suite else ""
    if summary.get("continued"):
        both = f"--model {shlex.quote(summary['model'])} --model {model}"
        return "Next, compare the two on other rows", f"attacktrain eval {both} --dataset YOUR_ROWS{flags}"
    return "Next, test it against other attacks", f"attacktrain eval --model {model} --dataset YOUR_ROWS{flags}"


def _plain(value: object) -> str:
    """A name that Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", terminal.cell(value))


def write_card(model_folder: Path, evaluation: Evaluation, ways_to_load: Sequence[str]) -> None:
    ((_, (header, values)), *_) = tables.all_tables(evaluation)
    # The Hub does not infer it from the config.
    library = "library_name: transformers\n" if (model_folder / "config.json").exists() else ""
    lines = [
        f"---\n{library}tags:\n- attacktrain\n- adversarial-training\n---\n",
        f"# {_plain(values[0])}, trained with attacktrain\n",
        *(f"{_plain(line)}\n" for line in ways_to_load),
        "| measure | value |\n|---|---|",
        *(f"| {name} | {_plain(value)} |" for name, value in zip(header[1:], values[1:])),
        "",
        *(f"- {_plain(note)}" for note in tables.notes(evaluation)),
        *(f"- Warning: {_plain(warning)}" for warning in tables.warnings(evaluation)),
        "\nA robust figure holds for the attack and limits above. Other attacks may do better: see `attacktrain eval`.",
    ]
    write_text(model_folder / CARD_FILE, "\n".join(lines) + "\n")
