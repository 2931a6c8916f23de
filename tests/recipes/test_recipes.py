"""Every recipe for classifiers, checked against its paper's rules by code that the attack does not use."""

import math
import re
import unicodedata
from functools import cache
from pathlib import Path

import pytest
import torch
from stubs import TINY_BERT, WeightedWords, attack_rows, demo_rows
from toys import logged, toy_trainer
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

import attacktrain
from attacktrain import AttackArgs, Attacker, UsageError, build_attack, load_victim
from attacktrain.models import load_network
from attacktrain.recipes import RECIPES
from attacktrain.text import grammar
from attacktrain.text.lexicon import load_lexicon

# The tiny encoder finds all texts alike, so only thresholds this high turn any down.
MIN_COSINES = {"whole": 0.96, "window": 0.96, "long": 0.99, "step": 0.99}
RULES = {
    "a2t": {"neighbours": 20, "pos": True, "cap": lambda n: max(4, math.ceil(n / 10)), "similar": "whole"},
    "a2t-mlm": {"masked": True, "pos": True, "cap": lambda n: max(4, math.ceil(n / 10)), "similar": "whole"},
    "alzantot": {"neighbours": 8, "cap": lambda n: math.ceil(n / 5), "language_model": True},
    "bad-characters": {"stopwords": False, "cap": lambda n: 1, "typo": True, "foreign": True},
    "bae": {"masked": True, "pos": True, "similar": "long"},
    "bert-attack": {"masked": True, "cap": lambda n: math.ceil(2 * n / 5), "similar": "whole"},
    "checklist": {"stopwords": False},
    "clare": {"masked": True, "similar": "long"},
    "deepwordbug": {"typo": True, "distance": 30},
    "faster-alzantot": {"neighbours": 8, "cap": lambda n: math.ceil(n / 5), "fluent": (5, 6, 6)},
    "hard-label": {"neighbours": 50, "pos": True},
    "hotflip": {"neighbours": 50, "pos": True, "cap": lambda n: 2},
    "iga": {"neighbours": 50, "cap": lambda n: math.ceil(n / 5)},
    "input-reduction": {"stopwords": False, "deletes": True},
    "kuleshov": {"neighbours": 15, "cap": lambda n: math.ceil(n / 2), "fluent": (2, 8, 0)},
    "leap": {"neighbours": 50, "cap": lambda n: math.ceil(4 * n / 25)},
    "multilingual": {"masked": True, "stopwords": False, "cap": lambda n: math.ceil(2 * n / 5), "similar": "window"},
    "pruthi": {"typo": True, "inner": True, "cap": lambda n: 1},
    "pso": {"neighbours": 50, "pos": True},
    "pwws": {"neighbours": 50},
    "swift": {"neighbours": 50, "pos": True, "similar": "step"},
    "synonyms": {"neighbours": 50},
    "textbugger": {"typo": True, "neighbours": 5, "similar": "whole"},
    "textfooler": {"neighbours": 50, "pos": True, "similar": "step"},
}
FOR_GENERATION = {"morpheus", "seq2sick"}
STOPWORDS = set((Path(attacktrain.__file__).parent / "text/tables/stopwords.txt").read_text("utf-8").split())
TEXTS = [
    *(text for text, _ in demo_rows(count=2)),
    "The soup was wonderful.",
    "The soup was terrible.",
    "We came with Anna from Paris for two nights, and the small room was good although the food was rather slow.",
    "It is a fair hotel in London, and we did not mind the 3 plain rooms.",
]


def build(name, tiny_gpt, **options):
    rules = RULES[name]
    if "masked" in rules:
        options["masked_lm"] = TINY_BERT
    if "similar" in rules:
        options |= {"encoder": TINY_BERT, "min_similarity": MIN_COSINES[rules["similar"]]}
    if "fluent" in rules or "language_model" in rules:
        options["language_model"] = tiny_gpt
    return build_attack(name, device="cpu", **options)


@cache
def pretrained(auto_class, name):
    return auto_class.from_pretrained(name).eval().requires_grad_(False), AutoTokenizer.from_pretrained(name)


@pytest.fixture(scope="module", params=["hugging-face", "plain"])
def classifier(request):
    """A victim, and the same model asked about one text directly."""
    if request.param == "plain":
        network = load_network(request.getfixturevalue("cnn_folder"), device="cpu")
        module, words = network.module, network.tokenizer
        return load_victim(module, words), lambda text: int(module(torch.tensor(words([text]))).argmax())
    model, tokenizer = pretrained(AutoModelForSequenceClassification, request.getfixturevalue("bert_folder"))
    return load_victim(model, tokenizer), lambda text: int(model(**tokenizer(text, return_tensors="pt"))[0].argmax())


