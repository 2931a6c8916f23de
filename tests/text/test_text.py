import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attacktrain import UsageError
from attacktrain.text import Text, match_case

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
unicode = st.text(st.one_of(st.characters(), st.sampled_from(list("ab '-  é́这😀\n"))), max_size=40)


@pytest.mark.parametrize("string", ["She isn't a so-called 'expert'", "She isn’t a so-called ‘expert’"])
def test_quotes_stay_outside_words(string):
    assert [word.replace("’", "'") for word in Text(string).words] == ["She", "isn't", "a", "so-called", "expert"]


def test_an_edit_finds_its_word_by_span_and_not_by_search():
    assert Text("the theme he hated").replace(2, "she").content == "the theme she hated"


@pytest.mark.parametrize("new", ["g×od", "top_notch", "very good", "😀", "cafe\u0301"])
def test_a_replacement_keeps_its_slot(new):
    text = Text("a good film 😀 indeed").replace(1, new).replace(2, "movie")
    assert text.content == f"a {new} movie 😀 indeed"
    assert text.changed == (1, 2)


def test_everything_outside_an_edit_is_kept():
    text = Text("L'hôtel  v2.0.1, U.S. prices : good")
    assert text.replace(len(text.words) - 1, "fine").content == "L'hôtel  v2.0.1, U.S. prices : fine"


@pytest.mark.parametrize(("word", "expected"), [("good", "fine"), ("Good", "Fine"), ("GOOD", "FINE"), ("A", "Fine")])
def test_case_is_carried_over(word, expected):
    assert match_case("fine", word) == expected


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        ([0], "b (c d), e."),
        ([1], "a (c d), e."),
        ([2], "a b (d), e."),
        ([3], "a b (c), e."),
        ([4], "a b (c d),."),
        ([1, 0], "(c d), e."),
    ],
)
def test_a_deletion_owns_one_adjoining_space(slots, expected):
    text = Text("a b (c d), e.")
    for slot in slots:
        text = text.delete(slot)
    assert text.content == expected


def test_an_insertion_counts_as_one_change():
    text = Text("one two three").insert_before(0, "zero")
    assert (text.content, text.changed) == ("zero one two three", (0,))


def test_fields_are_kept_apart():
    text = Text(("a man sleeps", "he rests"), ["premise", "hypothesis"])
    assert text.replace(3, "she").content == ("a man sleeps", "she rests")
    assert text.window(3, 15) == "he rests"


@pytest.mark.parametrize(
    ("string", "count"), [("这部电影很好看", 7), ("とても良い映画", 7), ("बहुत अच्छी फ़िल्म", 3), ("good电影 ok", 4)]
)
def test_other_scripts_are_split(string, count):
    assert len(Text(string).words) == count


def test_a_splitter_with_overlapping_spans_is_refused():
    with pytest.raises(UsageError, match="splitter"):
        Text("abc", splitter=lambda string: [(0, 2), (1, 3)])


@seeded
@given(unicode)
def test_any_string_makes_a_round_trip(string):
    text = Text(string)
    assert text.edit({}).content == string
    assert [string[start:end] for start, end in text.spans] == list(text.words)


@seeded
@given(unicode, st.lists(st.tuples(st.integers(0, 100), unicode.filter(bool)), max_size=4))
def test_an_edit_changes_only_its_span(string, edits):
    text = Text(string + " word")
    for position, new in edits:
        slot = position % len(text.words)
        start, end = text.spans[slot]
        expected = text.content[:start] + new + text.content[end:]
        text = text.replace(slot, new)
        assert text.content == expected


@seeded
@given(unicode, st.lists(st.tuples(st.integers(0, 100), st.sampled_from(["", "x", "y z"])), max_size=6))
def test_a_text_depends_on_its_words_and_not_on_the_order_of_edits(string, edits):
    text = original = Text(string + " one two")
    for position, new in edits:
        slot = position % len(text.words)
        text = text.replace(slot, new)
        at_once = original.edit(enumerate(text.words))
        assert text.window(slot, 3) == at_once.window(slot, 3)
        assert (text.content, text.changed) == (at_once.content, at_once.changed)
