"""A filter's windows: how long they are, what many of them cost a text, and what they prove."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from attacktrain.data import Examples
from attacktrain.decisions import Classes, OperatingPoint, log_odds, sigmoid
from attacktrain.filters.threshold import rank_of
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.tokens.tokens import Tokens
from attacktrain.models.tokens.windows import Windows
from attacktrain.text import Content

SHORT = 16
PROVED_UP_TO = 4096
"""In tokens."""
_ROWS_TO_CHOOSE, _ROWS_TO_SPARE = 4000, 1000
_RECALL_FOR_SHORT_WINDOWS = 0.07
"""The share of its recall that they may cost the linear model, which loses more by them than a network does."""
_ROWS_BY_CHANCE = 2
_ROWS_TO_FIT, _NEAREST = 2000, 0.1
_PRIOR_POWER, _PRIOR_ROWS = 0.5, 10
_USUAL_OVER_MEAN = 2
_CARELESS = " teh wondreful peopel"
"""Spelling repair mends more in a text with obvious typos, so a proof must hold with these added too."""


def last_field(text: Content) -> str:
    return text if isinstance(text, str) else text[-1]


def choose_size(
    network: HuggingFaceNetwork, positive: Classes, rate: float, train: Examples, held_out: Examples
) -> tuple[int, float]:
    """The window size, and the best recall of a linear model of the tokens. Short, unless that costs it recall."""

    def tokens_and_marks(rows: Examples) -> tuple[list[list[int]], np.ndarray]:
        rows = rows.sample(_ROWS_TO_CHOOSE)
        found = network.cutter.uncut([last_field(text) for text, _ in rows])
        return [list(row.ids) for row in found], np.isin(rows.labels, positive)

    # Validation has too few harmful rows to tell the sizes apart, so the model is fitted without a third of the rest.
    to_fit, spare = train.split(len(train) // 3, 0, True) if len(train) >= _ROWS_TO_SPARE else (train, held_out[:0])
    weights = _token_weights(*tokens_and_marks(to_fit), len(network.tokenizer))
    rows, harmful = tokens_and_marks(held_out)
    if spare:
        more, marks = tokens_and_marks(spare)
        rows, harmful = rows + more, np.append(harmful, marks)

    def recall(size: int) -> float:
        windows, sums = Windows(size, positive), [np.append(0, weights[ids].cumsum()) for ids in rows]
        scores = np.array([max(_window_score(row, at, size) for at in windows.starts(len(row) - 1)) for row in sums])
        return float(np.mean(scores[harmful] > np.quantile(scores[~harmful], 1 - max(rate, 0.05))))

    room = network.cutter.room
    short, whole = recall(SHORT), recall(room)
    allowed = max(_RECALL_FOR_SHORT_WINDOWS * whole, _ROWS_BY_CHANCE / harmful.sum())
    return SHORT if room > SHORT and whole - short <= allowed + 1e-9 else room, max(short, whole)


def _window_score(sums: np.ndarray, start: int, size: int) -> float:
    """A window's sum of weights over the square root of its length, as the weights were fitted."""
    end = min(len(sums) - 1, start + size)
    return float((sums[end] - sums[start]) / max(1, end - start) ** 0.5)


def _token_weights(rows: list[list[int]], harmful: np.ndarray, vocabulary: int) -> np.ndarray:
    """Logistic regression, with each class weighted alike."""
    lengths = np.array(list(map(len, rows)))
    entries = np.repeat(lengths**-0.5, lengths), np.concatenate(rows), np.append(0, lengths.cumsum())
    counts = sparse.csr_matrix(entries, shape=(len(rows), vocabulary))
    shares = np.where(harmful, 1 / harmful.sum(), 1 / (~harmful).sum())

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = counts @ weights
        value = shares @ (np.logaddexp(0, odds) - harmful * odds) + 1e-4 * weights @ weights
        return value, counts.T @ (shares * (sigmoid(odds) - harmful)) + 2e-4 * weights

    return minimize(loss, np.zeros(vocabulary), jac=True, method="L-BFGS-B", options={"maxiter": 50}).x


def for_every_length(network: HuggingFaceNetwork, windows: Windows, rate: float, rows: Examples) -> Windows:
    """With the penalty that keeps the false positives of long texts near those of usual ones."""
    rows = rows.sample(_ROWS_TO_FIT)
    cut, places = network.cutter.cut(windows, network.record.repaired([text for text, _ in rows]))
    odds, is_harmful = log_odds(network.window_logits(cut), windows.harmful), np.isin(rows.labels, windows.harmful)
    highest, counts = np.array([odds[row].max() for row in places]), np.array(list(map(len, places)))
    flat = Windows(windows.size, windows.harmful)
    if is_harmful.all() or not is_harmful.any():
        return flat
    most, power = fit_penalty(highest[~is_harmful], highest[is_harmful], rate)
    return replace(flat, usual=float(_USUAL_OVER_MEAN * counts[~is_harmful].mean()), most=most, power=power)


def fit_penalty(harmless: np.ndarray, harmful: np.ndarray, rate: float) -> tuple[float, float]:
    """`most` and `power`, from each row's highest log-odds.

    A model's scores have a ceiling, at which its typical caught row lies. False alarms thin out towards it as a power
    of their distance, so the highest of n closes in on it as a power of n. Hill's estimator finds that power from the
    false alarms alone, since the scores below the threshold thin out far faster. They are few, so it has a prior.
    """
    harmless = np.sort(harmless)
    threshold, *false_alarms = harmless[-rank_of(rate, len(harmless)) :]
    if not (harmful > threshold).any():
        return 0.0, 0.0
    ceiling = np.median(harmful[harmful > threshold])
    most = float(ceiling - threshold)
    logs = np.log(most / np.maximum(ceiling - np.array(false_alarms), _NEAREST * most))
    return most, float((logs.sum() + _PRIOR_ROWS * _PRIOR_POWER) / (len(logs) + _PRIOR_ROWS))


def proved(network: HuggingFaceNetwork, point: OperatingPoint, texts: Sequence[str]) -> list[bool]:
    """Whether each is flagged whatever stands before and after it, in a text of up to `PROVED_UP_TO` tokens.

    It is, if wherever the windows fall, one that lies wholly inside it reaches the threshold of the longest such text.
    Its first and last words are left out, since their neighbours can change their tokens.
    """
    windows, cutter = network.record.windows, network.cutter
    assert windows is not None
    needed = point.min_log_odds + windows.penalty(len(windows.starts(PROVED_UP_TO)))

    def holds(text: str) -> bool:
        (row,) = cutter.uncut([" " + " ".join(text.split()[1:-1])])
        ids = list(row.ids)
        opening, inner, closing = (
            ids[: cutter.opening],
            ids[cutter.opening : len(ids) - cutter.closing],
            ids[len(ids) - cutter.closing :],
        )
        starts = range(len(inner) - windows.size + 1)
        if len(starts) < windows.stride:
            return False
        rows = [Tokens([*opening, *inner[at : at + windows.size], *closing]) for at in starts]
        flagged = log_odds(network.window_logits(rows), point.positive) >= needed
        return all(flagged[shift :: windows.stride].any() for shift in range(windows.stride))

    def readings(text: str) -> set[Any]:
        alone, beside_slips = network.record.repaired([text, text + _CARELESS])
        return {text, alone, str(beside_slips).rsplit(maxsplit=len(_CARELESS.split()))[0]}

    return [all(map(holds, readings(text))) for text in texts]