def cosine(a, b):
    model, tokenizer = pretrained(AutoModel, TINY_BERT)
    vectors = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in (a, b)]
    return float(torch.cosine_similarity(*vectors, dim=0))


def log_probability(folder, text):
    model, tokenizer = pretrained(AutoModelForCausalLM, folder)
    ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(text)["input_ids"]]])
    return -float(model(ids, labels=ids).loss) * (ids.shape[1] - 1)


def distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def edited(text, changes, start=0, end=None):
    """`text[start:end]` with the changes that lie inside it."""
    end = len(text) if end is None else end
    for change in sorted(changes, reverse=True):
        if start <= change.start < end:
            text = text[: change.start] + change.new + text[change.end :]
            end += len(change.new) - len(change.old)
    return text[start:end]


def check_rules(result, rules, tiny_gpt):
    text, changes = result.original, result.changes
    spans = [match.span() for match in re.finditer(r"\w+(?:['-]\w+)*", text)]
    words = [text[start:end] for start, end in spans]
    assert edited(text, changes).replace(" ", "") == result.perturbed.replace(" ", "")
    assert len(changes) <= rules.get("cap", lambda n: n)(len(words))
    assert distance(text, result.perturbed) <= rules.get("distance", math.inf)
    windows = []
    for change in changes:
        at, old, new = spans.index((change.start, change.end)), change.old.lower(), change.new.lower()
        assert old not in STOPWORDS or not rules.get("stopwords", True)
        swapped = any(new == old[:i] + old[i + 1] + old[i] + old[i + 2 :] for i in range(len(old) - 1))
        is_typo = "typo" in rules and (swapped or distance(change.old, change.new) == 1)
        is_neighbour = new in load_lexicon().neighbours(old, rules.get("neighbours", 0))
        assert is_typo or is_neighbour or not rules.keys() & {"typo", "neighbours"}
        assert "inner" not in rules or (len(old) >= 4 and (old[0], old[-1]) == (new[0], new[-1]))
        assert "foreign" not in rules or any(not c.isascii() and unicodedata.category(c)[0] == "L" for c in new)
        assert "deletes" not in rules or new == ""
        assert "pos" not in rules or grammar.fits(old, new, grammar.tag(words)[at])
        if "fluent" in rules:
            most, before, after = rules["fluent"]
            start = spans[at - before][0] if at > before else 0
            end = spans[at + after][1] if at + after < len(spans) - 1 or not after else len(text)
            was, now = (log_probability(tiny_gpt, edited(text, made, start, end)) for made in ([], [change]))
            assert was - now < most + 1e-3
        first = max(0, min(at - 7, len(words) - 15))
        bounds = spans[first][0], spans[first : first + 15][-1][1]
        earlier = [other for other in changes if other != change] if rules.get("similar") == "step" else []
        windows.append([" ".join(edited(text, made, *bounds).split()) for made in (earlier, changes)])
    if rules.get("similar") == "whole":
        assert cosine(text, result.perturbed) > MIN_COSINES["whole"] - 1e-4
    elif rules.get("similar") == "window" or ("similar" in rules and len(words) >= 15):
        # A result does not say which edit came last, and only that edit's window is still as it was judged.
        assert max(cosine(*pair) for pair in windows) > MIN_COSINES[rules["similar"]] - 1e-4


def test_every_recipe_has_its_rules_here():
    tested_elsewhere = {
        "everyday",
        "miscorrection",
        "textfooler-beam",
        "faithful",
        "exhaustive",
        "typos",
        "disguise",
        "charmer",
        "entity-swap",
    }
    assert set(RULES) == set(RECIPES) - FOR_GENERATION - tested_elsewhere


@pytest.mark.parametrize("name", RULES)
def test_a_recipes_successes_hold_alone_and_keep_its_rules(name, classifier, tiny_gpt):
    victim, label_of = classifier
    rows = [(text, label_of(text)) for text in TEXTS]
    settings = AttackArgs(query_budget=250, silent=True)
    results = Attacker(build(name, tiny_gpt), rows, settings, model=victim).attack_dataset()
    assert [result.error for result in results] == [None] * len(rows)
    # Checklist's edits seldom move a model. Its nearest misses are checked, and a success is below.
    assert any(r.status == "succeeded" or (name == "checklist" and r.changes) for r in results)
    for result in results:
        if result.status == "succeeded":
            assert (label_of(result.perturbed) == result.label) == (name == "input-reduction")
        if result.changes:
            check_rules(result, RULES[name], tiny_gpt)


def test_checklist_finds_a_model_that_leans_on_a_name():
    (result,) = attack_rows(build_attack("checklist"), WeightedWords({"paris": 2}, -1), [("Shot in Paris.", 1)])
    assert (result.status, [change.old for change in result.changes]) == ("succeeded", ["Paris"])


