"""Whether an attack's successes still mean what the original did.

Each swap must fit its sentence. But `faithful` asks that itself, so three other models, which no fit score sees, judge
the swaps of a passage together. Their verdict is calibrated on people's ratings; see docs/meaning.md.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise
from statistics import fmean, median
from typing import Any, NamedTuple, get_args

import numpy as np
from rapidfuzz.distance import DamerauLevenshtein
from scipy.special import expit, logsumexp

from attacktrain.attacks import Attack, Probe
from attacktrain.attacks.constraints import NotAWord
from attacktrain.attacks.fit import CALIBRATION_FILE, MIN_FIT, FitScorer, load_fit_scorer
from attacktrain.engine import run_all
from attacktrain.errors import UsageError
from attacktrain.evaluation.victims import load_victim
from attacktrain.models.helpers.language_model import load_language_model
from attacktrain.models.helpers.sentences import load_sentence_encoder
from attacktrain.recipes import build_attack
from attacktrain.recipes.kit import SAME_MEANING
from attacktrain.reporting.results import AttackResult, Change
from attacktrain.text import Text, split_words
from attacktrain.text.phrases import fixed_spans, without_article
from attacktrain.text.text import EverydayKind
from attacktrain.text.wordlists import are_antonyms, is_negation

MOST_PERPLEXITY_RATIO = 10.0
MIN_ACCEPTANCE = 0.3
ACCEPTANCE_FILE = CALIBRATION_FILE.with_name("acceptance.json")
_MOST_TYPOS = 0.1
# One edit is lost in a long text's vector, and the judges were trained on sentences.
_PASSAGE_WORDS = 32


class Verdict(NamedTuple):
    similarity: float
    perplexity_ratio: float
    contradicts: bool
    fit: float = 1.0
    """Of the worst edit. A readable typo has 1, and a broken name or phrase 0."""
    acceptance: float = 1.0
    """The share of people who would accept the worst passage's swaps, by the other judges. A contradiction has 0."""

    @property
    def valid(self) -> bool:
        return self.fit >= MIN_FIT and self.acceptance >= MIN_ACCEPTANCE


class Measures(NamedTuple):
    """What the three judges say of a passage before and after its edits."""

    similarity: float
    perplexity_ratio: float
    contradicts: bool
    contradiction_odds: float
    """As a logarithm."""
    likelihood_gain: float
    """In log-probability."""

    def features(self, swaps: int) -> dict[str, float]:
        """The calibration is on single swaps, so what adds up over several is shared among them."""
        distance = math.log(max(1e-4, (1 - self.similarity) / swaps))
        return {
            "distance": distance,
            "likelihood": self.likelihood_gain / swaps,
            "contradiction": self.contradiction_odds,
        }

    def acceptance(self, swaps: int) -> float:
        fitted = _calibration()
        logit = fitted["bias"] + sum(fitted["weights"][name] * value for name, value in self.features(swaps).items())
        return 0.0 if self.contradicts else float(expit(logit))


@cache
def _calibration() -> dict[str, Any]:
    """`scripts/calibrate_validity.py` writes it."""
    return json.loads(ACCEPTANCE_FILE.read_text(encoding="utf-8"))


@cache
def _everyday() -> Attack:
    return build_attack("everyday", perturbation=",".join(get_args(EverydayKind)))


async def other_than_habits(result: AttackResult) -> list[Change]:
    """The changes, less those that `everyday` makes to the way of writing. These keep the meaning by their rules."""
    text = Text(result.original, splitter=_everyday().splitter)
    proposals = await Probe(_everyday(), None, text, result.label, 0).proposals(text)
    habits = {(text.field_of(slot), *text.spans[slot], new) for each in proposals for slot, new in each.edits}
    return [change for change in result.changes if (change.field, change.start, change.end, change.new) not in habits]


def is_readable_typo(old: str, new: str) -> bool:
    """As the recipe `typos` makes them: one slip inside a word of five letters or more, which spells no other word."""
    inner = len(old) >= 5 and (old[0], old[-1]) == (new[:1], new[-1:]) and " " not in new
    return inner and DamerauLevenshtein.distance(old, new) == 1 and NotAWord().allows_swap(old, new)


