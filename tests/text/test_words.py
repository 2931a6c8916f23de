import pytest

from attacktrain import AttackArgs, Attacker, build_attack, build_augmenter
from attacktrain.text import split_all_words, split_words

NOT_PROSE = [
    "https://news.example.org/good/story?id=big&lang=en",
    "www.example.de/small",
    "example.com",
    "bit.ly/great",
    "first.last+tag@mail.example.co.uk",
    "@happy_cat",
    "<a href=\"/good\" title='nice one' hidden>",
    "</s>",
    "<br />",
    "&lt;strong&gt;",
    "&amp;quot;",
    "&#x27;",
    "<|endoftext|>",
]


def words(text, splitter=split_words):
    return [text[start:end] for start, end in splitter(text)]


@pytest.mark.parametrize("piece", NOT_PROSE)
def test_what_is_not_prose_holds_no_word(piece):
    assert words(f"see ({piece} ) here") == ["see", "here"]
    assert len(words(f"see {piece} here", split_all_words)) > 2


@pytest.mark.parametrize(
    "text", ["so b@d", "R&D and Q&A; too", "if a <b and c> d", "good.It ended", "#happy at 3.5", "and/or e.g. this"]
)
def test_prose_that_looks_alike_keeps_its_words(text):
    assert words(text) == words(text, split_all_words)


def test_a_link_ends_where_unspaced_text_begins():
    assert words("看https://example.com/a很好") == ["看", "很", "好"]


@pytest.mark.parametrize("name", ["wordnet", "eda", "charswap"])
def test_augmenters_leave_it_whole(name):
    text = " good ".join(NOT_PROSE)
    variants = build_augmenter(name, pct_words_to_swap=1.0, transformations_per_example=4).augment(text)
    assert variants and all(piece in variant for variant in variants for piece in NOT_PROSE)


@pytest.mark.parametrize(("options", "status"), [({}, "failed"), ({"splitter": split_all_words}, "succeeded")])
def test_an_attack_edits_a_link_only_when_asked_to(options, status):
    def model(texts):
        return [[0.5, float("/good/" in text)] for text in texts]

    attack = build_attack("synonyms", **options)
    (result,) = Attacker(attack, [(f"read {NOT_PROSE[0]}", 1)], AttackArgs(silent=True), model=model).attack_dataset()
    assert result.status == status
