"""The tests that decide an evaluation's exit status, and their JUnit file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree

from attacktrain.messages import terminal_safe
from attacktrain.reporting.files import write_text

if TYPE_CHECKING:
    from attacktrain.evaluation.findings import Evaluation, ModelFindings

MARK = r'<\?xml [^>]*>\s*<testsuites name="attacktrain"'
"""How our JUnit file begins."""
_CASES_NAMED = 100


class Gate(NamedTuple):
    model: str
    name: str
    passed: bool
    message: str
    details: Sequence[str] = ()


def gates_of(evaluation: Evaluation) -> Iterator[Gate]:
    settings = evaluation.settings
    least, most = settings.get("fail_under"), settings.get("max_changed")
    for model in evaluation.models:
        name = model.figures["model"]
        if least is not None and model.measured.clean:
            figure = f"{model.gated_side} {model.measured.metric}".replace("_", " ")
            value = model.measured.main(model.gated_side).value or 0
            yield Gate(name, figure, value >= least, f"{figure} is {value:.3f}, and must be at least {least:g}")
        yield from _of_cases(model, least, settings.get("max_new_failures"), model is evaluation.models[-1])
    if most is not None and (changes := evaluation.changes):
        share = changes.share.value or 0
        message = f"{len(changes.listed)} of {changes.rows} predictions changed, and at most {100 * most:g}% may"
        details = [f"row {c.row}: {c.before} → {c.after}: {c.text}" for c in changes.listed[:_CASES_NAMED]]
        yield Gate(evaluation.models[-1].figures["model"], "changed predictions", share <= most, message, details)


def _of_cases(model: ModelFindings, least: float | None, most_new: int | None, is_last: bool) -> Iterator[Gate]:
    name, cases = model.figures["model"], model.figures.get("cases", {"kinds": {}})
    for kind, found in cases["kinds"].items():
        new = [case for case in cases["newly_failed"] if case["kind"] == kind][:_CASES_NAMED]
        details = [f"row {c['row']}: {c['answer']} in place of {c['expected']}: {c['text']}" for c in new]
        if least is not None:
            total = found["passed"] + found["failed"]
            message = f"{found['passed']} of {total} cases of {kind} pass, and at least {100 * least:g}% must"
            yield Gate(name, f"cases: {kind}", found["pass_rate"] >= least, message, details)
        if most_new is not None and is_last:
            message = f"{found['newly_failed']} cases of {kind} newly fail, and at most {most_new} may"
            yield Gate(name, f"new failures: {kind}", found["newly_failed"] <= most_new, message, details)


def _text(value: object) -> str:
    """XML has no way to write most control characters, or these two."""
    return re.sub("[\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], terminal_safe(value))


def write_junit(gates: Sequence[Gate], path: Path) -> None:
    def counts(some: Sequence[Gate]) -> dict[str, str]:
        return {"tests": str(len(some)), "failures": str(sum(not gate.passed for gate in some)), "errors": "0"}

    root = ElementTree.Element("testsuites", {"name": "attacktrain", **counts(gates)})
    for model in dict.fromkeys(gate.model for gate in gates):
        of_model = [gate for gate in gates if gate.model == model]
        suite = ElementTree.SubElement(root, "testsuite", {"name": _text(model), **counts(of_model)})
        for gate in of_model:
            case = ElementTree.SubElement(suite, "testcase", classname=_text(model), name=_text(gate.name))
            if not gate.passed:
                failure = ElementTree.SubElement(case, "failure", message=_text(gate.message))
                failure.text = "\n".join(map(_text, gate.details))
    ElementTree.indent(root)
    page = ElementTree.tostring(root, encoding="unicode")
    write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{page}\n', resumable=False)
