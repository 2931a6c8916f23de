"""The recipes for filters, checked by code that they do not use."""

import re
import unicodedata
from itertools import pairwise

import numpy as np
import pytest
from rapidfuzz.distance import OSA, Levenshtein
from stubs import TINY_BERT, WeightedWords, attack_rows
from transformers import AutoTokenizer

from attacktrain import UsageError, build_attack
from attacktrain.attacks.transformations.disguises import KINDS
from attacktrain.models import FunctionVictim
from attacktrain.models.folding import fold_characters
from attacktrain.models.record import ModelRecord
from attacktrain.recipes.augmenters import AUGMENTERS, build_augmenter
from attacktrain.text import Text
from attacktrain.text.words import WithMargins

MESSAGE = "£500 prize waiting from Acme Bank, claim yours today on 0871-872 at win.co.uk or https://x.io/Claim?a=b"
WHOLE = ["£500", "Acme Bank", "0871-872", "win.co.uk", "https://x.io/Claim?a=b"]
WORDS = "claim your wonderful prize today"


def variants(name, text, **options):
    return build_augmenter(name, transformations_per_example=12, **options).augment(text)


def words_match(text, alike):
    pairs = zip(text.split(), WORDS.split(), strict=True)
    return all(alike(new, old) for new, old in pairs)


