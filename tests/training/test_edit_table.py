"""The edit table against the tokenizer itself, and against a slow choice of edits made on strings."""

import math
import random
import re

import pytest
import torch
from stubs import TINY_BERT, demo_rows
from toys import Bag, hashed_ids, lines_of, toy_trainer, trained_weights
from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

from attacktrain import AttackArgs, Attacker, allowed_edits, build_attack
from attacktrain.attacks import Constraint
from attacktrain.training.adversaries import SearchAdversary, TableAdversary, edit_table
from attacktrain.training.adversaries.base import Supervisor
from attacktrain.training.batches import Batch

TOKENIZERS = {"WordPiece": TINY_BERT, "BPE": "distilbert/distilgpt2", "SentencePiece": "google-t5/t5-small"}
JOINS = [" "] * 8 + [", ", "  ", " (", ") ", "/", "... ", "\n", ' "', "'s ", " é ", " 好 ", "-"]


def messy_texts(count):
    rng, words = random.Random(0), [word for text, _ in demo_rows() for word in text.strip(".").split()]
    cased = (rng.choice([str, str, str, str.title, str.upper])(rng.choice(words)) for _ in range(10**6))
    return ["".join(next(cased) + rng.choice(JOINS) for _ in range(rng.randint(1, 14))).strip() for _ in range(count)]


def fixed_width_ids(texts):
    return torch.nn.functional.pad(ids := hashed_ids(texts)[:, :9], (0, 9 - ids.shape[1]))


def small_bert(tokenizer):
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 8}
    torch.manual_seed(0)
    return BertForSequenceClassification(BertConfig(vocab_size=len(tokenizer), initializer_range=0.3, **sizes))


def adversary_of(folder, kind, texts, attack, **settings):
    if kind in TOKENIZERS:
        tokenizer = AutoTokenizer.from_pretrained(TOKENIZERS[kind])
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        model, keywords = small_bert(tokenizer), {"tokenizer": tokenizer, "max_length": 24}
        model.config.pad_token_id = tokenizer.pad_token_id
    else:
        model, keywords = Bag(), {"tokenizer": hashed_ids if kind == "plain" else fixed_width_ids}
    rows = [(text, at % 2) for at, text in enumerate(texts)]
    trainer = toy_trainer(folder, model, attack=attack, rows=rows, keywords=keywords, **settings)
    assert isinstance(trainer.plan.adversary, TableAdversary), trainer.plan.no_table
    return trainer.plan.adversary, trainer.network, Batch.of((texts, torch.arange(len(texts)) % 2))


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("kind", [*TOKENIZERS, "plain", "fixed width"])
def test_spliced_ids_are_the_tokenizers_own(tmp_path, kind, pairs):
    texts = messy_texts(120)
    texts = list(zip(texts[::2], texts[1::2])) if pairs else texts
    mix = ["synonyms", "deepwordbug"]
    adversary, network, batch = adversary_of(tmp_path, kind, texts, mix, train_search="random", edit_share=0.6)
    for epoch, adversary.trims in enumerate([True, True, False]):
        adversary.begin_epoch(epoch, Supervisor())
        made = adversary.perturb(batch, None)
        strings = list(made)
        assert [new != old for new, old in zip(strings, texts)] == made.edited.tolist()
        assert made.edited.float().mean() > 0.7
        for name, expected in network.tokenize(strings).items():
            assert made.inputs[name][:, : expected.shape[1]].tolist() == expected.tolist()
            assert (made.inputs[name][:, expected.shape[1] :] == network.pad_id * (name == "input_ids")).all()


@pytest.mark.parametrize("kind", [*TOKENIZERS, "plain"])
def test_nearly_every_edit_of_plain_prose_reaches_the_table(tmp_path, kind):
    texts = [text for text, _ in demo_rows(count=40) if len(text.split()) < 11]
    adversary, _, _ = adversary_of(tmp_path, kind, texts, "synonyms", label_guard=False)
    adversary.begin_epoch(1, Supervisor())
    assert adversary.describe()["edit_table"]["edits"] > 0.97 * sum(map(len, allowed_edits("synonyms", texts)))


