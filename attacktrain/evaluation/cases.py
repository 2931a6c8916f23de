"""Cases: texts that a model must get right, and pairs that it must answer alike. They replay with no search."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from attacktrain.data import DataOptions, Table, TableWriter
from attacktrain.data.columns import NO, YES
from attacktrain.data.names import plain
from attacktrain.data.sources import read_table
from attacktrain.data.table import spell
from attacktrain.data.unlabelled import load_parts
from attacktrain.errors import UsageError
from attacktrain.label_names import label_key
from attacktrain.measures.answers import Answerer
from attacktrain.measures.figures import Figure
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.files import replacing
from attacktrain.task_specs import spec_of
from attacktrain.tasks import get_task
from attacktrain.text import Content

CASES_FORMAT = 1
_CASE_COLUMNS = ("kind", "knownfailure", "tolerance", "formatversion")


class Case(NamedTuple):
    text: Content
    label: Any
    """In the model's terms. With None, `text` must get the answer that `original` gets."""
    kind: str
    original: Content | None
    known_failure: bool
    tolerance: float | None = None
    """How far a score may be off."""
    row: int = 0


def write_cases(path: Path, cases: Sequence[Case], victim: Victim) -> None:
    """Labels are written by name, so that the file fits any model with those classes."""
    spec, names = spec_of(victim.task), victim.label_names

    def fields(content: Any, single: str, several: str) -> dict[str, str]:
        if isinstance(content, str):
            return {single: content}
        return {f"{several}{number}": field for number, field in enumerate(content, 1)}

    def label_of(label: Any) -> dict[str, Any]:
        if spec.has_tags:
            return {"tags": label and [tag for _, tag in label]}
        if spec.has_label_sets:
            return {"labels": label and [names[at] if names else str(at) for at, mark in enumerate(label) if mark]}
        return {"label": names[label] if names and spec.has_classes and label is not None else label}

    has_labels = any(case.label is not None for case in cases)
    with replacing(path, resumable=False) as partial, TableWriter(partial) as writer:
        for case in cases:
            row = fields(case.text, "text", "sentence") | (label_of(case.label) if has_labels else {})
            row |= {"kind": case.kind, **fields(case.original, "original", "original_sentence")}
            if spec.has_scores:
                row["tolerance"] = case.tolerance
            writer.write(row | {"known_failure": case.known_failure, "format_version": CASES_FORMAT})


def _key(column: str) -> str:
    return re.sub(r"[\W_]", "", plain(column))


def read_cases(table: Table, options: DataOptions, victim: Victim) -> list[Case]:
    named = {_key(column): column for column in table.columns if _key(column) in _CASE_COLUMNS}
    originals = [column for column in table.columns if _key(column).startswith("original")]

    def cells(column: str | None) -> list[str]:
        values = table.arrow[column].to_pylist() if column else [None] * len(table)
        return [spell(value) or "" for value in values]

    kinds, known, tolerances, versions = ([cell.strip() for cell in cells(named.get(key))] for key in _CASE_COLUMNS)
    if not set(map(label_key, versions)) <= {"", str(CASES_FORMAT)}:
        raise UsageError(f"{table.name} was written by a newer attacktrain. Upgrade to open it.")
    if strays := {cell for cell in known if cell and cell.lower() not in (*YES, *NO)}:
        raise UsageError(f"In {table.name}, known_failure takes true or false, not {min(strays)!r}.")
    try:
        limits = [float(cell.replace(",", ".")) if cell else None for cell in tolerances]
    except ValueError as error:
        raise UsageError(f"In {table.name}, tolerance takes a number: {error}.") from None

    spellings: dict[str, str] = {}  # Each kind is gated apart, so "Typos" must not part from "typos".
    kinds = [spellings.setdefault(label_key(kind), kind) for kind in kinds]

    def content(fields: Sequence[str]) -> Content:
        return fields[0] if len(fields) == 1 else tuple(fields)

    rest = replace(table, arrow=table.arrow.drop_columns([*named.values(), *originals]))
    task = get_task(victim.task)
    parts = load_parts(rest, replace(options, task=victim.task), None, lambda rows: task.encode(rows, victim))
    before, cases = list(zip(*map(cells, originals))), []
    for part in filter(None, parts):
        for row, (text, label) in zip(part.row_ids.tolist(), part):
            fields = [text] if isinstance(text, str) else text
            if not "".join(fields).strip():
                continue
            original = content(before[row]) if len(originals) == len(fields) and all(before[row]) else None
            if label is None and original is None:
                raise UsageError(
                    f"{table.name}, data row {row} (from 0), has no label and no original, so it tests nothing. Give "
                    "it a label, or in the column `original` a text that must get the same answer."
                )
            is_known = known[row].lower() in YES
            cases.append(Case(content(fields), label, kinds[row] or "cases", original, is_known, limits[row], row))
    if len(cases) < len(table):
        row = min(set(range(len(table))) - {case.row for case in cases})
        raise UsageError(f"{table.name}, data row {row} (from 0), has no text. Complete that case, or delete it.")
    return sorted(cases, key=lambda case: case.row)


