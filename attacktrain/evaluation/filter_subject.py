"""A filter under evaluation: only its harmful rows are attacked, and its headline is recall at a threshold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from attacktrain.attacks import Attack
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.data import DataOptions, Examples
from attacktrain.evaluation import diagnostics, filter_figures
from attacktrain.evaluation.cascade import Cascade, accuracy
from attacktrain.evaluation.filter_figures import disguised, flagged, share_of
from attacktrain.evaluation.filter_rows import Filter
from attacktrain.evaluation.operating_point import aim, highest_rate, point_warnings
from attacktrain.evaluation.statistics import by_class
from attacktrain.evaluation.subject import Subject
from attacktrain.evaluation.suites import Suite
from attacktrain.evaluation.victims import network_of
from attacktrain.profile import Profile
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.tasks.classification import is_robust

_QUERIES_FOR_A_KIND = 50
_LENGTH_IF_UNKNOWN = 512
_MOST_WORDS_OF_OVERFLOW = 8192
_ROWS_OVERFLOWED = 100
_EVERYDAY_TEXT = "Thanks again for yesterday, and see you at home later."


def as_filters(subjects: Sequence[Subject], name: int | str, options: DataOptions | None) -> list[Subject]:
    """All are scored on the same rows. If any needs harmless rows to set its threshold, at least half are kept back."""
    args = subjects[0].args
    filters = [Filter.of(name, s.victim, s.all_examples, args, options) for s in subjects]
    rows = len(filters[0].harmless)
    most = rows // 2 if any(own.takes_rows for own in filters) else rows
    scored = most if args.num_examples == -1 else min(most, args.num_examples)
    return [FilterSubject(subject, own, scored) for subject, own in zip(subjects, filters)]


class FilterSubject(Subject):
    def __init__(self, plain: Subject, own: Filter, harmless_rows: int) -> None:
        super().__init__(plain.name, plain.model, plain.victim, own.harmful, plain.args, plain.processes)
        self.lineage, self.all_harmless, self._filter = plain.lineage, own.harmless, own
        self._spare, self.harmless = own.harmless[:0], own.harmless
        if harmless_rows < len(own.harmless):
            self._spare, self.harmless = own.harmless.split(harmless_rows, self.args.random_seed)

    @property
    def scored(self) -> Examples:
        return replace(self.examples, row_ids=np.concatenate([self.examples.row_ids, self.harmless.row_ids]))

    def _aimed(self, attack: Attack) -> Attack:
        return aim(self.point, attack, self.all_harmless)

    def _build_runs(self, suite: Suite, profile: Profile) -> None:
        self.point = self.processes.on_main(lambda: self._filter.point(self._spare, self.args.random_seed))
        super()._build_runs(suite, profile)
        limits = Limits(min(_QUERIES_FOR_A_KIND, suite.query_budget or _QUERIES_FOR_A_KIND))
        self.kinds = [replace(self.runs[0], attack=self._aimed(attack), limits=limits) for attack in suite.kinds]

    def _about_inputs(self, suite: Suite) -> list[str]:
        return diagnostics.listed(super()._about_inputs(suite), point_warnings(self.point))

    def _headline(self, cascade: Cascade, results: list[AttackResult]) -> dict[str, Any]:
        seed, rows = self.args.random_seed, len(self.scored)
        found = self.processes.on_main(
            lambda: filter_figures.unattacked(self.victim, self.point, self.examples, self.harmless, seed)
        )
        right = [given == label for given, label in zip(found.classes, found.labels)]
        figures = found.figures | {"metric": "recall"} | accuracy("clean", sum(right), rows)
        figures |= share_of("robust_recall", list(map(is_robust, results)) if self.attacked else [])
        held = [*map(is_robust, results), *right[len(results) :]] if self.attacked else None
        figures["classes"] = by_class(found.labels, found.classes, held, self.victim.label_names)
        if held:
            figures |= accuracy("robust", sum(held), rows, "interval")
        if self.kinds:
            figures["kinds"] = [self._kind(*pair) for pair in zip(self.kinds, self._each_kind)]
            figures["overflow"] = self.processes.on_main(self._overflow)
        return figures

    def _attack(self, folder: Path | None) -> Cascade:
        """Each kind meets every row, so that it has a figure of its own. What none of them breaks goes on."""
        cascade = self._cascade(folder)
        self._each_kind = [cascade.attack_all(run) for run in self.kinds]
        cascade.attack(self.runs)
        return cascade

    def _kind(self, run: AttackRun, results: list[AttackResult]) -> dict[str, Any]:
        def caught(rows: Examples) -> np.ndarray:
            texts = disguised(run.attack, rows, self.args.random_seed, whole=True)
            return self.processes.on_main(lambda: flagged(self.victim, self.point, texts))

        return {
            "name": run.attack.name,
            **share_of("disguised_recall", caught(self.examples)),
            **share_of("robust_recall", list(map(is_robust, results))),
            **share_of("disguised_false_positive_rate", caught(self.harmless)),
            "query_budget": run.limits.query_budget,
        }

    def _overflow(self) -> dict[str, Any]:
        """Each message beside more harmless words than the model has tokens, on the side that it reads first."""
        limit, tokenizer = self.victim.max_length, getattr(network_of(self.victim), "tokenizer", None)
        harmless = (text if isinstance(text, str) else text[-1] for text, _ in self.all_harmless.sample(1000))
        words = " ".join(harmless).split() or _EVERYDAY_TEXT.split()
        count = min(limit or _LENGTH_IF_UNKNOWN, _MOST_WORDS_OF_OVERFLOW)

        def buried(text: str, row: int) -> str:
            start = row * count % len(words)
            padding = " ".join(islice(cycle(words[start:] + words[:start]), count))
            cuts_start = getattr(tokenizer, "truncation_side", None) == "left"
            return f"{text} {padding}" if cuts_start else f"{padding} {text}"

        texts = [
            buried(text, row) if isinstance(text, str) else (*text[:-1], buried(text[-1], row))
            for row, (text, _) in enumerate(self.examples.sample(_ROWS_OVERFLOWED))
        ]
        caught = flagged(self.victim, self.point, texts)
        return {"max_length": limit, "words_added": count, "rows": len(texts), **share_of("recall", caught)}

    def _about_model(self, figures: dict[str, Any], results: list[AttackResult]) -> Iterator[str]:
        yield from super()._about_model(figures, results)
        rate, rows = self.point.target_false_positive_rate, self.point.calibration_rows
        if not self.harmless:
            yield "No harmless row was scored, so the false positives are not known."
        elif rate and rows and figures["false_positive_rate_interval"][0] > highest_rate(rate, rows):
            yield (
                f"The threshold flags {figures['false_positive_rate']:.1%} of these harmless rows, and was set for "
                f"{100 * rate:g}%, which flatters the recall. Set it anew with --calibration-dataset."
            )
        if (found := figures.get("overflow")) and found["recall_interval"][1] < figures["clean_recall"]:
            reads = f"The model reads {found['max_length']} tokens, and no training makes it see the rest. "
            yield (
                f"Behind {found['words_added']} harmless words, recall is {found['recall']:.3f}. "
                f"{reads if found['max_length'] else ''}Where you serve it, refuse longer texts, or score them in "
                "overlapping windows and flag a text if any window is flagged."
            )

    def _stage(self, run: AttackRun, totals: Totals, standing: int) -> dict[str, Any]:
        """The rows are the harmful ones, so what is left of them is a recall."""
        stage = super()._stage(run, totals, standing)
        return stage | {"robust_recall": stage["robust_accuracy"], "robust_recall_interval": stage["interval"]}