@pytest.mark.parametrize("method", ["consistency", "plain"])
@pytest.mark.parametrize("name", RULES)
def test_a_recipe_trains(name, method, tiny_gpt, tmp_path):
    rows = [(text, label) for text in TEXTS[2:] for label in (0, 1)]  # The model is right about half of these.
    settings = {"num_epochs": 1, "num_clean_epochs": 0, "num_eval_adv_examples": 0, "per_device_train_batch_size": 4}
    if method == "plain":
        settings |= {"query_budget_train": 100, "keep_worst": True}
    trainer = toy_trainer(tmp_path, attack=build(name, tiny_gpt), rows=rows, held_out=rows, method=method, **settings)
    assert trainer.train()["adversarial_examples"] > 0
    assert math.isfinite(logged(tmp_path, "epoch")[0]["adversarial_loss"])


@pytest.mark.parametrize("name", RULES)
def test_a_recipe_honours_protections_and_survives_degenerate_rows(name, tiny_gpt, cnn_folder):
    victim = load_victim(cnn_folder, device="cpu")
    attack = build(name, tiny_gpt, protect=["field:0", "small room", r"re:\d+ \w+"])
    texts = [
        ("A fine stay in Paris", "The small room is awful and 3 beds are fine, says Anna"),
        ("", ""),
        ("?!", "great"),
    ]
    rows = [(text, int(scores.argmax())) for text, scores in zip(texts, victim.scores(texts))]
    results = attack_rows(attack, victim, rows, ("title", "body"), query_budget=80)
    assert [result.error for result in results] == [None] * 3
    assert results[0].proposed > 0
    assert results[0].perturbed[0] == texts[0][0]
    assert "small room" in results[0].perturbed[1]
    assert "3 beds" in results[0].perturbed[1]


@pytest.mark.parametrize("kind", ["invisible", "deletions", "reorderings"])
def test_bad_characters_of_each_kind_look_like_the_original(kind):
    attack = build_attack("bad-characters", perturbation=kind)
    (result,) = attack_rows(attack, WeightedWords({"good": 2}, -1), [("A good film", 1)])
    assert result.status == "succeeded"
    assert re.sub("\u2066\u202e(.)(.)\u202c\u2069", r"\2\1", re.sub(".\b|[\u200b-\u200d]", "", result.perturbed)) == (
        "A good film"
    )


@pytest.mark.parametrize(
    ("name", "option", "message"),
    [
        ("bae", "masked_lm", "Cannot load the masked language model.*save_pretrained"),
        ("kuleshov", "language_model", "Cannot load the language model.*save_pretrained"),
        ("textbugger", "encoder", "Cannot load the sentence encoder.*save_pretrained"),
        ("pwws", "lexicon", "no lexicon file.*Give the path"),
    ],
)
def test_a_missing_asset_is_named_when_the_recipe_is_built(name, option, message, tmp_path):
    others = {"encoder": TINY_BERT} if name == "bae" else {}
    with pytest.raises(UsageError, match=re.compile(message, re.DOTALL)):
        build_attack(name, **{option: str(tmp_path)}, **others)


def test_a_wrong_model_or_a_useless_option_is_refused(bert_folder):
    with pytest.raises(UsageError, match="is no masked language model"):
        build_attack("bae", masked_lm=bert_folder, encoder=TINY_BERT)
    with pytest.raises(UsageError, match="does not read left to right"):
        build_attack("kuleshov", language_model=TINY_BERT)
    with pytest.raises(UsageError, match="no use for `masked_lm`"):
        build_attack("pwws", masked_lm=TINY_BERT)
    with pytest.raises(UsageError, match="needs gradients"):
        attack_rows(build_attack("hotflip"), WeightedWords(), [("good", 1)])


def test_an_english_lexicon_warns_of_other_text(caplog):
    Attacker("pwws", [("Ce film était vraiment ennuyeux", 0)], model=WeightedWords())
    assert '`attack="multilingual"`' in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Ce film est vraiment magnifique.", "magnifique"),
        ("La comida es muy buena.", "buena"),
        ("这部电影很好看", "好"),
    ],
)
def test_multilingual_stays_in_the_language(text, word):
    (result,) = attack_rows(
        build_attack("multilingual"), lambda ts: [[0.0, 4.0 * (word in t) - 2] for t in ts], [(text, 1)]
    )
    assert (result.status, result.words_changed) == ("succeeded", 1)
    assert {unicodedata.name(letter).split()[0] for letter in result.changes[0].new} == {
        unicodedata.name(word[0]).split()[0]
    }
