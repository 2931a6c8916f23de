"""The check for harm: how many predictions each kind of edit changes, made at random and with no search."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from scipy.stats import binom

from attacktrain.attacks import Attack, Probe
from attacktrain.attacks.transformations.everyday import Everyday
from attacktrain.data import Examples
from attacktrain.engine import run_all
from attacktrain.measures import Figure
from attacktrain.measures.answers import Answerer
from attacktrain.measures.statistics import holm, paired_interval, paired_test
from attacktrain.recipes import build_attack
from attacktrain.seeds import derive_seed
from attacktrain.text import Content, Text

Kept = dict[str, list[bool]]
"""For each kind, whether each edited row got the answer of its clean row."""
_SHARE_OF_WORDS, _SIGNIFICANCE = 0.3, 0.05
_FEWEST_ROWS, _MOST_ROWS = 50, 500
_SLOTS_AT_ONCE, _MOST_SLOTS = 8, 256
_WITHOUT_A_MODEL = "slip,informal,case,punctuation,contraction,name,number,aside"


def rows_to_check(training_rows: int, continues: bool) -> int:
    """Few enough to keep the check cheap. A continued model trains no baseline, so it has time for more."""
    return min(_MOST_ROWS, max(_FEWEST_ROWS, training_rows // (10 if continues else 40)))


def _kinds(attacks: Sequence[Attack]) -> Iterator[tuple[str, Attack]]:
    """An attack for each kind. Swaps are `everyday`'s if the run uses it, else the lexicon's, which need no model."""
    for attack in attacks:
        if isinstance(edits := attack.transformation, Everyday) and "swap" in edits.kinds:
            yield "swap", replace(attack, transformation=edits.only(["swap"]))
            break
    else:
        yield "swap", build_attack("synonyms")
    others = build_attack("everyday", perturbation=_WITHOUT_A_MODEL)
    assert isinstance(others.transformation, Everyday)
    for name in others.transformation.kinds:
        yield name, replace(others, transformation=others.transformation.only([name]))


async def _edited(attack: Attack, text: Text, label: Any, seed: int) -> Content:
    probe = Probe(attack, None, text, label, seed)
    slots, edits = probe.rng.permutation(probe.editable(text)[:_MOST_SLOTS]).tolist(), dict[int, str]()
    wanted = math.ceil(_SHARE_OF_WORDS * len(slots))
    for start in range(0, len(slots), _SLOTS_AT_ONCE):
        proposals = await probe.proposals(text, sorted(slots[start : start + _SLOTS_AT_ONCE]))
        for at in probe.rng.permutation(len(proposals)):
            if len(edits) < wanted:
                edits.setdefault(*proposals[at].edits[0])
        if len(edits) == wanted:
            break
    return text.edit(sorted(edits.items())).content if edits else text.content


class EditedRows:
    """Some held-out rows in each kind of edit that applies to them. All models are asked about the same texts."""

    def __init__(self, rows: Examples, attacks: Sequence[Attack], seed: int) -> None:
        self.clean = [text for text, _ in rows]
        self.edited: dict[str, list[tuple[Content, Content]]] = {}
        for name, attack in _kinds(attacks):
            made = run_all(
                _edited(attack, Text(text, rows.text_columns, attack.splitter), label, derive_seed(seed, name, row))
                for row, (text, label) in zip(rows.row_ids.tolist(), rows)
            )
            if pairs := [(old, new) for old, new in zip(self.clean, made) if old != new]:
                self.edited[name] = pairs

    def kept_by(self, model: Answerer) -> Kept:
        texts = list(dict.fromkeys([*self.clean, *(new for pairs in self.edited.values() for _, new in pairs)]))
        answers = dict(zip(texts, model.answers(texts)))
        tolerance = model.tolerance([answers[text] for text in self.clean])
        return {
            name: [model.same(answers[new], answers[old], tolerance) for old, new in pairs]
            for name, pairs in self.edited.items()
        }


def compared(kept: Kept, baseline: Kept | None) -> list[dict[str, Any]]:
    """A record for each kind. The verdict is by McNemar's one-sided test, with Holm's correction for the kinds."""
    records = [{"kind": name, "rows": len(marks), **Figure.of(marks).to_dict("kept")} for name, marks in kept.items()]
    if baseline is None:
        return records
    tests = [paired_test(baseline[name], marks) for name, marks in kept.items()]
    worse, better = (
        holm([float(binom.cdf(test[fewer], test["only_first"] + test["only_second"], 0.5)) for test in tests])
        for fewer in ("only_second", "only_first")
    )
    for record, test, p_worse, p_better in zip(records, tests, worse, better):
        record |= {"baseline": Figure.of(baseline[record["kind"]]).value, "difference": test["difference"]}
        record["difference_interval"] = paired_interval(test, record["rows"])
        if p_worse < _SIGNIFICANCE:
            record["verdict"] = "worse"
        elif p_better < _SIGNIFICANCE:
            record["verdict"] = "better"
        else:
            record["verdict"] = "no clear change"
    return records


def clearly_worse(records: Sequence[dict[str, Any]]) -> list[str]:
    return [record["kind"] for record in records if record.get("verdict") == "worse"]
