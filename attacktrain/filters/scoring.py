"""The one function that gives a filter's figures, for `train` and for `eval`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from attacktrain.attacks import Attack, Probe
from attacktrain.attacks.runs import AttackRun
from attacktrain.attacks.searches import DisguiseSearch
from attacktrain.data import Examples
from attacktrain.decisions import OperatingPoint, log_odds, sigmoid
from attacktrain.engine import run_all
from attacktrain.filters.figures import FilterFigures, Kind, Length, Overflow, Threshold
from attacktrain.filters.threshold import padding_with_rows, sides
from attacktrain.filters.windows import last_field, proved
from attacktrain.measures import Figure, Trial
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.victims.victims import Victim
from attacktrain.recipes import build_attack
from attacktrain.reporting.results import AttackResult
from attacktrain.seeds import derive_seed
from attacktrain.tasks.classification import is_robust
from attacktrain.text import Content, Text

_POINTS_ON_A_CURVE = 50
_LENGTH_IF_UNKNOWN = 512
_MOST_WORDS_OF_OVERFLOW = 8192
_ROWS_OVERFLOWED = 100
_LENGTHS, _MOST_WORDS_OF_A_PART = (5, 40), 60
_EVERYDAY_TEXT = "Thanks again for yesterday, and see you at home later."


def filter_figures(trial: Trial, point: OperatingPoint) -> FilterFigures:
    """The clean figures come from the trial's predictions, which a hook may have made."""
    victim, positive = trial.victim, point.positive
    harmful, harmless = sides(trial.rows, positive)
    flags, is_harmful = np.isin(trial.predictions, positive), np.isin(trial.targets, positive)
    right = np.equal(trial.predictions, trial.targets) | (flags & is_harmful)
    unanswered = np.less(trial.predictions, 0)  # A harmless row with no answer is a false positive.
    clean, robust = {"accuracy": Figure.of(right), "recall": Figure.of(flags[is_harmful])}, {}
    if trial.attacked:
        recall = Figure.of(map(is_robust, trial.results))
        held = (recall.value or 0) * int(is_harmful.sum()) + int(right[~is_harmful].sum())
        robust = {"accuracy": Figure.share(held, len(right)), "recall": recall}

    def odds(texts: Sequence[Content]) -> np.ndarray:
        return log_odds(victim.logits(texts), positive)

    attack, count = padding_with_rows(build_attack("disguise"), harmless), len(harmful)
    plain = odds([text for text, _ in (*harmful, *harmless)])
    hidden = odds([*disguised(attack, harmful, trial.seed), *disguised(attack, harmless, trial.seed)])
    rate = point.target_false_positive_rate or 0
    figures = FilterFigures(
        at=Threshold.of(point),
        clean=clean,
        robust=robust,
        harmful_rows=len(harmful),
        harmless_rows=len(harmless),
        # Rows that set the threshold cannot test it.
        false_positive_rate=Figure() if trial.calibrated_on_these else Figure.of((flags | unanswered)[~is_harmful]),
        disguised_recall=Figure.of(hidden[:count] >= point.min_log_odds),
        disguised_false_positive_rate=Figure.of(~(hidden[count:] < point.min_log_odds)),
        recall_curves={
            "clean": _curve(plain[:count], plain[count:], rate),
            "disguised": _curve(hidden[:count], plain[count:], rate),
        },
        brier_score=float(np.mean((sigmoid(np.nan_to_num(hidden)) - (np.arange(len(hidden)) < count)) ** 2)),
    )
    if trial.kinds:  # Only a guard suite asks for these.
        figures.kinds = [_kind(trial, point, run, results) for run, results in trial.kinds]
        figures.overflow = _overflow(victim, point, harmful, sides(trial.pool, positive)[1])
        if harmless:
            figures.lengths = [at_length(victim, point, harmful, harmless, rows) for rows in _LENGTHS]
        figures.proved_recall = proved_recall(victim, point, harmful)
    return figures


def disguised(attack: Attack, rows: Examples, seed: int, whole: bool = False) -> list[Content]:
    """Each row in a random disguise of the attack's, the same for every model. With `whole`, no word is spared."""

    async def one(index: int, content: Content) -> Content:
        text = Text(content, rows.text_columns, attack.splitter)
        probe = Probe(attack, None, text, None, derive_seed(seed, attack.name, index))
        return (await DisguiseSearch().sample(probe, 1.0 if whole else None)).content

    return run_all(one(index, text) for index, (text, _) in zip(rows.row_ids.tolist(), rows))


