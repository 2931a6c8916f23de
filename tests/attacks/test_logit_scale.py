"""A model must not look more robust, or less, because its logits are sharper."""

import pytest
import torch
from offline_models import random_bert
from stubs import attack_rows, demo_rows
from toys import Bag, toy_trainer

from attacktrain import EvalArgs, Trainer, build_attack, evaluate, load_victim
from attacktrain.evaluation import suites

TEXTS = [text for text, _ in demo_rows(count=5)]
TAGS = {"id2label": dict(enumerate(["O", "B-PER", "I-PER"]))}
HEADS = {
    "two classes": ("SequenceClassification", {}),
    "four classes": ("SequenceClassification", {"num_labels": 4}),
    "multi-label": ("SequenceClassification", {"num_labels": 4, "problem_type": "multi_label_classification"}),
    "tagger": ("TokenClassification", TAGS),
}


def victim_of(head, scale):
    model, tokenizer = random_bert(HEADS[head][0], initializer_range=0.4, **HEADS[head][1])
    model.classifier.bias.data[0] = 4.0 * (head == "tagger")  # Most words are O, and so may be swapped.
    for weight in model.classifier.parameters():
        weight.data *= scale
    return load_victim(model, tokenizer, device="cpu")


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("recipe", ["synonyms", "pwws", "pso", "iga", "hotflip"])
def test_an_attack_finds_the_same_texts(head, recipe):
    def found(scale):
        victim, attack = victim_of(head, scale), build_attack(recipe)
        goal = attack.against(victim).goal
        rows = [(text, goal.report(output)) for text, output in zip(TEXTS, victim.scores(TEXTS))]
        return [(r.status, r.perturbed, r.queries) for r in attack_rows(attack, victim, rows, query_budget=150)]

    expected = found(1)
    assert found(0.1) == expected == found(100)
    assert any(perturbed not in TEXTS for _, perturbed, _ in expected)


def test_a_suite_gives_the_same_figures(monkeypatch):
    def small(**options):
        return suites.Suite("standard-2", [build_attack(name) for name in ("typos", "pwws")], 40)

    monkeypatch.setitem(suites.SUITES, "standard-2", small)
    victims = {str(scale): victim_of("four classes", scale) for scale in (0.1, 1, 100)}
    texts = [text for text, _ in demo_rows(count=12)]
    rows = list(zip(texts, victims["1"].scores(texts).argmax(1).tolist()))
    found = evaluate(victims, rows, EvalArgs(silent=True, validity=False), suite="standard-2").to_dict()["models"]
    first, *others = ([attack["robust_accuracy"] for attack in model["attacks"]] for model in found)
    assert others == [first] * 2 and first[-1] < 1


def test_the_budget_chooses_the_same_model(tmp_path):
    class Scaled(Bag):
        scale = 1.0

        def forward(self, ids):
            return super().forward(ids) * (1 if self.training else self.scale)

    def chosen(scale):
        model, rows = Scaled(), demo_rows(count=100)
        model.scale, settings = scale, {"learning_rate": 0.05, "alpha": 30.0, "max_clean_drop": 0.0}
        summary = toy_trainer(tmp_path / str(scale), model, Trainer, rows=rows, held_out=rows, **settings).train()
        return summary.best_epoch, summary.trade_off["share"], summary.trade_off["clean_drop"], summary.robust_accuracy

    with torch.random.fork_rng():
        assert chosen(0.1) == chosen(1) == chosen(100)
