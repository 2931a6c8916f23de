import random
import re
from dataclasses import replace

import pytest
from rapidfuzz.distance import OSA
from stubs import WeightedWords, attack_rows, demo_rows

from attacktrain import UsageError, build_attack, load_victim
from attacktrain.attacks import Probe
from attacktrain.attacks.runs import other_language
from attacktrain.data import load_examples
from attacktrain.engine import run_all
from attacktrain.models import FunctionVictim
from attacktrain.recipes.augmenters import build_augmenter
from attacktrain.text import Text
from attacktrain.text.spelling import SpellingRepair

WITHOUT_SWAPS = "slip,informal,case,punctuation,contraction,name,number,aside"
GERMAN = "Der Film war schön, aber 120 Minuten sind zu lang."


def proposals(kinds, content, label=1, seed=0):
    attack = build_attack("everyday", perturbation=kinds)
    probe = Probe(attack, None, Text(content, splitter=attack.splitter), label, seed)
    return run_all([probe.proposals(probe.original)])[0]


def variants(kinds, content, **settings):
    return {text.content for text in proposals(kinds, content, **settings)}


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("contraction", "I do not know.", {"I don't know."}),
        ("contraction", "It's been so.", {"It has been so."}),
        ("contraction", "That is how it is.", {"That's how it is."}),
        ("contraction", "Isn't it good?", set()),
        ("contraction", "it does n't work", {"it doesn't work", "it does not work"}),
        ("informal", "You don't.", {"U don't.", "Ya don't.", "You dont."}),
        ("case", "US or It", {"US or it"}),
        ("number", "40 days", {"38 days", "42 days"}),
        ("number", "in 1999", {"in 1998", "in 2000"}),
        ("number", "3 of us rated 80 , 90% , $45 , 70/100 , 25.50 , error 404 &#39;", set()),
        ("name", "Anna met Anna, Daniel Moore's son and hugh grant in SAN DIEGO.", set()),
        ("punctuation", "Mr. Lee?", {"Mr. Lee??", "Mr. Lee?!"}),
        ("punctuation", "a well-known man's:", {"a well known man's:", "a well-known man’s:"}),
    ],
)
def test_each_kind_makes_just_its_edits(kind, text, expected):
    assert variants(kind, text) == expected


def test_every_kind_is_made_and_named():
    text = "I told Anna that the huge story is not 100 pages long, you know."
    found = proposals(None, text)
    kinds = build_attack("everyday").transformation.kinds
    assert {each.kind for each in found} == set(kinds) == {"swap", *WITHOUT_SWAPS.split(",")}
    assert any(each.kind == "swap" and "tale" in each.content for each in found)
    assert all(text in each.content for each in found if each.kind == "aside")
    with pytest.raises(UsageError, match="slip"):
        build_attack("everyday", perturbation="slips")


def test_the_edits_are_few_fixed_and_fit_the_edit_table():
    rng = random.Random(0)
    pieces = [*" ,.!?-'’\n。", " ", " ", "a ", "do not", "n't", " 's", "it", "Anna", "40", "好", "é", "wonderful", "@x"]
    odd = ["".join(rng.choices(pieces, k=rng.randrange(10))) for _ in range(300)]
    for text in [*(text for text, _ in demo_rows(count=40)), *odd]:
        found = proposals(WITHOUT_SWAPS, text)
        assert all(len(each.edits) == 1 and each.edits[0][1] for each in found)
        assert len(found) <= 7 + 6 * len(Text(text).words) + 2 * len(re.findall(r"[,.!?。]", text))
        assert [each.edits for each in found] == [each.edits for each in proposals(WITHOUT_SWAPS, text, seed=1)]
    assert all(rule.per_edit or rule.edit_budget(Text("a")) for rule in build_attack("everyday").constraints)


def test_no_edit_loses_a_negation_or_touches_a_link():
    text = "It is not good, we never came without it, and they can't or do not see https://a.org/some-page."
    for found in variants(WITHOUT_SWAPS, text):
        assert len(re.findall(r"(?i)not\b|never|without|w/o|n['’]?t\b", found)) == 5, found
        assert "https://a.org/some-page" in found


