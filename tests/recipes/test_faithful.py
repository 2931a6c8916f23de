"""Edits that keep the meaning, and the exhaustive search over them."""

import itertools
import math
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from stubs import TINY_BERT, WeightedWords, attack_rows, demo_rows, words_of
from transformers import AutoModelForMaskedLM, AutoTokenizer

from attacktrain import Attack, allowed_edits, build_attack
from attacktrain.attacks.constraints import EditOnce, FitTogether, MaxWordsChanged
from attacktrain.attacks.fit import MASKED_LM, MIN_FIT, load_fit_scorer
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import ExhaustiveSearch, WordImportanceSearch
from attacktrain.attacks.searches.exhaustive import with_second_search
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.engine import run_all
from attacktrain.evaluation.suites import build_suite
from attacktrain.text.lexicon import Lexicon, load_lexicon
from attacktrain.text.phrases import article_for, fixed_spans
from attacktrain.text.wordlists import are_antonyms


def swaps(attack, text):
    return {(text[start:end], new) for start, end, new in allowed_edits(attack, [text])[0]}


def test_the_sentence_decides_which_sense_a_word_has():
    told, built = "She told us a long story about her youth.", "They live on the top story of the building."
    assert ("story", "tale") in swaps("faithful", told) - swaps("faithful", built)
    assert ("story", "floor") in swaps("faithful", built) - swaps("faithful", told)
    assert {("story", "tale"), ("story", "floor")} <= swaps("synonyms", told)


def test_a_words_ranking_is_that_of_the_masked_lm_run_plainly():
    text = "The plot was thin, though unforgettably staged."
    (words,) = run_all([load_fit_scorer("cpu").read(text)])
    tokenizer = AutoTokenizer.from_pretrained(MASKED_LM)
    with torch.no_grad():
        logits = AutoModelForMaskedLM.from_pretrained(MASKED_LM)(**tokenizer(text, return_tensors="pt")).logits
    expected = logits[0, 2].log_softmax(0).topk(5)
    assert words[4, 8].ranking.ids[0] == expected.indices[0]
    np.testing.assert_allclose(words[4, 8].ranking.log_probabilities[:5], expected.values, atol=0.3)  # In bf16 too.
    assert words[26, 39].ranking is None  # A word of several tokens.


def test_the_article_follows_the_new_word():
    found = swaps("faithful", "A huge crowd saw an excellent film.")
    assert {("A huge", "An enormous"), ("an excellent", "a superb")} <= found
    assert all(new.split()[0].lower() == article_for(new.split()[1]) for old, new in found if " " in old)
    plain = build_attack("faithful", splitter=build_attack("synonyms").splitter)
    assert {("huge", "enormous"), ("huge", "massive")} & swaps(plain, "A huge crowd came.") == {("huge", "massive")}


def test_a_noun_never_becomes_a_narrower_kind():
    text = "The artist made a film about a song."
    (looser, *_) = build_suite("standard-2", None, None, masked_lm=TINY_BERT, encoder=TINY_BERT).attacks
    narrower = {("a film", "a documentary"), ("artist", "painter")}
    assert narrower <= swaps(looser, text)
    assert ("a film", "a movie") in swaps("faithful", text) and not narrower & swaps("faithful", text)


@pytest.mark.parametrize("recipe", ["faithful", "exhaustive"])
def test_a_rows_swaps_are_judged_together(recipe):
    text = "The brilliant plot gives a vivid and careful look at a dangerous and funny journey."
    attack = build_attack(recipe)
    alone = replace(attack, constraints=[part for part in attack.constraints if not isinstance(part, FitTogether)])

    def outcome(attack, needed):
        weights = dict.fromkeys(["brilliant", "plot", "vivid", "careful", "dangerous", "funny", "journey"], 1.0)
        return attack_rows(attack, WeightedWords(weights, needed - 0.5 - len(weights)), [(text, 1)])[0].status

    assert [outcome(attack, 2), outcome(alone, 5), outcome(attack, 5)] == ["succeeded", "succeeded", "failed"]


def test_articles_go_by_sound():
    words = "an hour, an honest, an heir, an apple, an odd, an umbrella, an unimportant, an uneven, an onerous, "
    words += "a house, a useful, a unique, a european, a once, a one-time, a usual, a utopian, a unanimous, a year"
    assert all(article_for(pair.split()[1]) == pair.split()[0] for pair in words.split(", "))


@pytest.mark.parametrize(
    ("text", "fixed"),
    [
        ("it is pretty much a dull film", "pretty much"),
        ("in spite of its cast , it fails", "in spite of"),
        ("oliver stone directs with mr . brown", "oliver stone mr brown"),
        ("bill paxton gave up", "bill paxton gave up"),
        ('he adapts " the lovely bones " badly', "the lovely bones"),
        ("Shares of Apple fell. Traders sold.", "Apple"),
        ("a pretty , much loved film", ""),
    ],
)
def test_names_titles_and_phrases_stay_whole(text, fixed):
    spans = fixed_spans(text)
    assert {text[start:end] for start, end in spans} - {"mr"} == set(fixed.split()) - {"mr"}
    assert not any(end == span[1] for _, end, _ in allowed_edits("faithful", [text])[0] for span in spans)


