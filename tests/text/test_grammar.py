import pytest

from attacktrain.text.grammar import fits, inflections, parts_of_speech, tag


@pytest.mark.parametrize(
    ("sentence", "tags"),
    [
        ("They love the film", "PRON VERB DET NOUN"),
        ("Their love will last", "DET NOUN VERB VERB"),
        ("We don’t film at night", "PRON VERB VERB ADP NOUN"),
        ("The plot is very moving", "DET NOUN VERB ADV ADJ"),
        ("It tastes like chalk", "PRON VERB ADP NOUN"),
        ("a boring play", "DET ADJ NOUN"),
        ("it works beautifully", "PRON VERB ADV"),
        ("I did n't like the works", "PRON VERB PRT VERB DET NOUN"),
        ("42 zorbish blorks ?!", "NUM ADJ NOUN X"),
        ("", ""),
    ],
)
def test_words_are_tagged_in_context(sentence, tags):
    assert tag(sentence.split()) == tuple(tags.split())


def test_parts_of_speech():
    assert parts_of_speech("Films") == {"NOUN", "VERB"}
    assert parts_of_speech("the") == {"DET"}
    assert parts_of_speech("qwxz") == frozenset()


@pytest.mark.parametrize(
    ("word", "replacement", "used_as", "expected"),
    [
        ("ran", "sprinted", "VERB", True),
        ("Ran", "Sprint", "VERB", False),
        ("ran", "eaten", "VERB", False),
        ("movies", "film", "NOUN", False),
        ("film", "movie", "NOUN", True),
        ("film", "movie", "VERB", False),
        ("film", "picture", "VERB", False),  # a verb too, but alike only as a noun
        ("good", "nicer", "ADJ", False),
        ("good", "the", "ADJ", False),
        ("in", "table", "ADP", False),
        ("good", "qwxz", "ADJ", True),
        ("qwxz", "good", "NOUN", True),
    ],
)
def test_a_replacement_fits_in_part_of_speech_and_inflection(word, replacement, used_as, expected):
    assert fits(word, replacement, used_as) is expected


def test_inflections():
    assert inflections("Took", "VERB") == ("take", "taken", "takes", "taking")
    assert inflections("mice", "NOUN") == ("mouse",)
    assert inflections("good", "ADJ") == ("best", "better")
    assert inflections("the", "DET") == inflections("qwxz", "NOUN") == ()
