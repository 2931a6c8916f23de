"""The searches that save work: they must find what the plain ones would, within the same constraints."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
from stubs import WeightedWords, attack_rows, demo_rows
from torch import nn
from toys import Bag, hashed_ids

from attacktrain import build_attack, load_victim
from attacktrain.attacks import ModelConstraint
from attacktrain.attacks.constraints import MaxWordsChanged
from attacktrain.attacks.runs import AttackRun
from attacktrain.attacks.searches import GradientSearch, WordImportanceSearch
from attacktrain.attacks.searches.gradient import unverified_edits
from attacktrain.engine import run_all
from attacktrain.text import Text


def passes(word):
    return zlib.crc32(word.encode()) % 3 > 0


class Picky(ModelConstraint):
    def __init__(self):
        self._judged = 0

    async def judge(self, candidates, probe):
        self._judged += len(candidates)
        return [all(passes(new) for _, new in candidate.edits) for candidate in candidates]


def test_judging_last_finds_the_same_texts_with_fewer_judgements():
    found, judged = [], []
    for judge_last in (False, True):
        attack = build_attack("synonyms").with_constraints(picky := Picky())
        attack = replace(attack, search=WordImportanceSearch(judge_last=judge_last))
        found.append([(r.status, r.perturbed) for r in attack_rows(attack, WeightedWords(), demo_rows(count=60))])
        judged.append(picky._judged)
    assert found[0] == found[1] and {"succeeded", "failed"} <= {status for status, _ in found[0]}
    assert judged[1] < judged[0] / 2


@pytest.fixture
def linear_victim():
    """First-order estimates are exact for it."""
    model = Bag()
    model.forward = lambda ids: model.head(model.embedding(ids).sum(1))
    nn.init.zeros_(model.head.bias)
    return load_victim(model, hashed_ids)


def test_the_unverified_round_makes_the_best_edit_at_the_best_words(linear_victim):
    run = AttackRun(build_attack("synonyms"), linear_victim)
    for text, label in demo_rows(count=10):
        probe = run.probe((0, text.lower().replace(",", "").rstrip(".!?"), label))
        candidates, edited = run_all([probe.proposals(probe.original), unverified_edits(probe, 0.2)])
        logits = linear_victim.scores([probe.original.content, *(candidate.content for candidate in candidates)])
        gains = (logits[1:] - logits[0]) @ np.array([1, -1] if label else [-1, 1])
        best = {}
        for i in np.argsort(-gains):
            if gains[i] > 0:
                best.setdefault(*candidates[i].edits[0])
        expected = dict(list(best.items())[: int(np.ceil(0.2 * len(edited.words)))])
        assert {slot: edited.words[slot] for slot in edited.changed} == expected and probe.queries == 0


def test_unverified_edits_obey_every_constraint(linear_victim):
    run = AttackRun(build_attack("synonyms").with_constraints(Picky(), MaxWordsChanged(3)), linear_victim)
    texts = run_all(unverified_edits(run.probe((0, *row)), 1.0) for row in demo_rows(count=30))
    assert max(len(text.changed) for text in texts) == 3
    assert all(passes(text.words[slot]) for text in texts for slot in text.changed)


@pytest.mark.parametrize("repeats", [1, 12])
def test_swift_keeps_most_of_greedy_searchs_successes_for_a_fraction_of_the_queries(bert_folder, repeats):
    rows = [(" ".join([text] * repeats), label) for text, label in demo_rows(count=40 if repeats == 1 else 4)]
    attack, victim = build_attack("synonyms"), load_victim(bert_folder)
    greedy, swift = (attack_rows(a, victim, rows) for a in (attack, replace(attack, search=GradientSearch())))
    won = [sum(result.status == "succeeded" for result in results) for results in (greedy, swift)]
    assert won[1] >= 0.9 * won[0] > 0
    assert sum(result.queries for result in swift) < sum(result.queries for result in greedy) / 3


def test_swift_takes_back_the_edits_that_it_does_not_need(linear_victim):
    texts = [
        " ".join(text.lower().replace(",", "").rstrip(".!?") for text, _ in demo_rows()[i : i + 20]) for i in (0, 20)
    ]
    rows = [(text, int(linear_victim.scores([text]).argmax())) for text in texts]
    attack = replace(build_attack("synonyms"), search=GradientSearch(words_per_edit=10))
    for result in attack_rows(attack, linear_victim, rows):
        assert result.status == "succeeded"
        original, edits = Text(result.original), {change.start: change.new for change in result.changes}
        made = {slot: edits[start] for slot, (start, _) in enumerate(original.spans) if start in edits}
        one_fewer = [original.edit({s: new for s, new in made.items() if s != left_out}).content for left_out in made]
        assert (linear_victim.scores(one_fewer).argmax(1) == result.label).all()


@pytest.mark.parametrize("budget", [None, 3, 8])
def test_swift_reports_only_admitted_texts_with_their_own_scores(linear_victim, budget):
    attack = replace(build_attack("synonyms").with_constraints(Picky(), MaxWordsChanged(3)), search=GradientSearch())
    results = attack_rows(attack, linear_victim, demo_rows(count=40), query_budget=budget)
    assert any(result.status == "succeeded" for result in results)
    for result in results:
        (logits,) = linear_victim.scores([result.perturbed])
        assert result.perturbed_score == pytest.approx(logits[1 - result.label] - logits[result.label], abs=1e-4)
        assert len(result.changes) <= 3 and all(passes(change.new) for change in result.changes)
        assert result.queries <= (budget or 100)
