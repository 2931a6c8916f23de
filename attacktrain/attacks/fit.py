"""How well a swap fits its sentence: the share of people who would accept it, as estimated from Swords."""

from __future__ import annotations

import gc
import json
import math
from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attacktrain.attacks.parts import Part
from attacktrain.engine import Request, Runner
from attacktrain.models.helpers.sentences import DEFAULT_ENCODER
from attacktrain.models.helpers.substitutes import MOST_RANKED, Passage, Ranking, SubstituteModel, WordVectors
from attacktrain.text import Text, grammar, split_words
from attacktrain.text.lexicon import load_lexicon
from attacktrain.text.phrases import without_article
from attacktrain.text.wordlists import are_antonyms, load_stopwords

__all__ = ["FitScorer", "Swap", "WordInContext", "load_fit_scorer"]

CALIBRATION_FILE = Path(__file__).with_name("tables") / "fit.json"
MASKED_LM = "distilbert/distilbert-base-uncased"
MIN_FIT = 0.34
"""What `faithful` and the validity judge ask of a swap; see docs/meaning.md."""
_PASSAGE_WORDS = 64
_REMEMBERED_PASSAGES, _REMEMBERED_WORDS = 1024, 50_000
_PROPOSED = 40


class WordInContext(NamedTuple):
    word: str
    """In lower case."""
    tag: str
    ranking: Ranking | None


Swap = tuple[WordInContext, str]


@cache
def calibration() -> dict[str, Any]:
    """The fitted numbers, which `scripts/calibrate_fit.py` writes."""
    return json.loads(CALIBRATION_FILE.read_text(encoding="utf-8"))


class FitScorer(Part):
    """Scores swaps from 0 to 1 against the original text. It is for English, and its two models are fixed."""

    def __init__(self, device: str | None = None) -> None:
        self._model = SubstituteModel(MASKED_LM, device)
        self._vectors = WordVectors(DEFAULT_ENCODER, device)
        self._passages: dict[Hashable, Any] = {}
        self._words: dict[Hashable, Any] = {}
        self.fit_score = f"swords-1, from {self._model.name} and {DEFAULT_ENCODER}"

    def release(self) -> None:
        """Frees the masked LM's memory until it is needed again."""
        self._model.release()
        gc.collect()

    async def read(self, string: str) -> dict[tuple[int, int], WordInContext]:
        """Each word of a string, by its span. A long string is read in even passages."""
        spans = split_words(string)
        if not spans:
            return {}
        words = [string[start:end].lower() for start, end in spans]
        size = math.ceil(len(spans) / math.ceil(len(spans) / _PASSAGE_WORDS))
        cuts = [0, *(start for start, _ in spans[size::size]), len(string)]
        passages = []
        for number, (first, last) in enumerate(pairwise(cuts)):
            part = slice(number * size, (number + 1) * size)
            wanted = (span for span, word in zip(spans[part], words[part]) if word not in load_stopwords())
            passages.append(Passage(string[first:last], tuple((start - first, end - first) for start, end in wanted)))
        answers = await _remembered(self._passages, _REMEMBERED_PASSAGES, self._model, passages, size)
        rankings = {
            (first + start, first + end): ranking
            for first, passage, of_passage in zip(cuts, passages, answers)
            for (start, end), ranking in zip(passage.spans, of_passage)
        }
        tags = grammar.tag(words)
        return {span: WordInContext(word, tag, rankings.get(span)) for span, word, tag in zip(spans, words, tags)}

    def proposals(self, old: WordInContext) -> list[str]:
        """The masked LM's likeliest words that share a WordNet neighbour with the word, and do not oppose it."""
        likeliest = () if old.ranking is None else map(self._model.word_of, old.ranking.ids[:_PROPOSED].tolist())
        return [new for new in likeliest if _may_propose(old.word, new)]

    async def features(self, swaps: Sequence[Swap]) -> list[dict[str, float]]:
        return [{"cosine": cosine, **self._cheap(*swap)} for swap, cosine in zip(swaps, await self._cosines(swaps))]

    async def _cosines(self, swaps: Sequence[Swap]) -> list[float]:
        words = list(dict.fromkeys(word for old, new in swaps for word in (old.word, new)))
        vectors = dict(zip(words, await _remembered(self._words, _REMEMBERED_WORDS, self._vectors, words, 3)))
        return [float(vectors[old.word] @ vectors[new]) for old, new in swaps]

    def _cheap(self, old: WordInContext, new: str) -> dict[str, float]:
        return _relation(old.word, new) | self._context(old, new)

    def _context(self, old: WordInContext, new: str) -> dict[str, float]:
        token = self._model.token_of(new)
        found = {old.tag.lower(): 1.0}
        if token is not None:  # BERT's vocabulary is in order of frequency.
            found |= {"one_token": 1.0, "rarity": math.log(max(token, 1000) / 30_000)}
        if token is not None and old.ranking is not None:
            ids, scores = old.ranking
            places = np.flatnonzero(ids == token)
            rank = int(places[0]) if len(places) else len(ids) - 1
            found |= {"ranked": 1.0, "log_rank": math.log((1 + rank) / MOST_RANKED)}
            found["likelihood"] = max(0.0, 20 + float(scores[rank]))
            found["lead"] = max(0.0, 10 + float(scores[max(rank, 1)]) - float(scores[1]))
        return found

    async def scores(self, swaps: Sequence[Swap]) -> list[float]:
        """For each (word in its context, lower-case replacement), the estimated share of raters who accept it."""
        return [1 / (1 + math.exp(-_logit(row))) for row in await self.features(swaps)]

    async def fits(self, swaps: Sequence[Swap], least: float) -> list[bool]:
        """Whether each scores at least this. The encoder is asked only where the cosine could change the verdict."""
        if not 0 < least < 1:
            return [least <= 0] * len(swaps)
        weight = calibration()["weights"]["cosine"]
        needed = [(math.log(least / (1 - least)) - _logit(self._cheap(*swap))) / weight for swap in swaps]
        in_doubt = [at for at, cosine in enumerate(needed) if abs(cosine) <= 1]
        cosines = dict(zip(in_doubt, await self._cosines([swaps[at] for at in in_doubt])))
        return [cosines.get(at, 0.0) >= cosine for at, cosine in enumerate(needed)]

    async def edits_fit(self, original: Text, edits: Sequence[tuple[int, str]], least: float) -> list[bool]:
        """The same for (slot, new word). What is not one word for another never fits."""
        swaps = await self.as_swaps(original, edits)
        verdicts = dict(zip(swaps, await self.fits(list(swaps.values()), least)))
        return [verdicts.get(edit, least <= 0) for edit in edits]

    async def as_swaps(self, original: Text, edits: Sequence[tuple[int, str]]) -> dict[tuple[int, str], Swap]:
        """Those of the (slot, new word) that put one word for another."""
        contexts = [await self.read(string) for string in original.fields] if edits else []
        swaps = {}
        for slot, new in edits:
            (start, end), article = original.spans[slot], without_article(original.words[slot])[0]
            if new and (old := contexts[original.field_of(slot)].get((start + len(article), end))):
                swaps[slot, new] = old, without_article(new)[1].lower()
        return swaps


