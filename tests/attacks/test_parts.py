import unicodedata

import numpy as np
import pytest
from stubs import WeightedWords, attack_rows

from attacktrain import UsageError, build_attack
from attacktrain.attacks import Attack, Goal, Probe, Search, WordSwap
from attacktrain.attacks import constraints as rules
from attacktrain.attacks import transformations as edits
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GreedySearch
from attacktrain.engine import run_all
from attacktrain.text import Text
from attacktrain.text.lexicon import Lexicon, load_lexicon


def candidates(transformation, text, *constraints, names=None):
    text = text if isinstance(text, Text) else Text(text, names)
    probe = Probe(Attack(Goal(), constraints, transformation, Search()), None, text, None, 0)
    return {found.content for found in run_all([probe.candidates(text)])[0]}


class Shout(WordSwap):
    def replacements(self, word, rng):
        return [word.upper()]


@pytest.mark.parametrize(
    ("transformation", "word", "expected"),
    [
        (edits.SwapCharacters(every=True), "film", "iflm flim fiml"),
        (edits.SwapCharacters(every=True, inner=True), "film", "flim"),
        (edits.DeleteCharacter(every=True), "good", "ood god goo"),
        (edits.DeleteCharacter(every=True), "ne\u0301e", "e\u0301e ne ne\u0301"),
        (edits.DeleteCharacter(every=True), "a", ""),
        (edits.DeleteCharacter(every=True), "ab" * 51, ""),
        (edits.KeyboardTypo(every=True, inner=True), "aSk", "aWk aEk aAk aDk aZk aXk"),
        (edits.InvisibleCharacter(every=True), "ok", "o\u200bk o\u200ck o\u200dk"),
        (edits.Homoglyph(every=True), "at", "\u0430t"),
        (edits.HiddenReordering(every=True), "too", "\u2066\u202eot\u202c\u2069o"),
    ],
)
def test_every_variant_of_a_word(transformation, word, expected):
    assert candidates(transformation, word) == set(expected.split())


@pytest.mark.parametrize("seed", range(20))
def test_a_random_character_edit_is_one_edit(seed):
    rng = np.random.default_rng(seed)
    (longer,) = edits.InsertCharacter(inner=True).replacements("film", rng)
    assert "film" in {longer[:i] + longer[i + 1 :] for i in (1, 2, 3)}
    (other,) = edits.SubstituteCharacter().replacements("film", rng)
    assert sum(a != b for a, b in zip(other.lower(), "film", strict=True)) == 1
    (split,) = edits.InsertSpace().replacements("film", rng)
    assert split in ("f ilm", "fi lm", "fil m")
    (hidden,) = edits.HiddenDeletion().replacements("film", rng)
    assert hidden[: hidden.index("\b") - 1] + hidden[hidden.index("\b") + 1 :] == "film"
    (twin,) = edits.Homoglyph().replacements("Paper", rng)
    assert sum(not unicodedata.name(letter).startswith("LATIN") for letter in twin) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is not fun.", {"It's not fun.", "It isn't fun."}),
        ("We won’t go; it's been dull", {"We will not go; it's been dull", "We won’t go; it has been dull"}),
        ("Isn't it good?", set()),
        ("See how it is.", set()),
        ("Try it. Is that all", set()),
    ],
)
def test_contractions(text, expected):
    assert candidates(edits.Contractions(), text) == expected


def test_names_and_numbers_keep_their_kind():
    names = edits.ChangeName(kinds=[["Anna", "Emma"], ["Paris", "Lima"]])
    assert candidates(names, "Anna's in paris") == {"Emma's in paris", "Anna's in lima"}
    assert candidates(names, "PARIS: Paris's best") == {"LIMA: Lima's best"}
    assert candidates(edits.ChangeNumber(), "it&#39;s") == set()
    assert candidates(edits.ChangeNumber(9), "3") == {"2", "4", "5", "6"}
    assert candidates(edits.ChangeNumber(9), "Two, one, 1, 007") == {f"{n}, one, 1, 007" for n in ("Three", "Four")}
    assert all(0 < abs(int(year) - 1999) <= 10 for year in candidates(edits.ChangeNumber(), "1999"))