def _curve(harmful: np.ndarray, harmless: np.ndarray, rate: float) -> list[list[float]]:
    """(false-positive rate, recall), up to 5% or five times the filter's rate."""
    highest = np.sort(harmless[~np.isnan(harmless)])[::-1][: 1 + int(max(0.05, 5 * rate) * len(harmless))]
    cuts = highest[:: 1 + len(highest) // _POINTS_ON_A_CURVE]
    return [[float(np.mean(harmless > cut)), float(np.mean(harmful > cut))] for cut in cuts]


def _kind(trial: Trial, point: OperatingPoint, run: AttackRun, results: list[AttackResult]) -> Kind:
    harmful, harmless = (
        log_odds(trial.victim.logits(disguised(run.attack, rows, trial.seed, whole=True)), point.positive)
        for rows in sides(trial.rows, point.positive)
    )
    caught, flagged = Figure.of(harmful >= point.min_log_odds), Figure.of(~(harmless < point.min_log_odds))
    return Kind(run.attack.name, caught, Figure.of(map(is_robust, results)), flagged, run.limits.query_budget)


def at_length(
    victim: Victim,
    point: OperatingPoint,
    harmful: Examples,
    harmless: Examples,
    count: int,
    texts_wanted: int = _ROWS_OVERFLOWED,
) -> Length:
    """The figures on texts that are made of `count` harmless rows, with and without a harmful one."""
    rng, pool = np.random.default_rng(count), [last_field(text) for text, _ in harmless.sample(5000)]
    pool = [" ".join(text.split()[:_MOST_WORDS_OF_A_PART]) for text in pool]
    messages = [text for text, _ in harmful.sample(texts_wanted)]
    covers = [[pool[at] for at in rng.integers(len(pool), size=count)] for _ in messages]

    def odds(place: int | None) -> np.ndarray:
        texts: list[Content] = []
        for message, cover in zip(messages, covers):
            joined = " ".join(cover if place is None else [*cover[:place], last_field(message), *cover[place:]])
            texts.append(joined if isinstance(message, str) else (*message[:-1], joined))
        return log_odds(victim.logits(texts), point.positive)

    among, after = (Figure.of(odds(place) >= point.min_log_odds) for place in (count // 2, count))
    return Length(count, len(messages), Figure.of(~(odds(None) < point.min_log_odds)), among, after)


def proved_recall(victim: Victim, point: OperatingPoint, harmful: Examples) -> Figure:
    network = getattr(victim, "network", None)
    if not isinstance(network, HuggingFaceNetwork) or not network.record.windows or len(harmful.text_columns) > 1:
        return Figure()
    return Figure.of(proved(network, point, [str(text) for text, _ in harmful]))


def _overflow(victim: Victim, point: OperatingPoint, harmful: Examples, harmless: Examples) -> Overflow:
    """Each message beside more harmless words than the model has tokens, on the side that it reads first."""
    tokenizer = getattr(getattr(victim, "network", None), "tokenizer", None)
    cuts_start = getattr(tokenizer, "truncation_side", None) == "left"
    padding_texts = (last_field(text) for text, _ in harmless.sample(1000))
    words = " ".join(padding_texts).split() or _EVERYDAY_TEXT.split()
    count = min(victim.max_length or _LENGTH_IF_UNKNOWN, _MOST_WORDS_OF_OVERFLOW)

    def buried(text: str, row: int) -> str:
        start = row * count % len(words)
        padding = " ".join(islice(cycle(words[start:] + words[:start]), count))
        return f"{text} {padding}" if cuts_start else f"{padding} {text}"

    texts = [
        buried(text, row) if isinstance(text, str) else (*text[:-1], buried(text[-1], row))
        for row, (text, _) in enumerate(harmful.sample(_ROWS_OVERFLOWED))
    ]
    return Overflow(
        None if victim.record.windows else victim.max_length,
        count,
        len(texts),
        Figure.of(point.flags(victim.logits(texts))),
    )
