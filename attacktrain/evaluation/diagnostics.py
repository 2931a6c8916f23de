"""Every reason not to believe a figure, as one list for the terminal, the JSON, the report and the model card.

`about_inputs` is known before the long work, and is shown then too. `about_results` and `about_model` follow it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from attacktrain.attacks import Attack
from attacktrain.attacks.runs import other_language
from attacktrain.data import Examples
from attacktrain.data.copies import KnownRows
from attacktrain.errors import in_callers_terms
from attacktrain.measures.statistics import interval
from attacktrain.models.networks.network import Network
from attacktrain.models.victims.victims import Victim
from attacktrain.reporting.results import AttackResult, Totals

# Past these log-odds, a probability is exactly 1 in fp32.
_SATURATED = 16.6
_ROWS_ASKED_TWICE = 16
_ROWS_MEASURED = 1000


def listed(*groups: Iterable[str | None]) -> list[str]:
    """Each once, in order, worded for the caller."""
    return list(dict.fromkeys(in_callers_terms(message) for group in groups for message in group if message))


def about_inputs(
    network: Network | None,
    examples: Examples,
    attacks: Sequence[Attack] = (),
    training_rows: KnownRows | None = None,
    role: str = "evaluation",
) -> list[str]:
    """How the model was loaded and the rows were read, texts that are cut, another language, and leaks."""
    languages = (other_language(attack, examples) for attack in attacks)
    return listed(
        network.notes if network else (),
        examples.notes,
        (f"Dropped {count} rows of {examples.name}: {reason}." for reason, count in examples.dropped.items()),
        _about_lengths(network, examples, role) if network else (),
        [next(filter(None, languages), None)],
        about_leaks(examples, training_rows, role) if training_rows else (),
    )


def _about_lengths(network: Network, examples: Examples, role: str) -> Iterator[str]:
    sample = examples.sample(_ROWS_MEASURED)
    if cut := network.count_truncated([text for text, _ in sample]):
        rows = f"the {len(sample)}" if len(sample) == len(examples) else f"a sample of {len(sample)}"
        limit = f"{network.max_length} tokens" if network.max_length else "the tokenizer's limit"
        advice = " --model-max-length sets that, up to the model's own limit." if network.max_length else ""
        yield f"{cut} of {rows} {role} texts are cut at {limit}, so the model never reads all of them.{advice}"


def about_leaks(examples: Examples, training_rows: KnownRows, role: str = "evaluation") -> Iterator[str]:
    for reason, seen in training_rows.seen_in(examples).items():
        if seen.any():
            yield f"{seen.sum()} of the {len(examples)} {role} rows are {reason}."


def about_results(stages: Sequence[tuple[str, Totals]], untried: int) -> list[str]:
    """For attacks that each met the survivors of the last. `untried` counts the rows on which none tried an edit."""
    found = []
    for number, (name, totals) in enumerate(stages):
        failed, cut_short = totals.statuses["failed"], totals.cut_short
        if cut_short > failed / 2:
            found.append(f"{name}: the budget ended {cut_short} of {failed} failed searches; a larger may break more.")
        of_search = totals.about_search(on_survivors=number > 0)
        found += [f"{name}: {warning}" for warning in of_search if "query budget" not in warning]
    return listed(found, stages[0][1].about_rows(untried) if stages else ())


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
    if saturated > len(right) / 2 and victim.gives_scores:
        yield (
            f"The scores are saturated on {saturated} of {len(right)} rows, so a search may have nothing to follow. "
            "Return logits in place of labels or rounded probabilities, or add the recipe hard-label."
        )
