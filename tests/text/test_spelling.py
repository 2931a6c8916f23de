import json
import pickle
import random
import subprocess
import sys

import pytest
from stubs import demo_rows

from attacktrain.errors import UsageError
from attacktrain.text.spelling import Correction, SpellingRepair, corrected, original_span
from attacktrain.text.spelling.slips import one_slip_away
from attacktrain.text.wordlists import NEGATIONS, is_negation

ROWS = [text for text, _ in demo_rows()]
OPENINGS = ["we like", "they sell", "you want", "buy", "return", "i broke"]


@pytest.fixture(scope="module")
def plain():
    return SpellingRepair()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a wondreful and very entertaning story", "a wonderful and very entertaining story"),
        ("Absolutly terrrrrible, I was dissapointed.", "Absolutely terrible, I was disappointed."),
        ("the carachter's well-writen speech", "the character's well-written speech"),
        ("it is a g00d idea", "it is a good idea"),
        ("we went there atleast twice", "we went there at least twice"),
        ("it was notgood at all", "it was not good at all"),
        ("they are mad atLondon", "they are mad at London"),
        ("a ter rible waste of time", "a terrible waste of time"),
        ("i would nevre go back", "i would never go back"),
        ("a long and unintresting talk", "a long and uninteresting talk"),
        ("  tabs\tand 😀 are kept , definately\n", "  tabs\tand 😀 are kept , definitely\n"),
    ],
)
def test_slips_are_mended(plain, typed, meant):
    assert plain.repair(typed) == meant


def test_the_context_chooses(plain):
    assert plain.repair("a huge piace of cake") == "a huge piece of cake"
    assert plain.repair("it takes piace in town") == "it takes place in town"


@pytest.mark.parametrize(
    "text",
    [
        "my router is fine and the colour is my favorite",
        "i dont know , it wasnt bad and i cant say thats true",
        "it dosn 't work",
        "We met Murthy and Okonkwo at Verizon.",
        "lol gonna be a selfie , tbh its kinda meh",
        "the 35mm lens , part AB-1200x , costs $40 for an mp3 or sku b4d7",
        "see https://example.org/wondreful or mail wondreful@example.org , @wondreful #wondreful",
        "open wondreful.txt in /usr/wondreful and call wondreful_thing or `wondreful`",
        "an ungood and rewatchable film for bloggers",
        "der film ist nicht interessant und sehr langweilig",
        "una historia excelente con actores fantasticos",
        "tama elokuva oli todella fantastinen ja kaunis",
        "这部电影很好看",
        "we are in credible company , and no where else",
        "",
    ],
)
def test_what_is_meant_is_left(plain, text):
    assert plain.corrections(text) == []


def test_no_slip_in_a_negation_is_mended_to_another_word(plain):
    rng, mended = random.Random(0), 0
    for negation in sorted(filter(str.isalpha, NEGATIONS)):
        for typed in rng.sample(sorted(set(one_slip_away(negation))), 40):
            for _, _, new in plain.corrections(f"it is {typed} so definately")[:-1]:
                mended += 1
                assert any(map(is_negation, new.split())), (typed, new)
    assert mended > 100
    assert "funny" not in plain.repair("it is nfunny , and definately long").split()


def test_words_of_the_field_are_kept_and_mended_to(plain):
    repair = SpellingRepair([*ROWS, *(f"{opening} the fantastix today" for opening in OPENINGS)])
    assert plain.repair("a fantastix thing") == "a fantastic thing"
    assert repair.repair("a fantastix thing , the fatnastix today") == "a fantastix thing , the fantastix today"
    assert SpellingRepair(ROWS, ["Fantastix", "##ing"]).repair("a fantastix thing") == "a fantastix thing"


def test_what_few_rows_have_is_not_saved():
    rare = [f"{opening} zorblatt zorblatt purple walrus" for opening in OPENINGS[:4]]
    copies = [f"ticket {number} : quuxling !" for number in range(20)]
    apart = [f"{opening} walrus , so purple" for opening in OPENINGS]
    saved = json.dumps(SpellingRepair([*ROWS, *rare, *copies, *apart]).to_dict())
    assert "walrus" in saved and "so purple" in saved
    assert not any(secret in saved for secret in ("zorblatt", "quuxling", "purple walrus"))


@pytest.mark.parametrize("rows", [["Der Film war langweilig und viel zu lang."], ["这部电影很好看"]])
def test_rows_in_another_language_turn_it_off(rows):
    repair = SpellingRepair(rows)
    assert not repair.is_active and repair.repair("a wondreful story") == "a wondreful story"


def test_spans_lead_back_to_the_original(plain):
    text = "a ter rible day atleast in Paris , definately"
    corrections = plain.corrections(text)
    assert corrections[0] == Correction(2, 11, "terrible")
    repaired, found = corrected(text, corrections), []
    for word in repaired.split():
        start = repaired.index(f" {word}") + 1 if found else 0
        found.append(text[slice(*original_span(corrections, start, start + len(word)))])
    assert found == ["a", "ter rible", "day", "atleast", "atleast", "in", "Paris", ",", "definately"]


def test_any_text_gives_ordered_spans(plain):
    rng = random.Random(0)
    pieces = [
        *"  -'’.@İß1\n",
        "ter",
        "rible",
        "wondreful",
        "A",
        "s",
        "ooo",
        "é",
        "\ud800",
        "x" * 40,
        "Ｗ",
        "the",
        "\u212a",
    ]
    for _ in range(500):
        text = "".join(rng.choices(pieces, k=12))
        edges = [edge for start, end, _ in plain.corrections(text) for edge in (start, end)]
        assert edges == sorted(edges) and max(edges, default=0) <= len(text)


def test_it_is_the_same_after_saving_and_in_another_process(tmp_path):
    repair = SpellingRepair([*ROWS, *(f"{opening} the fantastix today" for opening in OPENINGS)], ["Okonkwo"])
    repair.save(path := tmp_path / "repair.json")
    assert SpellingRepair.load(path) == repair == pickle.loads(pickle.dumps(repair)) != SpellingRepair()
    text = "the fatnastix today was a gerat peice of wrok"
    code = (
        "import sys; from attacktrain.text.spelling import SpellingRepair as S; "
        "print(S.load(sys.argv[1]).repair(sys.argv[2])); assert 'torch' not in sys.modules"
    )
    printed = subprocess.run([sys.executable, "-c", code, path, text], capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == repair.repair(text) == "the fantastix today was a great piece of work"


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 2}, "Upgrade"), ({"words": []}, "damaged"), ({"words": {"a": 0}}, "damaged")]
)
def test_a_later_or_damaged_file_is_refused(plain, change, message):
    with pytest.raises(UsageError, match=message):
        SpellingRepair.from_dict(plain.to_dict() | change)
