"""Whether an attack's successes still mean what the original did, as far as three models can tell."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from attacktrain.errors import UsageError
from attacktrain.evaluation.victims import load_victim
from attacktrain.models.language_model import load_language_model
from attacktrain.models.sentences import load_sentence_encoder
from attacktrain.recipes.kit import SAME_MEANING
from attacktrain.reporting.results import AttackResult
from attacktrain.text import split_words

MOST_PERPLEXITY_RATIO = 10.0
# One edit is lost in a long text's vector, and the judges were trained on sentences.
_PASSAGE_WORDS = 32


class Verdict(NamedTuple):
    similarity: float
    perplexity_ratio: float
    contradicts: bool

    @property
    def valid(self) -> bool:
        fluent = self.perplexity_ratio <= MOST_PERPLEXITY_RATIO
        return self.similarity >= SAME_MEANING and fluent and not self.contradicts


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
        for own in passages:
            similarities, ratios, flags = zip(*[next(measured) for _ in own] or [(1.0, 1.0, False)])
            verdicts.append(Verdict(min(similarities), max(ratios), any(flags)))
        return verdicts

    def _log_perplexities(self, strings: list[str]) -> np.ndarray:
        model = self.language_model
        counts = np.clip([len(ids) for ids in model.ids(strings)], 1, model.most_scored)
        return -model([("", string) for string in strings]) / counts

    def summarise(self, verdicts: Sequence[Verdict], attacked: int) -> dict[str, Any]:
        """`attacked` counts the rows that were not wrong from the start."""
        valid = sum(verdict.valid for verdict in verdicts)
        measured = {}
        if verdicts:
            measured = {
                "mean_similarity": fmean(verdict.similarity for verdict in verdicts),
                "median_perplexity_ratio": median(verdict.perplexity_ratio for verdict in verdicts),
                "contradiction_rate": fmean(verdict.contradicts for verdict in verdicts),
            }
        judges = {"encoder": self.encoder.name, "language_model": self.language_model.name, "nli_model": self.nli.name}
        return {
            **measured,
            "valid_successes": valid,
            "valid_success_rate": valid / attacked if attacked else None,
            "judged_by": judges | {"min_similarity": SAME_MEANING, "max_perplexity_ratio": MOST_PERPLEXITY_RATIO},
        }