@pytest.mark.parametrize("cap", [None, 2])
def test_the_chosen_edits_are_those_of_a_slow_obvious_version(tmp_path, cap):
    texts = [text for text, _ in demo_rows(count=30) if len(text.split()) < 11]
    attack = build_attack("synonyms", max_words_changed=cap)
    adversary, network, batch = adversary_of(tmp_path, "WordPiece", texts, attack, label_guard=False)
    adversary.begin_epoch(1, Supervisor())
    torch.manual_seed(0)
    gradient = torch.randn(*network.tokenize(texts)["input_ids"].shape, 8)
    tables, expected = network.module.bert.embeddings, []
    typical = tables.position_embeddings.weight[2:32].mean(0) + tables.token_type_embeddings.weight[0]
    table = tables.LayerNorm(network.embedding.weight + typical).detach()
    for text, edits, own in zip(texts, allowed_edits(attack, texts), gradient):
        old, best = network.tokenizer(text)["input_ids"], {}
        for start, end, word in edits:
            new = network.tokenizer(text[:start] + word + text[end:])["input_ids"]
            left = next(at for at in range(len(old)) if old[at] != new[at])
            right = next(at for at in range(len(old)) if old[-1 - at] != new[-1 - at])
            left -= left + right >= min(len(old), len(new))  # Pieces were only added or taken away.
            before, after = old[left : len(old) - right], new[left : len(new) - right]
            gain = (table[after].mean(0) - table[before].mean(0)) @ own[left : len(old) - right].sum(0)
            best[start, end] = max(best.get((start, end), (0, "")), (float(gain), word))
        count = min(cap or 99, math.ceil(0.3 * len(attack.splitter(text))))
        for start, end in sorted(sorted((s for s in best if best[s][0] > 0), key=best.get)[-count:], reverse=True):
            text = text[:start] + best[start, end][1] + text[end:]
        expected.append(text)
    assert list(adversary.perturb(batch, lambda: gradient)) == expected != texts


def test_typos_are_ranked_by_the_gradient_of_their_whole_row(tmp_path):
    texts = [text for text, _ in demo_rows(count=12)]

    def moves_with_the_gradients_place(recipe):
        adversary, network, batch = adversary_of(tmp_path / recipe, "WordPiece", texts, recipe)
        adversary.begin_epoch(1, Supervisor())
        gradient = torch.zeros(*network.tokenize(texts)["input_ids"].shape, 8)
        gradient[:, 2] = torch.randn(len(texts), 8)
        here, there = (list(adversary.perturb(batch, lambda at=at: gradient.roll(at, 1))) for at in (0, 2))
        assert here != texts
        return here != there

    assert moves_with_the_gradients_place("synonyms") and not moves_with_the_gradients_place("deepwordbug")


def test_the_training_pass_gives_the_edits_that_a_pass_of_their_own_gives(tmp_path):
    rows = [(re.sub(r"[^\w ]", "", text), label) for text, label in demo_rows("train", 32)]
    for name, method in (("shared", "consistency"), ("own", "consistency^anchor=False")):
        toy_trainer(
            tmp_path / name, method=method, num_epochs=1, num_clean_epochs=0, learning_rate=0, rows=rows
        ).train()
    toy_trainer(
        tmp_path / "strings", num_epochs=1, num_clean_epochs=0, learning_rate=0, rows=rows, edit_table=False
    ).train()
    shared, own, strings = (
        {line["index"]: line["perturbed"] for line in lines_of(tmp_path / name / "attack-train-1.jsonl")}
        for name in ("shared", "own", "strings")
    )
    assert shared == own == strings