def _logit(features: dict[str, float]) -> float:
    weights = calibration()["weights"]
    return calibration()["bias"] + sum(weights.get(name, 0.0) * value for name, value in features.items())


async def _remembered(
    known: dict[Hashable, Any], most: int, runner: Runner, items: Sequence[object], weight: int
) -> Any:
    """The runner's answers. The attacks of a suite, and the epochs of a run, ask about the same rows."""
    answers = {item: known[item] for item in items if item in known}
    new = [item for item in dict.fromkeys(items) if item not in answers]
    answers.update(zip(new, await Request(runner, new, weight)))
    known.update(answers)
    for oldest in list(islice(known, len(known) - most + most // 8)) if len(known) > most else ():
        del known[oldest]
    return [answers[item] for item in items]


@lru_cache(maxsize=1 << 16)
def _relation(old: str, new: str) -> dict[str, float]:
    """Always by the shipped lexicon, so that a swap has one score wherever it came from."""
    forward, back = load_lexicon().neighbours(old), load_lexicon().neighbours(new)
    return {
        "listed": new in forward,
        "listed_early": 1 / (1 + forward.index(new)) if new in forward else 0.0,
        "listed_back": old in back,
        "shared_neighbours": math.log1p(len(set(forward).intersection(back))),
    }


@lru_cache(maxsize=1 << 16)
def _may_propose(old: str, new: str) -> bool:
    """A masked LM likes a word's opposites and its own other forms as much as its synonyms."""
    if not new.isalpha() or new in load_stopwords() or new.startswith(old[:4]) or old.startswith(new[:4]):
        return False
    forward, back = load_lexicon().neighbours(old), load_lexicon().neighbours(new)
    if old not in back and set(forward).isdisjoint(back):
        return False
    return not any(are_antonyms(a, b) for a, others in ((old, (new, *back)), (new, forward)) for b in others)


@lru_cache(maxsize=2)
def load_fit_scorer(device: str | None = None) -> FitScorer:
    """One shared scorer, so that a text is read once however many attacks meet it."""
    return FitScorer(device)