def cases_table(source: object, options: DataOptions) -> Table:
    table = read_table(source, options)
    if not len(table):
        raise UsageError(f"{table.name} has no cases.")
    return table


class Outcome(NamedTuple):
    case: Case
    passed: bool
    expected: Any
    answer: Any


def outcomes_of(cases: Sequence[Case], model: Answerer) -> list[Outcome]:
    """Each distinct text is asked once."""
    asked = [case.text for case in cases] + [c.original for c in cases if c.label is None and c.original is not None]
    texts = list(dict.fromkeys(asked))
    answers: dict[Any, Any] = dict(zip(texts, model.answers(texts)))
    expected = [answers[case.original] if case.label is None else case.label for case in cases]
    usual = model.tolerance(expected)
    return [
        Outcome(
            case,
            model.same(answers[case.text], wanted, usual if case.tolerance is None else case.tolerance),
            model.name(wanted),
            model.name(answers[case.text]),
        )
        for case, wanted in zip(cases, expected)
    ]


@dataclass
class Replay:
    outcomes: list[Outcome]
    newly_failed: list[Outcome]

    @classmethod
    def of(cls, outcomes: list[Outcome], earlier: Replay | None) -> Replay:
        """A failure is new if the `earlier` model passed; with no such model, if the file does not know of it."""
        excused: Iterable[bool] = (
            (not outcome.passed for outcome in earlier.outcomes)
            if earlier
            else (outcome.case.known_failure for outcome in outcomes)
        )
        return cls(outcomes, [outcome for outcome, known in zip(outcomes, excused) if not (outcome.passed or known)])

    def kinds(self) -> dict[str, dict[str, Any]]:
        cases = Counter(outcome.case.kind for outcome in self.outcomes)
        passed = Counter(outcome.case.kind for outcome in self.outcomes if outcome.passed)
        new = Counter(outcome.case.kind for outcome in self.newly_failed)
        return {
            kind: {"passed": passed[kind], "failed": count - passed[kind], "newly_failed": new[kind]}
            | Figure.share(passed[kind], count).to_dict("pass_rate")
            for kind, count in sorted(cases.items())
        }

    def named(self) -> Iterator[dict[str, Any]]:
        for case, _, expected, answer in self.newly_failed:
            text = case.text if isinstance(case.text, str) else " | ".join(case.text)
            yield {"row": case.row, "kind": case.kind, "expected": expected, "answer": answer, "text": text}

    def to_dict(self) -> dict[str, Any]:
        passed = sum(outcome.passed for outcome in self.outcomes)
        counts = {"passed": passed, "failed": len(self.outcomes) - passed}
        return counts | {"kinds": self.kinds(), "newly_failed": list(self.named())}
