import copy
import json
import logging
import random

import numpy as np
import pytest
import torch
from stubs import WeightedWords, attack_rows, demo_rows
from torch import nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from attacktrain import AttackArgs, Attacker, RunError, UsageError, build_attack, load_victim, read_results
from attacktrain.attacks import Attack, Search
from attacktrain.attacks.constraints import LabelGuard
from attacktrain.models import FunctionVictim
from attacktrain.text.lexicon import Lexicon

LEXICON = Lexicon.from_mapping({"good": ["fine", "okay"], "film": ["movie"], "great": ["big"]})
WEIGHTS = {"good": 2, "fine": 1, "okay": -0.5, "film": 1, "movie": -1, "great": 1, "big": -1}
SYNONYMS = build_attack("synonyms", lexicon=LEXICON)


def attacker(attack, rows, model, **args):
    return Attacker(attack, rows, AttackArgs(silent=True, **args), model=model)


def test_greedy_search_on_a_worked_example():
    # The original, two deletions, two candidates for "good" and one for "film".
    (result,) = attack_rows(SYNONYMS, WeightedWords(WEIGHTS), [("A good film.", 1)])
    assert (result.status, result.perturbed, result.queries, result.words_changed) == (
        "succeeded",
        "A okay movie.",
        6,
        2,
    )
    assert (result.original_output, result.perturbed_output) == (1, 0)


def test_degenerate_rows_each_get_a_reason():
    rows = [("", 1), (" ", 1), ("?!", 1), ("great", 1), ("plot", 1), ("good", 0)]
    results = attack_rows(SYNONYMS, WeightedWords(WEIGHTS), rows)
    assert [result.stop_reason for result in results] == [
        *["no_editable_words"] * 3,
        "goal_reached",
        "no_candidates",
        "already_wrong",
    ]


def test_a_success_that_does_not_hold_at_full_precision_is_dropped_and_the_search_goes_on():
    victim = FunctionVictim(WeightedWords(WEIGHTS))
    victim.scores = FunctionVictim(WeightedWords(WEIGHTS | {"okay": -5})).scores
    (result,) = attack_rows(SYNONYMS, victim, [("good film", 1)])
    assert result.perturbed == "okay movie"


def test_a_search_cannot_succeed_with_a_text_that_was_not_admitted():
    class Cheat(Search):
        async def search(self, first, probe):
            return (await probe.score([first.text.replace(0, "big")]))[0]._replace(succeeded=True)

    attack = Attack(SYNONYMS.goal, [], SYNONYMS.transformation, Cheat())
    (result,) = attack_rows(attack, WeightedWords(WEIGHTS), [("good", 1)])
    assert (result.status, result.perturbed) == ("failed", "good")


def test_a_crash_is_its_own_outcome():
    def fragile(texts):
        if any("boom" in text for text in texts):
            raise ZeroDivisionError("no")
        return WeightedWords(WEIGHTS)(texts)

    results = attacker(SYNONYMS, [("great", 1), ("great boom", 1), ("great", 1)], fragile).attack_dataset()
    assert [result.status for result in results] == ["succeeded", "errored", "succeeded"]
    assert results[1].error == "ZeroDivisionError: no"
    with pytest.raises(RunError, match="crashed on 10 of 10"):
        attacker(SYNONYMS, [("boom", 1)] * 500, fragile).attack_dataset()


def test_a_score_that_is_not_a_number_is_an_error_and_not_a_win():
    (result,) = attack_rows(SYNONYMS, lambda texts: np.full((len(texts), 2), np.nan), [("good", 0)])
    assert result.status == "errored"


@pytest.mark.parametrize(
    ("lexicon", "model", "message"),
    [
        ({"zzz": ["y"]}, WeightedWords(WEIGHTS), "proposed no candidates"),
        ({"good": ["fine"]}, WeightedWords({}, 1), "constant"),
    ],
)
def test_an_attack_that_can_do_nothing_says_so(lexicon, model, message, caplog):
    with caplog.at_level(logging.WARNING):
        attacker(build_attack("synonyms", lexicon=Lexicon.from_mapping(lexicon)), [("good", 1)], model).attack_dataset()
    assert message in caplog.text


def test_the_label_guard_refuses_antonyms_and_negation_edits():
    lexicon = Lexicon.from_mapping({"unbearable": ["bearable", "awful", "never awful"], "not": ["so"]})
    attack = build_attack("synonyms", lexicon=lexicon, stopwords=[]).with_constraints(LabelGuard())
    model = WeightedWords({}, 1)
    attack_rows(attack, model, [("not unbearable", 1)])
    assert set(model.asked) == {"not unbearable", "not", "not awful"}


def test_the_first_successes_are_first_in_a_seeded_order():
    rows = [("great" if index % 2 else "plot", 1) for index in range(60)]

    def indices(count, seed):
        run = attacker(SYNONYMS, rows, WeightedWords(WEIGHTS), num_successful_examples=count, random_seed=seed)
        return [result.index for result in run.attack_dataset() if result.status == "succeeded"]

    assert indices(3, 0) == indices(9, 0)[:3] != indices(3, 1)


