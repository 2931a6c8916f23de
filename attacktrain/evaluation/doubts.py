"""Reasons not to believe a figure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from attacktrain.data import Examples
from attacktrain.evaluation.lineage import row_hashes
from attacktrain.evaluation.statistics import interval
from attacktrain.models.victims import Victim
from attacktrain.reporting.results import AttackResult, Totals

# Past these log-odds, a probability is exactly 1 in fp32.
_SATURATED = 16.6
_ROWS_ASKED_TWICE = 16
_ROWS_TO_TELL_LEANING = 10


def leans_to_one_class(results: Sequence[AttackResult]) -> bool:
    """Whether a classifier has gone over half of the way from the labels' balance to always giving one class."""
    if len(results) < _ROWS_TO_TELL_LEANING:
        return False
    given, times = Counter(result.original_output for result in results).most_common(1)[0]
    return times > (sum(result.label == given for result in results) + len(results)) / 2


def about_model(victim: Victim, examples: Examples, results: Sequence[AttackResult]) -> Iterator[str]:
    """`results` holds a classifier's first answer on each of the examples."""
    texts = [text for text, _ in examples[:_ROWS_ASKED_TWICE]]
    answered = [result for result in results if result.original_output is not None]
    ask = victim.exact_scores
    if len(answered) == len(results) and not np.allclose(ask(texts), ask(texts), atol=1e-4):
        yield "The model is random: it scores the same text differently each time, which misleads every search."
    labels, right = Counter(result.label for result in results), [r for r in answered if r.original_output == r.label]
    if len(labels) > 1:
        baseline = max(labels.values()) / len(results)
        if len({result.original_output for result in answered}) == 1:
            yield "The model is constant: it gives every row the same class, so nothing can move it."
        elif interval(len(right), len(results))[0] <= baseline:
            yield f"The model is not clearly better than random: the commonest class alone scores {baseline:.3f}."
    saturated = sum(abs(result.original_score or 0) > _SATURATED for result in right)
    if saturated > len(right) / 2:
        yield (
            f"The scores are saturated on {saturated} of {len(right)} rows, so a search may have nothing to follow. "
            "Return logits in place of labels or rounded probabilities, or add the recipe hard-label."
        )


def about_attack(name: str, totals: Totals, on_survivors: bool) -> Iterator[str]:
    failed, cut_short = totals.statuses["failed"], totals.cut_short
    if cut_short > failed / 2:
        yield f"{name}: the budget ended {cut_short} of {failed} failed searches, so a larger one may break more rows."
    yield from (f"{name}: {warning}" for warning in totals.warnings(on_survivors) if "query budget" not in warning)


def about_rows(examples: Examples, training_rows: np.ndarray | None) -> Iterator[str]:
    if training_rows is not None and (shared := int(np.isin(row_hashes(examples), training_rows).sum())):
        yield f"{shared} of the {len(examples)} evaluation rows were in the training data."