def test_typos_are_drawn_afresh_and_keep_the_recipes_limit_on_characters(tmp_path):
    texts = [" ".join(messy_texts(200)[at::4]) for at in range(4)]
    adversary, _, batch = adversary_of(tmp_path, "plain", texts, "deepwordbug", train_search="random", edit_share=1.0)
    seen = []
    for epoch in (1, 2, 1):
        adversary.begin_epoch(epoch, Supervisor())
        seen.append(adversary.perturb(batch, None).texts())
    limit = next(part for part in build_attack("deepwordbug").constraints if hasattr(part, "max_distance"))
    assert all(limit.allows(text) and len(text.changed) >= 15 for text in seen[0])
    first, second, again = ([text.content for text in own] for own in seen)
    assert first == again != second


def test_masked_lm_fills_go_through_the_table(tmp_path):
    attack = build_attack("bae", masked_lm=TINY_BERT, encoder=TINY_BERT)
    summary = toy_trainer(tmp_path, attack=attack, rows=demo_rows("train", 8), num_eval_adv_examples=0).train()
    allowed = dict(zip(*[texts := [text for text, _ in demo_rows("train", 8)], allowed_edits(attack, texts)]))
    made = [
        (line["original"], change) for line in lines_of(tmp_path / "attack-train-2.jsonl") for change in line["changes"]
    ]
    assert summary["edit_table"]["edits"] > len(made) > 8
    assert all((start, end, new) in allowed[text] for text, (_, start, end, _, new) in made)


def test_rows_read_from_the_file_are_the_rows_that_were_made(tmp_path, monkeypatch):
    monkeypatch.setattr(edit_table, "ROWS_IN_A_PART", 4)
    texts = ["...", "!", "?", "--", *messy_texts(9), ";", "naïve café résumé"]  # The first part has no edits.
    adversary, _, _ = adversary_of(tmp_path, "WordPiece", texts, "deepwordbug")
    adversary.begin_epoch(1, Supervisor())
    [table] = adversary.tables
    made = table.make(texts)
    for position, (text, expected) in enumerate(zip(texts, made)):
        entry = table.entry(position, text)
        assert (entry.numbers.tolist(), entry.words()) == (expected.numbers.tolist(), expected.words())
    assert table.num_edits == sum(len(entry.words()) for entry in made)
    assert not any(entry.words() for entry in made[:4]) and not "".join(made[-1].words()).isascii()


def test_a_table_is_built_once_and_another_tokenizer_or_recipe_gets_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTACKTRAIN_CACHE", str(tmp_path / "cache"))
    texts, cached = [text for text, _ in demo_rows(count=20)], []
    for kind, cap in (("WordPiece", None), ("WordPiece", None), ("BPE", None), ("WordPiece", 1)):
        adversary, _, _ = adversary_of(tmp_path / "run", kind, texts, build_attack("synonyms", max_words_changed=cap))
        adversary.begin_epoch(1, Supervisor())
        cached.append(adversary.describe()["edit_table"]["cached"])
    assert cached == [False, True, False, False]


class TwoAtMost(Constraint):
    def allows(self, candidate):
        return len(candidate.changed) <= 2


@pytest.mark.parametrize("cause", ["TwoAtMost", "tokenizer"])
def test_what_the_table_cannot_do_is_done_on_strings_and_said(tmp_path, cause):
    def with_a_checksum(texts):
        ids = hashed_ids(texts)
        return torch.cat([1 + ids.sum(1, keepdim=True) % 400, ids], 1)

    attack = build_attack("synonyms").with_constraints(*[TwoAtMost()] * (cause == "TwoAtMost"))
    keywords = {"tokenizer": with_a_checksum} if cause == "tokenizer" else {}
    trainer = toy_trainer(tmp_path, attack=attack, train_search="random", keywords=keywords)
    assert isinstance(trainer.plan.adversary, SearchAdversary)
    assert cause in trainer.train()["no_edit_table"].replace("Gradients cannot", "tokenizer")