def test_word_edits_stay_in_their_field():
    pair, swap = ("good", "a film"), Lexicon.from_mapping({"good": ["fine"]})
    assert candidates(edits.DeleteWord(), pair) == {("good", "film"), ("good", "a")}
    assert candidates(edits.ExchangeWords(), pair) == {("good", "film a")}
    assert candidates(edits.NeighbourInsertion(swap), pair) == {("good fine", "a film")}


@pytest.mark.parametrize(
    ("constraint", "edited"),
    [
        (rules.Protect(["new york", "AC"]), "The Acme sells X-17 in"),
        (rules.Protect(patterns=[r"\d+", "cm"]), "The sells in New York"),
        (rules.Stopwords(), "Acme sells X-17 New York"),
        (rules.MinWordLength(4), "Acme sells X-17 York"),
    ],
)
def test_which_words_stay_open(constraint, edited):
    text = Text("The Acme sells X-17 in New York")
    assert [text.words[slot] for slot in constraint.editable(text, range(7))] == edited.split()


def test_a_protected_word_is_safe_from_edits_that_begin_beside_it():
    assert candidates(edits.Contractions(), "It is fun", rules.Protect("is")) == set()
    assert candidates(edits.ExchangeWords(), "a b c", rules.Protect("b")) == {"c b a"}
    assert candidates(Shout(), ("a", "b"), rules.FreezeFields(("Q",)), names=["q", "r"]) == {("a", "B")}


def test_a_wrong_protection_is_refused():
    with pytest.raises(UsageError, match="not a valid regular expression"):
        build_attack("pwws", protect="re:(")
    with pytest.raises(UsageError, match="no field 'title'"):
        attack_rows(build_attack("pwws", protect="field:title"), WeightedWords(), [("good", 1)])


def test_the_cap_counts_edits_and_not_shifted_words():
    text, cap = Text("a b c d e f g h i j"), rules.MaxWordsChanged(max_fraction=0.2)
    inserted = text.insert_before(0, "x")
    texts = [inserted, inserted.delete(4), inserted.delete(4).replace(9, "y")]
    assert cap.filter(texts) == texts[:2]
    assert [cap.cap(n) for n in (1, 11, 15)] == [1, 3, 3]


def test_edit_distance_is_summed_over_fields():
    text = Text(("kitten", "flaw")).replace(0, "sitting").replace(1, "lawn")
    assert [rules.MaxEditDistance(limit).allows(text) for limit in (4, 5)] == [False, True]


def test_constraints_on_word_vectors(tmp_path):
    (tmp_path / "vectors.txt").write_text("good 1 0\nfine 0.8 0.6\nbad 0 1\nfilm 0 -1\n")
    vectors = load_lexicon(tmp_path / "vectors.txt")
    swap = edits.NeighbourSwap(Lexicon.from_mapping({"good": ["fine", "bad"]}))
    assert candidates(swap, "good film", rules.WordSimilarity(vectors, 0.79)) == {"fine film"}
    assert candidates(swap, "good film", rules.WordSimilarity(vectors, 0.81)) == set()
    # The mean of two vectors moves by half: (0.2² + 0.6²) / 4 = 0.1 for "fine", and 0.5 for "bad".
    assert candidates(swap, "good film", rules.MeanVectorDistance(vectors, 0.11)) == {"fine film"}
    assert candidates(swap, "good film", rules.MeanVectorDistance(vectors, 0.09)) == set()


def test_each_constraint_is_charged_with_what_it_rejected():
    swap = edits.NeighbourSwap(Lexicon.from_mapping({"good": ["bad", "magnificent", "splendiferous", "fine"]}))
    attack = Attack(
        Untargeted(), [rules.EditOnce(), rules.LabelGuard(), rules.MaxEditDistance(4)], swap, GreedySearch()
    )
    (result,) = attack_rows(attack, WeightedWords({}, 1), [("good", 1)])
    assert (result.proposed, result.rejected) == (4, {"LabelGuard": 1, "MaxEditDistance": 2})


def test_a_splitter_decides_what_a_word_is():
    def pairs(string):
        return [(start, start + 2) for start in range(0, len(string) - 1, 2)]

    attack = build_attack("synonyms", lexicon=Lexicon.from_mapping({"好看": ["精彩"]}), splitter=pairs)
    (result,) = attack_rows(attack, lambda texts: [[0.0, 1.0 - 2 * ("精彩" in t)] for t in texts], [("电影好看", 1)])
    assert (result.perturbed, result.num_words, result.words_changed) == ("电影精彩", 2, 1)
