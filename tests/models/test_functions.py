"""A user's function as the victim."""

import asyncio
import math

import numpy as np
import pytest
from stubs import WeightedWords, attack_rows, demo_rows

from attacktrain import AttackArgs, Attacker, RunError, build_attack, engine
from attacktrain.models import FunctionVictim
from attacktrain.models.victims import calls

ROWS = [(text, 1) for text, _ in demo_rows(count=40)]


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(engine, "sleep", taken.append)
    monkeypatch.setattr(calls, "RETRY_PAUSE", 0)
    return taken


def looking_up(table):
    return FunctionVictim(lambda texts: [table[text] for text in texts])


def test_rounded_probabilities_are_probabilities():
    victim = looking_up({"a": [0.9, 0.05, 0.05], "b": [0.9, 0.05, 0.049], "c": [0.33, 0.33, 0.33]})
    assert [victim.scores([text])[0, 0] for text in "abc"] == pytest.approx([math.log(p) for p in (0.9, 0.9, 0.33)])


def test_logits_that_happen_to_sum_to_one_stay_logits():
    victim = looking_up({"a": [2.0, -1.5], "b": [0.25, 0.75]})
    assert victim.scores(["a", "b"])[1].tolist() == victim.scores(["b"])[0].tolist() == [0.25, 0.75]


def test_a_function_of_pairs_is_attacked():
    def model(pairs):
        return [[0.5, 2.0 * ("good" in second)] for _, second in pairs]

    rows = [{"premise": "A film", "hypothesis": "It is good", "label": 1}]
    (result,) = Attacker("synonyms", rows, AttackArgs(silent=True), model=model).attack_dataset()
    assert result.status == "succeeded" and result.perturbed[0] == "A film"


@pytest.mark.parametrize("in_a_notebook", [False, True])
def test_an_async_function_finds_the_same_with_its_calls_side_by_side(in_a_notebook):
    running, most, loops = set(), [], set()

    async def model(texts):
        running.add(asyncio.current_task())
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0)
        most.append(len(running))
        running.remove(asyncio.current_task())
        return WeightedWords(bias=2.5)(texts)

    def attack():
        return attack_rows(build_attack("synonyms"), FunctionVictim(model, batch_size=4), ROWS)

    async def cell():
        return attack()

    found = asyncio.run(cell()) if in_a_notebook else attack()
    assert found == attack_rows(build_attack("synonyms"), WeightedWords(bias=2.5), ROWS)
    assert max(most) == 16 and len(loops) == 1


def test_calls_that_fail_now_and_then_cost_only_their_own_texts_and_are_reported(caplog):
    steady, sent, failed = WeightedWords(bias=2.5), [], []

    def flaky(texts):
        sent.append(len(texts))
        if len(sent) % 10 == 0:
            failed.append(len(texts))
            raise ConnectionError
        return WeightedWords(bias=2.5)(texts)

    victim = FunctionVictim(flaky, num_outputs=2, batch_size=8)
    attacker = Attacker("synonyms", ROWS, AttackArgs(silent=True), model=victim)
    assert attacker.attack_dataset() == attack_rows(build_attack("synonyms"), steady, ROWS)
    profile = attacker.summary()["profile"]
    assert profile["texts_sent"] == sum(sent) == len(steady.asked) + sum(failed)
    assert profile["failed_calls"] == len(failed) > 0 and "failed and were made again" in caplog.text


def test_a_function_that_is_down_is_asked_a_few_times_with_growing_pauses(pauses):
    asked = []

    def down(texts):
        asked.append(texts)
        raise ConnectionError("no answer")

    results = attack_rows(build_attack("synonyms"), down, [("good", 1)] * 256)
    assert {result.error for result in results} == {"ConnectionError: no answer"}
    assert len(asked) == 12 and np.allclose(pauses, [0.05, 0.1, 0.2, 0.4, 0.8])
    with pytest.raises(RunError, match="ConnectionError: no answer"):
        Attacker("synonyms", ROWS, AttackArgs(silent=True), model=down).attack_dataset()