@pytest.mark.parametrize("compile", ["off", "on"])
def test_the_lean_pass_trains_the_weights_that_the_models_own_pass_does(tmp_path, compile):
    from attacktrain import Trainer

    class Plainly(Trainer):
        def training_step(self, model, tokenizer, batch):
            return super().training_step(model, tokenizer, batch)

    tokenizer, widths = AutoTokenizer.from_pretrained(TINY_BERT), []

    def weights(name, kind, **settings):
        model = small_bert(tokenizer)
        for part in model.modules():
            if isinstance(part, torch.nn.Dropout):
                part.p = 0.0
        model.bert.pooler.register_forward_pre_hook(lambda m, a: widths.append(a[0].shape[1]) if m.training else None)
        shared = {"rows": demo_rows("train", 16), "num_eval_adv_examples": 0, "keywords": {"tokenizer": tokenizer}}
        return trained_weights(tmp_path / name, model=model, kind=kind, learning_rate=1e-4, **shared, **settings)

    lean = weights("lean", Trainer, compile=compile)
    assert (set(widths) == {1}) == (compile == "off")
    assert ('"step": "compiled layers"' in (tmp_path / "lean/summary.json").read_text()) == (compile == "on")
    torch.testing.assert_close(lean, weights("own", Plainly), atol=2e-4, rtol=0)
    assert '"step": "eager"' in (tmp_path / "own/summary.json").read_text()


def test_a_model_that_cannot_be_compiled_runs_as_it_is_and_says_so(tmp_path):
    assert "compiling failed" in toy_trainer(tmp_path, compile="on").train()["step"]


def test_hardening_raises_accuracy_under_a_fresh_attack_and_only_with_the_adversary(tmp_path):
    def robust_accuracy(name, **settings):
        settings |= {
            "num_epochs": 6,
            "learning_rate": 0.02,
            "per_device_train_batch_size": 32,
            "num_eval_adv_examples": 0,
        }
        words = torch.nn.Embedding(30522, 8, padding_idx=0, _weight=torch.zeros(30522, 8))
        model, tokenizer = Bag(), AutoTokenizer.from_pretrained(TINY_BERT)
        model.embedding = words
        toy_trainer(
            tmp_path / name, model, rows=demo_rows("train"), keywords={"tokenizer": tokenizer}, **settings
        ).train()
        attacker = Attacker(
            "pwws", demo_rows(), AttackArgs(num_examples=-1, silent=True), model=model, tokenizer=tokenizer
        )
        return sum(result.status == "failed" for result in attacker.attack_dataset()) / 200

    plain, switched_off = robust_accuracy("plain", attack=None), robust_accuracy("off", num_train_adv_examples=0)
    assert robust_accuracy("hardened") > plain + 0.15 > switched_off


@pytest.mark.parametrize("kind", ["WordPiece", "BPE", "plain"])
def test_everyday_edits_splice_to_the_tokenizers_ids_and_each_kind_is_drawn(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(TableAdversary, "drawn_shares", dict.fromkeys(TableAdversary.drawn_shares, 0.3))
    texts = [" ".join(text.split()[:5]) + "." for text, _ in demo_rows(count=24)]
    attack = build_attack("everyday", perturbation="slip,punctuation,aside", max_words_changed=9)
    adversary, network, batch = adversary_of(tmp_path, kind, texts, attack)
    adversary.begin_epoch(1, Supervisor())
    flat = torch.zeros(*network.tokenize(texts)["input_ids"].shape, 8)  # No edit gains, so all that are made are drawn.
    made = adversary.perturb(batch, lambda: flat)
    with network.unrepaired():
        assert torch.equal(made.inputs["input_ids"], network.tokenize(list(made))["input_ids"])
    in_margins = {not text.original.words[slot] for text in made.texts() for slot in text.changed}
    assert in_margins == ({False, True} if kind == "WordPiece" else {False})
    adversary.begin_epoch(2, Supervisor())
    assert list(adversary.perturb(batch, lambda: flat)) != list(made)
