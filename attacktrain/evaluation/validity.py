"""Whether an attack's successes still mean what the original did, by each edit's fit to its sentence.

Similarity, perplexity and contradiction are shown too. They decide nothing, since they do not follow people's ratings.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import DamerauLevenshtein

from attacktrain.attacks.constraints import NotAWord
from attacktrain.attacks.fit import MIN_FIT, FitScorer, load_fit_scorer
from attacktrain.engine import run_all
from attacktrain.errors import UsageError
from attacktrain.evaluation.victims import load_victim
from attacktrain.models.helpers.language_model import load_language_model
from attacktrain.models.helpers.sentences import load_sentence_encoder
from attacktrain.recipes.kit import SAME_MEANING
from attacktrain.reporting.results import AttackResult
from attacktrain.text import split_words
from attacktrain.text.phrases import fixed_spans, without_article
from attacktrain.text.wordlists import are_antonyms, is_negation

MOST_PERPLEXITY_RATIO = 10.0
_MOST_TYPOS = 0.1
# One edit is lost in a long text's vector, and the judges were trained on sentences.
_PASSAGE_WORDS = 32


class Verdict(NamedTuple):
    similarity: float
    perplexity_ratio: float
    contradicts: bool
    fit: float = 1.0
    """Of the worst edit. A readable typo has 1, and a broken name or phrase 0."""

    @property
    def valid(self) -> bool:
        return self.fit >= MIN_FIT


def is_readable_typo(old: str, new: str) -> bool:
    """As the recipe `typos` makes them: one slip inside a word of five letters or more, which spells no other word."""
    inner = len(old) >= 5 and (old[0], old[-1]) == (new[:1], new[-1:]) and " " not in new
    return inner and DamerauLevenshtein.distance(old, new) == 1 and NotAWord().allows_swap(old, new)


async def worst_fit(scorer: FitScorer, result: AttackResult) -> float:
    fields = (result.original,) if isinstance(result.original, str) else result.original
    swaps, typos = [], 0
    for change in result.changes:
        (article, old), new = without_article(change.old), without_article(change.new)[1]
        string, span = fields[change.field], (change.start + len(article), change.end)
        if is_readable_typo(old, new):
            typos += 1
        elif span in fixed_spans(string) or is_negation(old) or is_negation(new) or are_antonyms(old, new):
            return 0.0
        elif new and (word := (await scorer.read(string)).get(span)):
            swaps.append((word, new.lower()))
        else:
            return 0.0
    too_many = typos > math.ceil(_MOST_TYPOS * sum(len(split_words(string)) for string in fields))
    return 0.0 if too_many else min(await scorer.scores(swaps), default=1.0)


def edited_passages(result: AttackResult) -> Iterator[tuple[str, str]]:
    """Each field is cut into even passages; those with an edit come as (before, after)."""
    fields = (result.original,) if isinstance(result.original, str) else result.original
    for index, string in enumerate(fields):
        changes = [change for change in result.changes if change.field == index]
        starts = [start for start, _ in split_words(string)]
        size = math.ceil(len(starts) / math.ceil(len(starts) / _PASSAGE_WORDS)) if starts else 1
        cuts = [cut for cut in starts[size::size] if not any(c.start < cut < c.end for c in changes)]
        for start, end in pairwise([0, *cuts, len(string)]):
            after = before = string[start:end]
            for change in (change for change in reversed(changes) if start <= change.start < end):
                after = after[: change.start - start] + change.new + after[change.end - start :]
            if after != before:
                yield " ".join(before.split()), " ".join(after.split())


class Judges:
    def __init__(self, encoder: str, language_model: str, nli_model: str, device: str | None = None) -> None:
        self.scorer = load_fit_scorer(device)
        self.encoder = load_sentence_encoder(encoder, device)
        self.language_model = load_language_model(language_model, device)
        self.nli = load_victim(nli_model, device=device)
        classes = [name.lower() for name in self.nli.label_names or ()]
        if "contradiction" not in classes:
            raise UsageError(f"{nli_model} has no class called contradiction. Give --nli-model an NLI model.")
        self._contradiction = classes.index("contradiction")

    def verdicts(self, successes: Sequence[AttackResult]) -> list[Verdict]:
        """A text is as valid as its worst passage."""
        passages = [list(edited_passages(result)) for result in successes]
        pairs = [pair for own in passages for pair in own]
        if not pairs:
            return [Verdict(1.0, 1.0, False)] * len(successes)
        before, after = (self._log_perplexities(list(side)) for side in zip(*pairs))
        contradicts = np.asarray(self.nli.scores(pairs)).argmax(1) == self._contradiction
        measured = zip(self.encoder(pairs).tolist(), np.exp(after - before).tolist(), contradicts.tolist())
        verdicts = []
        for own, fit in zip(passages, run_all(worst_fit(self.scorer, result) for result in successes)):
            similarities, ratios, flags = zip(*[next(measured) for _ in own] or [(1.0, 1.0, False)])
            verdicts.append(Verdict(min(similarities), max(ratios), any(flags), fit))
        return verdicts

    def _log_perplexities(self, strings: list[str]) -> np.ndarray:
        model = self.language_model
        counts = np.clip([len(ids) for ids in model.ids(strings)], 1, model.most_scored)
        return -model([("", string) for string in strings]) / counts

    def summarise(self, by_row: Mapping[int, Verdict], attacked: int) -> dict[str, Any]:
        """`attacked` counts the rows that were not wrong from the start."""
        verdicts = list(by_row.values())
        valid = sum(verdict.valid for verdict in verdicts)
        measured = {}
        if verdicts:
            measured = {
                "mean_fit": fmean(verdict.fit for verdict in verdicts),
                "mean_similarity": fmean(verdict.similarity for verdict in verdicts),
                "median_perplexity_ratio": median(verdict.perplexity_ratio for verdict in verdicts),
                "contradiction_rate": fmean(verdict.contradicts for verdict in verdicts),
            }
        judges = {"encoder": self.encoder.name, "language_model": self.language_model.name, "nli_model": self.nli.name}
        return {
            **measured,
            "valid_successes": valid,
            "valid_success_rate": valid / attacked if attacked else None,
            "verdicts": [{"index": index, "valid": own.valid, **own._asdict()} for index, own in by_row.items()],
            "judged_by": {"fit_score": self.scorer.fit_score, "min_fit": MIN_FIT}
            | judges
            | {"min_similarity": SAME_MEANING, "max_perplexity_ratio": MOST_PERPLEXITY_RATIO},
        }
