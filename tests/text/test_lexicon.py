import gzip
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

from attacktrain.errors import UsageError
from attacktrain.text.lexicon import Lexicon, load_lexicon
from attacktrain.text.wordlists import are_antonyms, is_negation

VECTORS = "good 1 0\nfine 4 3\nbad -2 0\nokay 3 4\n"


def saved(tmp_path, content, name="words.txt"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def test_the_shipped_lexicon_is_the_default():
    lexicon = load_lexicon()
    assert lexicon is load_lexicon("wordnet") is load_lexicon(lexicon)
    assert (lexicon.name, lexicon.has_vectors) == ("wordnet-1", False)
    assert lexicon.similarity("good", "fine") is None
    assert lexicon.vector("good") is None
    assert lexicon.neighbours("qwxz") == ()
    assert lexicon.neighbours("terrible", 3) == lexicon.neighbours("terrible")[:3]


@pytest.mark.parametrize(
    "pair", ["ran sprinted", "loved adored", "movies films", "boring tedious", "bigger larger", "funny amusing"]
)
def test_replacements_are_inflected_to_fit(pair):
    word, replacement = pair.split()
    assert replacement in load_lexicon().neighbours(word)


@pytest.mark.parametrize(
    "pair", ["loved banged", "ran sprint", "good bad", "good best", "worst bad", "great terrible", "two cardinal"]
)
def test_rare_senses_other_forms_and_other_meanings_are_left_out(pair):
    word, replacement = pair.split()
    assert replacement not in load_lexicon().neighbours(word)


def test_every_shipped_row_is_clean():
    lexicon = load_lexicon()
    offered = set()
    assert len(lexicon.words()) > 50_000
    for word in lexicon.words():
        row = lexicon.neighbours(word, 1000)
        assert len({word, *row}) == len(row) + 1 > 1
        offered.update(row)
    assert all(re.fullmatch("[a-z]+", word) and not is_negation(word) for word in offered)
    assert offered.isdisjoint({"shit", "shitty", "fucking", "bitch", "bastards", "retarded", "whore", "crap"})
    assert not [(a, b) for a in lexicon.words()[::10] for b in lexicon.neighbours(a) if are_antonyms(a, b)]


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_table_keeps_its_rows_in_order_and_unfiltered(tmp_path, start, newline):
    lines = ["Good\tzesty\tbad\tvery good\t\t", "", "alone", "ten\t10", "good\tfine\tbad"]
    lexicon = load_lexicon(saved(tmp_path, start + newline.join(lines)))
    assert lexicon.words() == ("good", "alone", "ten")
    assert lexicon.neighbours("good") == ("zesty", "bad", "very good", "fine")
    assert lexicon.neighbours("ten") == ("10",)
    assert not lexicon.has_vectors


def test_the_name_follows_the_content(tmp_path):
    first = load_lexicon(saved(tmp_path, "a\tb\n")).name
    assert first.startswith("words.txt@")
    assert load_lexicon(saved(tmp_path, "a\tb\n")).name == first != load_lexicon(saved(tmp_path, "a\tc\n")).name


@pytest.mark.parametrize(
    "content", [VECTORS, "4 2\n" + VECTORS, "\ufeff" + VECTORS.replace("\n", " \r\n"), VECTORS.replace(" ", "\t")]
)
def test_vectors_give_neighbours_by_cosine(tmp_path, content):
    lexicon = load_lexicon(saved(tmp_path, content))
    assert lexicon.has_vectors
    assert lexicon.neighbours("good") == ("fine", "okay", "bad")
    assert lexicon.neighbours("good", 1) == ("fine",)
    assert lexicon.similarity("fine", "okay") == pytest.approx(24 / 25)
    assert lexicon.vector("fine").tolist() == [4, 3]
    assert (lexicon.similarity("good", "qwxz"), lexicon.vector("qwxz"), lexicon.neighbours("qwxz")) == (None, None, ())


def test_vector_neighbours_agree_with_a_full_sort(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 8))
    lexicon = load_lexicon(saved(tmp_path, "".join(f"w{i} {' '.join(map(str, row))}\n" for i, row in enumerate(rows))))
    for i, row in enumerate(rows):
        order = sorted(range(60), key=lambda j, row=row: -row @ rows[j] / np.linalg.norm(rows[j]))
        assert lexicon.neighbours(f"w{i}", 5) == tuple(f"w{j}" for j in order[1:6])


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (" \n", "a.tsv", "is empty"),
        (pickle.dumps({"good": ["fine"]}), "a.pkl", "not UTF-8 text"),
        ("good\tfine".encode("utf-16"), "a.tsv", "not UTF-8 text"),
        (b"1 2\ngood \0\0\0\0\0\0\0\0", "a.bin", "not UTF-8 text"),
        ("good,fine\n", "a.csv", "no tab"),
        (VECTORS + "odd 1\n", "a.txt", "Line 5"),
        (VECTORS + "odd 1 2 3\n", "a.txt", "Line 5"),
        (VECTORS + "odd nan 1\n", "a.txt", "Line 5"),
        (gzip.compress(VECTORS.encode(), mtime=0), "a.gz", "unpack it"),
        ("plain", "a.gz", "Cannot read"),
        (gzip.compress(b"attacktrain-table\t2\tnext\n", mtime=0), "a.gz", "version 2.*Upgrade"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, content, name, message):
    with pytest.raises(UsageError, match=message):
        load_lexicon(saved(tmp_path, content, name))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"no lexicon file at .*gone"):
        load_lexicon(tmp_path / "gone")


def test_version_1_still_opens():
    lexicon = load_lexicon(Path(__file__).parents[1] / "fixtures" / "lexicon-v1.tsv.gz")
    assert {word: lexicon.neighbours(word) for word in lexicon.words()} == {
        "good": ("fine", "decent"),
        "ran": ("sprinted",),
    }


def test_from_mapping():
    lexicon = Lexicon.from_mapping({"Good": ["fine", "nice"]}, "mine")
    assert (lexicon.name, lexicon.neighbours("good")) == ("mine", ("fine", "nice"))
    with pytest.raises(UsageError, match="Give a list"):
        Lexicon.from_mapping({"good": "fine"}, "mine")


def test_lexicons_reach_worker_processes(tmp_path):
    copy = pickle.loads(pickle.dumps(load_lexicon(saved(tmp_path, VECTORS))))
    assert copy.neighbours("good", 1) == ("fine",)