def test_a_slip_is_one_readable_step_and_spells_no_word():
    for word in ("wonderful", "from", "form", "quiet", "Definitely", "receive"):
        found = variants("slip", word)
        assert 3 <= len(found) <= 4 and not found & {"from", "form", "quite", "quit", "firm"}
        assert all(slip[0] == word[0] and OSA.distance(slip, word) == 1 for slip in found)


@pytest.mark.parametrize(
    ("content", "label"),
    [
        (("We met Anna at 40.", "We met Laura at 50."), 1),
        ("We met Anna at 40.", "Wir trafen Anna."),
        ("We met Anna", [["We", "O"], ["met", "O"], ["Anna", "B-PER"]]),
    ],
)
def test_content_stays_where_it_bears_on_the_label(content, label):
    assert {each.kind for each in proposals("name,number,aside", "We met Anna at 40.")} == {"name", "number", "aside"}
    assert not proposals("name,number,aside", content, label)


@pytest.mark.parametrize(
    ("text", "kinds", "letters"),
    [
        (GERMAN, {"slip", "case", "punctuation", "number"}, r"[a-zäöü]"),
        ("Этот фильм очень хороший.", {"slip", "case", "punctuation"}, r"[а-я]"),
        ("这部电影不好看。", {"slip", "punctuation"}, r"[一-鿿]"),
    ],
)
def test_other_languages_get_the_kinds_that_apply_in_their_script(text, kinds, letters):
    found = proposals(None, text)
    assert {each.kind for each in found} == kinds
    assert all(re.fullmatch(letters, c) for each in found for c in each.content.lower() if c.isalpha())
    assert not any("不不" in each.content for each in found)


def test_a_run_says_which_kinds_apply():
    attack = build_attack("everyday")
    german = load_examples([(GERMAN, 0), ("Das ist nicht gut.", 1)])
    assert other_language(attack, german).endswith("edit: slip, case, punctuation, number.")
    assert other_language(attack, load_examples(demo_rows(count=20))) is None


def test_it_attacks_and_augments_with_several_kinds_in_a_row():
    results = attack_rows(build_attack("everyday", perturbation=WITHOUT_SWAPS), WeightedWords(), demo_rows(count=40))
    assert {result.status for result in results} <= {"succeeded", "failed", "skipped"}
    assert any(result.status == "succeeded" and result.words_changed > 1 for result in results)
    augmenter = build_augmenter("everyday", perturbation="case,number", pct_words_to_swap=1.0)
    (found,) = augmenter.augment("some 40 people")
    assert re.fullmatch(r"(SOME|Some) (38|42) (PEOPLE|People)", found)


def test_miscorrection_finds_the_slips_that_get_through_a_repair():
    repair = SpellingRepair()

    def reader(texts):
        return [[0.0, 1.0] if "quiet" in repair.repair(text).split() else [1.0, 0.0] for text in texts]

    rows = [("it is a quiet day", 1)]
    (result,) = attack_rows(build_attack("miscorrection"), FunctionVictim(reader), rows)
    assert result.status == "succeeded" and OSA.distance(result.original, result.perturbed) == 1
    attack = build_attack("miscorrection")
    probe = Probe(attack, None, Text("it is quiet and never great"), 1, 0)
    found = [text.content for text in run_all([probe.proposals(probe.original)])[0]]
    assert "it is quit and never great" in found and "it is quiet and never gerat" not in found
    assert all("never" in text and repair.repair(text) != probe.original.content for text in found)


def test_miscorrection_aims_at_the_victims_own_repair(bert_folder):
    def slips(victim):
        probe = Probe(build_attack("miscorrection"), victim, Text("the zorblax"), 1, 0)
        return {text.words[1] for text in run_all([probe.proposals(probe.original)])[0]}

    victim = load_victim(bert_folder)
    unaimed = slips(victim)
    rows = [f"{text} The zorblax." for text, _ in demo_rows(count=20)]
    victim.network.record = replace(victim.record, spelling=SpellingRepair(rows))
    assert "zroblax" in unaimed - slips(victim)
