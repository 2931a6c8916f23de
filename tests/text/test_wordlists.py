import pytest

from attacktrain.errors import UsageError
from attacktrain.text.wordlists import are_antonyms, is_negation, load_stopwords, looks_english


def test_default_stopwords_hold_negations_and_pieces_but_no_content_words():
    assert {"the", "not", "never", "n't", "ca", "s", "isn't", "isn’t"} <= load_stopwords()
    assert load_stopwords().isdisjoint({"good", "film", "like", "well", "won"})


def test_own_stopwords_come_from_a_file_or_a_list(tmp_path):
    (tmp_path / "stop.txt").write_bytes("\ufeffThe\r\n\r\n of \r\n".encode())
    assert load_stopwords(str(tmp_path / "stop.txt")) == load_stopwords(["THE", "of"]) == {"the", "of"}
    assert load_stopwords([]) == frozenset()
    with pytest.raises(UsageError, match="gone"):
        load_stopwords(tmp_path / "gone")


def test_negations():
    assert all(map(is_negation, ["Not", "n't", "isn’t", "never", "cannot", "dont", "without", "hardly"]))
    assert not any(map(is_negation, ["note", "knot", "want", "now", ""]))


@pytest.mark.parametrize(
    "pair",
    ["good bad", "Loved hated", "better worse", "bearable unbearable", "useful useless", "funny unfunny", "wins loses"],
)
def test_antonyms_either_way_round(pair):
    a, b = pair.split()
    assert are_antonyms(a, b)
    assert are_antonyms(b, a)


@pytest.mark.parametrize("pair", ["good fine", "good good", "valuable invaluable", "press impress", "film movie"])
def test_not_antonyms(pair):
    assert not are_antonyms(*pair.split())


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("It isn't the finest film that Spielberg has made.", True),
        ("?! 42", True),
        ("这部电影很好看", False),
        ("बहुत अच्छी फ़िल्म", False),
        ("Der Film war leider viel zu lang und langweilig.", False),
        ("Ce film est vraiment très beau et les acteurs sont formidables.", False),
        ("La película es muy buena y los actores son excelentes.", False),
    ],
)
def test_looks_english(text, english):
    assert looks_english([text]) is english