async def worst_fit(scorer: FitScorer, result: AttackResult) -> float:
    fields = (result.original,) if isinstance(result.original, str) else result.original
    swaps, typos = [], 0
    for change in await other_than_habits(result):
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


async def _with_swaps_alone(result: AttackResult) -> AttackResult:
    """A language model finds any typo unlikely, though a reader passes over it."""
    return replace(result, changes=[c for c in await other_than_habits(result) if not is_readable_typo(c.old, c.new)])


def edited_passages(result: AttackResult) -> Iterator[tuple[str, str]]:
    """Each field is cut into even passages; those with an edit come as (before, after)."""
    return (pair for pair, _ in _counted_passages(result))


def _counted_passages(result: AttackResult) -> Iterator[tuple[tuple[str, str], int]]:
    fields = (result.original,) if isinstance(result.original, str) else result.original
    for index, string in enumerate(fields):
        changes = [change for change in result.changes if change.field == index]
        starts = [start for start, _ in split_words(string)]
        size = math.ceil(len(starts) / math.ceil(len(starts) / _PASSAGE_WORDS)) if starts else 1
        cuts = [cut for cut in starts[size::size] if not any(c.start < cut < c.end for c in changes)]
        for start, end in pairwise([0, *cuts, len(string)]):
            after = before = string[start:end]
            inside = [change for change in changes if start <= change.start < end]
            for change in reversed(inside):
                after = after[: change.start - start] + change.new + after[change.end - start :]
            if after != before:
                yield (" ".join(before.split()), " ".join(after.split())), len(inside)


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
        self.names = [encoder, language_model, nli_model]

    @property
    def is_calibrated(self) -> bool:
        """The calibration holds for the default models alone. Others describe a success, and decide nothing."""
        return self.names == _calibration()["judges"]

    def verdicts(self, successes: Sequence[AttackResult]) -> list[Verdict]:
        """A text is as valid as its worst passage."""
        passages = [list(edited_passages(result)) for result in successes]
        swapped = [list(_counted_passages(result)) for result in run_all(map(_with_swaps_alone, successes))]
        swapped = swapped if self.is_calibrated else [[] for _ in successes]
        pairs = list(dict.fromkeys([*chain(*passages), *(pair for pair, _ in chain(*swapped))]))
        measured = dict(zip(pairs, self.measure(pairs)))
        verdicts = []
        fits = run_all(worst_fit(self.scorer, result) for result in successes)
        for edited, swaps, fit in zip(passages, swapped, fits):
            similarities, ratios, flags = zip(*[measured[pair][:3] for pair in edited] or [(1.0, 1.0, False)])
            acceptance = min((measured[pair].acceptance(count) for pair, count in swaps), default=1.0)
            verdicts.append(Verdict(min(similarities), max(ratios), any(flags), fit, acceptance))
        return verdicts

    def measure(self, pairs: list[tuple[str, str]]) -> list[Measures]:
        """For each (before, after)."""
        if not pairs:
            return []
        (before, old_tokens), (after, new_tokens) = (self._likelihoods(list(side)) for side in zip(*pairs))
        logits, at = np.asarray(self.nli.scores(pairs)), self._contradiction
        odds = logits[:, at] - logsumexp(np.delete(logits, at, 1), 1)
        ratios = np.exp(before / old_tokens - after / new_tokens)
        columns = self.encoder(pairs), ratios, logits.argmax(1) == at, odds, after - before
        return list(map(Measures, *(column.tolist() for column in columns)))

    def _likelihoods(self, strings: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each string's log-probability, and the tokens that it is of."""
        model = self.language_model
        counts = np.clip([len(ids) for ids in model.ids(strings)], 1, model.most_scored)
        return model([("", string) for string in strings]), counts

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
            "verdicts": [{"index": row, "valid": found.valid, **found._asdict()} for row, found in by_row.items()],
            "judged_by": {"fit_score": self.scorer.fit_score, "min_fit": MIN_FIT}
            | judges
            | ({"min_acceptance": MIN_ACCEPTANCE} if self.is_calibrated else {})
            | {"min_similarity": SAME_MEANING, "max_perplexity_ratio": MOST_PERPLEXITY_RATIO},
        }
