"""A pipeline for each task. Each asks the runner that `eval` asks, and decides as `eval` does."""

from __future__ import annotations

from typing import Any

import numpy as np

from attacktrain.decisions import cutoffs, sigmoid
from attacktrain.models.victims.generative_victims import GenerativeVictim
from attacktrain.serving.base import Answer, Pipeline
from attacktrain.tags import word_spans
from attacktrain.text import Content

_DECISION: Any = object()
"""Stands for a `top_k` that was not given, since None asks for every label."""


class _Labelling(Pipeline):
    takes = ("top_k",)

    def _named(self, scores: np.ndarray, labels: list[list[int]]) -> list[list[Answer]]:
        names = self.network.label_names or [f"LABEL_{number}" for number in range(scores.shape[1])]
        return [
            [{"label": names[at], "score": row[at]} for at in chosen] for row, chosen in zip(scores.tolist(), labels)
        ]


class Classifying(_Labelling):
    """The decision comes first. A filter's may have a probability under 0.5."""

    def _answers(self, texts: list[Content], top_k: int | None = _DECISION) -> list[Any]:
        logits = self.victim.logits(texts)
        decisions, exact = self.record.classes(logits)[:, None], logits.astype(np.float64)
        scores = np.exp(exact - np.logaddexp.reduce(exact, axis=1, keepdims=True))
        if top_k is _DECISION:
            return [answer for (answer,) in self._named(scores, decisions.tolist())]
        np.put_along_axis(exact, decisions, np.inf, axis=1)
        return self._named(scores, np.argsort(-exact, axis=1, kind="stable")[:, :top_k].tolist())

    def cells(self, answer: Answer) -> tuple[Any, ...]:
        return answer["label"], answer["score"]


class GivingLabels(_Labelling):
    """The labels that are above their thresholds, likeliest first."""

    def _answers(self, texts: list[Content], top_k: int | None = _DECISION) -> list[Any]:
        logits = self.victim.logits(texts)
        ranked = np.argsort(-logits, axis=1, kind="stable")
        if top_k is not _DECISION:
            return self._named(sigmoid(logits), ranked[:, :top_k].tolist())
        given = logits > cutoffs(self.record.label_thresholds, logits.shape[1])
        return self._named(sigmoid(logits), [order[marks[order]].tolist() for order, marks in zip(ranked, given)])

    def cells(self, answer: list[Answer]) -> tuple[Any, ...]:
        return [given["label"] for given in answer], [given["score"] for given in answer]


class Scoring(_Labelling):
    columns = ("prediction",)

    def _answers(self, texts: list[Content], top_k: int | None = _DECISION) -> list[Any]:
        answers = self._named(self.victim.logits(texts), [[0]] * len(texts))
        return [answer for (answer,) in answers] if top_k is _DECISION else answers

    def cells(self, answer: Answer) -> tuple[Any, ...]:
        return (answer["score"],)


class Tagging(Pipeline):
    """Whole entities. An entity's score is the mean probability of its words' tags."""

    columns = ("prediction",)

    def _answers(self, texts: list[Content]) -> list[Any]:
        answers = []
        for text, tags in zip(texts, self.victim.exact_scores(texts)):
            spans, entities = word_spans(str(text)), []
            for first, after, kind in tags.entities:
                start, end = spans[first][0], spans[after - 1][1]
                score = float(np.exp(tags.log_probabilities[first:after].max(1)).mean())
                entities.append(
                    {"entity_group": kind, "score": score, "word": text[start:end], "start": start, "end": end}
                )
            answers.append(entities)
        return answers

    def cells(self, answer: list[Answer]) -> tuple[Any, ...]:
        return (answer,)


class Writing(Pipeline):
    columns = ("prediction",)
    victim: GenerativeVictim

    def _answers(self, texts: list[Content]) -> list[Any]:
        return [{"generated_text": text} for text in self.victim.exact_generations(texts)]

    def cells(self, answer: Any) -> tuple[Any, ...]:
        return (answer["generated_text"],)


class Continuing(Writing):
    """transformers gives a list of continuations for each text. They are without the text."""

    def _answers(self, texts: list[Content]) -> list[Any]:
        return [[answer] for answer in super()._answers(texts)]

    def cells(self, answer: Any) -> tuple[Any, ...]:
        return super().cells(answer[0])
