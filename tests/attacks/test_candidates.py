"""Candidates kept as arrays must give what the same candidates give as texts."""

import random
import tracemalloc
from dataclasses import replace

import pytest
import transformers
from stubs import TINY_BERT, attack_rows, demo_rows

from attacktrain import build_attack, load_victim
from attacktrain.attacks import Probe, WordConstraint
from attacktrain.attacks.constraints import LabelGuard, MaxWordsChanged, SamePartOfSpeech
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.engine import run_all
from attacktrain.models import FunctionVictim
from attacktrain.models.tokens.tokens import TextEncoder
from attacktrain.text import Candidates, Text

WORDS = ["a", "film", "didn't", "Unforgettably", "café", "電", "影", "x-ray", "3"]
GAPS = [" ", " ", " ", "  ", ", ", " (", ") ", "€", " € ", "\n", "...", " \t"]


def random_string(rng):
    return "".join(rng.choice(["", *GAPS]) + rng.choice(WORDS) for _ in range(rng.randint(1, 9))) + rng.choice(
        ["", "."]
    )


@pytest.mark.parametrize("max_length", [12, 512])
def test_spliced_ids_are_the_tokenizers_for_the_edited_text(max_length):
    tokenizer, rng = transformers.AutoTokenizer.from_pretrained(TINY_BERT), random.Random(0)
    encoder, new_words = TextEncoder(tokenizer, max_length), [*WORDS, "", "", "two words", "[UNK]"]
    for _ in range(600):
        parent = Text(random_string(rng) if rng.random() < 0.7 else (random_string(rng), random_string(rng)))
        for _ in range(rng.randint(0, 3)):
            parent = parent.replace(rng.randrange(len(parent.words)), rng.choice(new_words))
        slots = rng.choices(range(len(parent.words)), k=3)
        candidates = Candidates(parent, rng.choice([slots, slots[:1] * 3]), rng.choices(new_words, k=3))
        # Several edits at once are rendered word by word, and never cut from the parent's string.
        texts = [parent.original.edit(enumerate(text.words)) for text in candidates]
        rendered = [text._render()[0] for text in texts]
        assert candidates.contents() == [text.content for text in candidates] == rendered
        assert [list(map(text.span, range(len(text.words)))) for text in candidates] == [text.spans for text in texts]
        expected = tokenizer(rendered, truncation=True, max_length=max_length)
        rows = encoder.rows([candidates]).tokens(range(3))
        assert [row.ids for row in rows] == expected["input_ids"]
        assert [row.type_ids or [0] * len(row.ids) for row in rows] == expected["token_type_ids"]


@pytest.mark.parametrize("limits", [{}, {"query_budget": 25}, {"successes": 3}])
@pytest.mark.parametrize("recipe", ["synonyms", "deepwordbug", "pwws"])
def test_arrays_find_what_strings_find(bert_folder, recipe, limits):
    attack = build_attack(recipe).with_constraints(SamePartOfSpeech(), LabelGuard(), MaxWordsChanged(3))
    victim = load_victim(bert_folder)
    arrays, strings = (
        [
            (r.status, r.perturbed, r.queries, r.proposed, r.rejected, r.other_successes)
            for r in attack_rows(attack, own, demo_rows(count=12), **limits)
        ]
        for own in (victim, FunctionVictim(victim.scores))
    )
    assert arrays == strings


def test_no_text_is_made_for_a_candidate_that_loses(bert_folder, monkeypatch):
    made, make = [], Text._child
    monkeypatch.setattr(Text, "_child", lambda *arguments: made.append(1) or make(*arguments))
    results = attack_rows(build_attack("synonyms"), load_victim(bert_folder), demo_rows(count=20))
    assert 0 < len(made) < sum(result.queries for result in results) / 4


def test_a_subclass_that_overrides_the_text_form_of_a_part_is_obeyed():
    class FirstTwo(NeighbourSwap):
        async def propose(self, text, slots, probe):
            return (await super().propose(text, slots, probe))[:2]

    class Never(WordConstraint):
        def allows(self, candidate):
            return False

    def proposals(attack):
        probe = Probe(attack, None, Text("good"), None, 0)
        return run_all([probe.lazy_proposals(probe.original)])[0]

    attack = build_attack("synonyms")
    assert len(proposals(attack)) > len(proposals(replace(attack, transformation=FirstTwo()))) == 2
    assert not proposals(attack.with_constraints(Never()))


def test_an_attacks_memory_grows_no_faster_than_the_text():
    def model(texts):  # Every edit helps, and none is enough.
        return [[0.0, 2.0 + text.count("good")] for text in texts]

    def peak(words):
        text = " ".join(f"good {i}" for i in range(words // 2))
        tracemalloc.start()
        (result,) = attack_rows(build_attack("synonyms"), model, [(text, 1)], query_budget=words * 3 // 2)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert result.words_changed > words / 200
        return most

    assert peak(2400) < 3 * peak(800)


def test_a_long_chain_of_edits_keeps_every_step_readable():
    steps = [Text("word " * 1000)]
    for slot in range(40):
        steps.append(steps[-1].replace(slot, "x") if slot % 3 else steps[-1].delete(slot))
    for count, step in enumerate(steps):
        assert step.content.split() == ["x"] * (count - (count + 2) // 3) + ["word"] * (1000 - count)
        assert step.changed == tuple(range(count))
    assert len({step.key for step in steps}) == 41 and steps[1].replace(0, "word").key == steps[0].key


def test_two_groups_that_take_turns_find_what_one_finds(bert_folder):
    found = []
    for on_accelerator in (False, True):
        victim = load_victim(bert_folder, device="cpu")
        victim.on_accelerator = on_accelerator
        results = attack_rows(build_attack("synonyms"), victim, demo_rows(count=15))
        found.append([(result.status, result.perturbed, result.queries) for result in results])
    assert found[0] == found[1]