def test_the_masked_lm_adds_words_that_wordnet_lacks_and_no_antonym():
    texts = [text for text, _ in demo_rows(count=24)]
    pairs = [
        (text[start:end].split()[-1].lower(), new.split()[-1].lower())
        for text, edits in zip(texts, allowed_edits("faithful", texts))
        for start, end, new in edits
    ]
    assert any(new not in load_lexicon().neighbours(old) for old, new in pairs)
    assert not any(are_antonyms(*pair) for pair in pairs)
    assert not {new for _, new in swaps("faithful", "The food was good.")} & {"bad", "terrible", "awful", "poor"}


def test_a_papers_recipe_takes_the_score_as_a_constraint():
    text = "She told us a long story about her youth."
    fitting = swaps(build_attack("synonyms", min_fit=MIN_FIT), text)
    assert ("story", "tale") in fitting
    assert len(fitting) < len(swaps("synonyms", text)) / 2


@pytest.mark.parametrize("recipe", ["input-reduction", "typos", "checklist"])
def test_listed_edits_apply_by_their_offsets(recipe):
    text = "Wonderful acting, and Mary didn't visit 3 cities."
    found = {text[:start] + new + text[end:] for start, end, new in allowed_edits(recipe, [text])[0]}
    assert found and text not in found and not any("  " in new or new[0] == " " for new in found)
    if recipe == "input-reduction":
        assert {"acting, and Mary didn't visit 3 cities.", "Wonderful, and Mary didn't visit 3 cities."} <= found


OPTIONS = {word: [f"{word}{number}" for number in range(count)] for word, count in zip("pqrst", (2, 1, 3, 2, 1))}


def over_options(search, *constraints, options=OPTIONS):
    return Attack(Untargeted(), [EditOnce(), *constraints], NeighbourSwap(Lexicon.from_mapping(options)), search)


@pytest.mark.parametrize("cap", [5, 2])
def test_exhaustive_agrees_with_a_plain_loop_over_all_combinations(cap):
    every = [" ".join(words) for words in itertools.product(*([word, *own] for word, own in OPTIONS.items()))]
    allowed = [text for text in every if 0 < sum(map(str.isdigit, text)) <= cap]
    outcomes = set()
    for seed in range(12):

        def rugged(texts, seed=seed):
            """No edit's effect says anything of another's."""
            scores = (zlib.crc32(f"{text}{seed}".encode()) / 2**32 - 1 / len(allowed) for text in texts)
            return [[0, 1 if text == every[0] else score] for text, score in zip(texts, scores)]

        (result,) = attack_rows(over_options(ExhaustiveSearch(), MaxWordsChanged(cap)), rugged, [(every[0], 1)])
        breaking = [text for text in allowed if rugged([text])[0][1] < 0]
        assert (
            result.perturbed in breaking
            if breaking
            else (result.stop_reason, result.queries) == ("proved", 1 + len(allowed))
        )
        outcomes.add(result.status)
    assert outcomes == {"succeeded", "failed"}


def needs_both(texts):
    return [[0.0, -1.0 if {"q0", "s1"} <= set(words_of(text)) else 4.0] for text in texts]


def test_exhaustive_breaks_a_victim_that_flips_only_when_two_given_edits_are_both_made():
    greedy = over_options(WordImportanceSearch())
    found = [attack_rows(a, needs_both, [("p q r s t", 1)])[0] for a in (greedy, over_options(ExhaustiveSearch()))]
    assert [(result.status, result.perturbed) for result in found] == [
        ("failed", "p q r s t"),
        ("succeeded", "p q0 r s1 t"),
    ]
    assert attack_rows(with_second_search(greedy), needs_both, [("p q r s t", 1)])[0].status == "succeeded"


def test_a_space_too_large_to_list_is_searched_across_plateaus_and_never_called_proved():
    options = {f"w{at}x": [f"w{at}y", f"w{at}z"] for at in range(12)}
    attack, text = over_options(ExhaustiveSearch(), options=options), " ".join(options)

    def plateau(texts):
        return [[0.0, 4.0 - 5 * (sum(word.endswith("y") for word in words_of(text)) >= 8)] for text in texts]

    assert math.prod(1 + len(own) for own in options.values()) > 500_000
    assert attack_rows(attack, plateau, [(text, 1)], query_budget=200)[0].status == "succeeded"
    (result,) = attack_rows(attack, WeightedWords({}, 1.0), [(text, 1)], query_budget=200)
    assert (result.stop_reason, result.queries) == ("query_budget", 200)