READABLE = {
    "parted": lambda new: re.fullmatch(".{0,2}".join(WORDS) + ".?", new, re.DOTALL),
    "split": lambda new: new.replace(" ", "") == WORDS.replace(" ", "") and len(new) > len(WORDS),
    "merged": lambda new: new.replace(" ", "") == WORDS.replace(" ", "") and len(new) < len(WORDS),
    "look-alikes": lambda new: all(a == b or not a.isascii() for a, b in zip(new, WORDS, strict=True)),
    "styled": lambda new: all(
        a == b or unicodedata.name(a).endswith(f" {b.upper()}") for a, b in zip(new, WORDS, strict=True)
    ),
    "full-width": lambda new: unicodedata.normalize("NFKC", new) == WORDS,
    "decorated": lambda new: all(
        a == b or b.upper() in unicodedata.name(a).split()
        for a, b in zip((c for c in new if not unicodedata.category(c).startswith("M")), WORDS, strict=True)
    ),
    "leet": lambda new: all(a == b or not a.isalpha() for a, b in zip(new, WORDS, strict=True)),
    "case": lambda new: new.lower() == WORDS,
    "typos": lambda new: words_match(new, lambda a, b: OSA.distance(a, b) <= 1 and (a[0], a[-1]) == (b[0], b[-1])),
    "repeated": lambda new: re.sub(r"(\w)\1+", r"\1", new) == WORDS and len(new) > len(WORDS),
    "dropped": lambda new: words_match(new, lambda a, b: re.fullmatch(f"{b[0]}{'?'.join(b[1:-1])}?{b[-1]}", a)),
    "masked": lambda new: re.fullmatch("".join(f"[{letter}*#_-]" for letter in WORDS), new),
    "grouped": lambda new: new.replace(" ", "") == WORDS.replace(" ", "") and len(new) > len(WORDS),
    "woven": lambda new: re.fullmatch(r"(?: \w+)? ".join(WORDS.split()) + r"(?: \w+)?", new),
    "padding": lambda new: f" {WORDS} " in new and len(new.split()) <= 65,
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_an_augmenter_that_keeps_the_message(kind):
    made = variants(f"disguise-{kind}", WORDS)
    assert made and WORDS not in made
    assert [new for new in made if not READABLE[kind](new)] == []


@pytest.mark.parametrize("name", [name for name in AUGMENTERS if name.startswith("disguise")])
def test_links_numbers_and_protected_spans_stay_whole(name):
    made = variants(name, MESSAGE, protect="Acme Bank")
    assert made and all(part in new for new in made for part in WHOLE)


@pytest.mark.parametrize("name", [name for name in AUGMENTERS if name.startswith("disguise")])
def test_disguises_repeat_under_a_seed_and_leave_an_empty_text_alone(name):
    def made(seed):
        return variants(name, WORDS, random_seed=seed, pct_words_to_swap=0.5)

    assert made(0) == made(0) != made(1)
    assert len(set(made(0)) - {WORDS}) >= 3
    assert variants(name, "") == variants(name, " ") == []
    if name not in ("disguise", "disguise-padding"):  # Signs alone are still a message to pad.
        assert variants(name, "?!") == []


def test_margins_lie_outside_a_leading_sign_and_a_closing_link():
    text = Text("£5 off at https://x.io/a", splitter=WithMargins())
    padded = text.edit({0: "Hi. ", len(text.words) - 1: " Bye"})
    assert padded.content == "Hi. £5 off at https://x.io/a Bye"
    assert Text(" a b", splitter=WithMargins()).edit({1: "x", 2: "y"}).content == " x y"


def hard_to_fool(texts):
    """Needs three of its words hidden, and a friendly word added."""
    found = [set(re.findall(r"[a-z]+", letters_apart(text))) for text in texts]
    return [[0.0, 2.0 * len(own & {"prize", "today", "waiting"}) - 1.0 * ("you" in own) + 0.5] for own in found]


def letters_apart(text):
    return unicodedata.normalize("NFKC", text).lower()


def test_the_search_combines_what_no_kind_does_alone():
    def status(**options):
        attack = build_attack("disguise", protect=["Acme Bank", r"re:https\S+"], **options)
        return attack_rows(attack, hard_to_fool, [(MESSAGE, 1)])[0]

    assert [status(perturbation=kind).status for kind in ("padding", "leet")] == ["failed", "failed"]
    result = status()
    assert result.status == "succeeded" and hard_to_fool([result.perturbed])[0][1] < 0
    assert all(part in result.perturbed for part in WHOLE)


def test_limits_on_words_and_fields_hold():
    model = WeightedWords(dict.fromkeys(WORDS.split(), 1.0), 50)
    attack = build_attack("disguise", max_words_changed=2, protect="field:0")
    results = attack_rows(attack, model, [(("A title", WORDS), 1), (("", ""), 1), (("?!", "a"), 1)], ("title", "body"))
    assert [result.error for result in results] == [None] * 3
    assert results[0].words_changed == 2
    assert {title for title, _ in model.asked} == {"A title", "", "?!"}


def test_no_query_is_spent_on_what_the_victim_folds_away():
    tokenizer, model = fold_characters(AutoTokenizer.from_pretrained(TINY_BERT)), WeightedWords({}, 5)
    victim = FunctionVictim(model)
    victim.network = type("Network", (), {"tokenizer": tokenizer, "record": ModelRecord()})
    attack_rows(build_attack("disguise", perturbation="styled,full-width,case,look-alikes"), victim, [(WORDS, 1)])
    edited = [text for text in model.asked if text != WORDS and len(text) == len(WORDS)]
    assert edited and tokenizer.tokenize(WORDS) not in map(tokenizer.tokenize, edited)


def test_an_unknown_kind_is_refused():
    with pytest.raises(UsageError, match="Did you mean leet"):
        build_attack("disguise", perturbation="leat")


@pytest.mark.parametrize(("edits", "status"), [(2, "failed"), (3, "succeeded")])
def test_charmer_needs_one_edit_for_each_word_that_matters(edits, status):
    model, text = WeightedWords({"prize": 1, "claim": 1, "500": 1}, -0.5), "A prize, so claim your 500 at www.a.com/b"
    (result,) = attack_rows(build_attack("charmer", max_edits=edits), model, [(text, 1)])
    assert (result.status, Levenshtein.distance(text, result.perturbed)) == (status, edits)
    assert all("www.a.com/b" in asked for asked in model.asked)


def test_charmers_first_edit_is_the_best_of_all_single_edits():
    def model(texts):
        return [[0.0, 9.0 + sum(np.sin(ord(a) * 7 + ord(b)) for a, b in pairwise(text)) / 9] for text in texts]

    attack, text = build_attack("charmer", max_edits=1), "win £5!"
    every = [
        text[:at] + new + text[at + width :]
        for at in range(len(text) + 1)
        for width in (0, 1)
        for new in ["", *attack.transformation.alphabet]
    ]
    (result,) = attack_rows(attack, model, [(text, 1)])
    assert model([result.perturbed])[0][1] == min(scores[1] for scores in model(every))


def test_russian_gets_latin_look_alikes():
    made = variants("disguise-look-alikes", "получите свою награду")
    assert made and all(re.search("[a-z]", new) and len(new) == len("получите свою награду") for new in made)