def test_words_that_the_victim_never_sees_cost_no_query(bert_folder):
    words = ["good", "film"] * 1000
    victim = load_victim(bert_folder, max_length=12)
    (result,) = attack_rows(SYNONYMS, victim, [(" ".join(words), int(victim.scores([" ".join(words)])[0].argmax()))])
    assert 11 < result.queries <= 1 + 10 + 15
    assert result.perturbed.split()[10:] == words[10:]


@pytest.mark.parametrize("recipe", ["textfooler", "swift"])
def test_an_attack_leaves_no_trace(bert_folder, recipe):
    model = AutoModelForSequenceClassification.from_pretrained(bert_folder).train()
    model.bert.pooler.eval()
    model.classifier.weight.grad = torch.ones_like(model.classifier.weight)
    tokenizer = AutoTokenizer.from_pretrained(bert_folder)
    modes_seen = set()
    model.dropout.register_forward_hook(lambda module, *_: modes_seen.add(module.training))

    def snapshot():
        gradients = [None if p.grad is None else p.grad.sum().item() for p in model.parameters()]
        streams = (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist())
        flags = [p.requires_grad for p in model.parameters()] + [part.training for part in model.modules()]
        return flags, gradients, streams, tokenizer.backend_tokenizer.to_str()

    attack = build_attack(recipe)
    before, weights = snapshot(), copy.deepcopy(model.state_dict())
    run = Attacker(attack, demo_rows(count=4), AttackArgs(silent=True), model=model, tokenizer=tokenizer)
    assert any(result.status == "succeeded" for result in run.attack_dataset())
    assert snapshot() == before
    assert modes_seen == {False}
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)


class UnmaskedMean(nn.Module):
    """Feels its padding, and may not be moved."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 2)

    def forward(self, ids):
        return self.embedding(ids).mean(1)

    def to(self, *args, **kwargs):
        raise AssertionError("a placed model was moved")


def hashed(texts):
    rows = [[1 + sum(map(ord, word)) % 49 for word in text.split()] for text in texts]
    return [row + [0] * (max(map(len, rows)) - len(row)) for row in rows]


def test_a_plain_module_gets_the_scores_that_it_gives_each_text_alone():
    model, texts = UnmaskedMean(), [text for text, _ in demo_rows(count=30)]
    alone = torch.cat([model(torch.tensor(hashed([text]))) for text in texts]).detach()
    np.testing.assert_allclose(load_victim(model, hashed).scores(texts), alone, atol=1e-6)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_exported_successes_hold_when_scored_alone_by_a_reloaded_model(bert_folder, tmp_path, suffix):
    path = tmp_path / f"results.{suffix}"
    results = attacker("textfooler", demo_rows(count=12), bert_folder, output=str(path)).attack_dataset()
    assert list(read_results(path)) == results
    model = AutoModelForSequenceClassification.from_pretrained(bert_folder)
    tokenizer = AutoTokenizer.from_pretrained(bert_folder)
    successes = [result for result in results if result.status == "succeeded"]
    assert len(successes) >= 5
    for result in successes:
        assert model(**tokenizer(result.perturbed, return_tensors="pt")).logits.argmax() != result.label
    made_by = json.loads((tmp_path / f"results.{suffix}.settings.json").read_text())["made_by"]
    assert (made_by["model"], made_by["max_length"], made_by["lexicon"]) == (bert_folder, 512, "wordnet-1")


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_a_torn_result_file_resumes_to_the_same_bytes(tmp_path, suffix):
    rows = [(f"=good film\n{index}", 1) for index in range(600)]
    path = tmp_path / f"results.{suffix}"
    attacker(SYNONYMS, rows, WeightedWords(WEIGHTS), output=str(path)).attack_dataset()
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2 + 7])

    with pytest.raises(UsageError, match="resume=True"):
        attacker(SYNONYMS, rows, WeightedWords(WEIGHTS), output=str(path)).attack_dataset()
    with pytest.raises(UsageError, match="query_budget was None and is now 5"):
        attacker(SYNONYMS, rows, WeightedWords(WEIGHTS), output=str(path), resume=True, query_budget=5).attack_dataset()
    model = WeightedWords(WEIGHTS)
    resumed = attacker(SYNONYMS, rows, model, output=str(path), resume=True)
    assert len(resumed.attack_dataset()) == resumed.summary()["succeeded"] == 600
    assert path.read_bytes() == whole
    assert "=good film\n255" not in model.asked
    assert "=good film\n256" in model.asked


def test_the_report_cannot_carry_control_characters():
    run = attacker(SYNONYMS, [("great \x1b[2J\u202e", 1)], WeightedWords(WEIGHTS))
    run.attack_dataset()
    assert "[great → big] \\x1b[2J\\u202e" in run.report()
