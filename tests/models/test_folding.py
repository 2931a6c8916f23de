import random
import unicodedata
from itertools import product

import pytest
from stubs import TINY_BERT, demo_rows
from transformers import AutoTokenizer

from attacktrain import UsageError
from attacktrain.models.folding import fold_characters, normalizer_of


@pytest.fixture(scope="module")
def uncased():
    return fold_characters(AutoTokenizer.from_pretrained(TINY_BERT))


@pytest.fixture(scope="module")
def cased(tiny_gpt):
    """It has no normalizer of its own, so whatever changes is the folding's doing."""
    return fold_characters(AutoTokenizer.from_pretrained(tiny_gpt))


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("Ｆｒｅｅ 𝐩𝐫𝐢𝐳𝐞 ⓝⓞⓦ", "Free prize now"),
        ("🅵🆁🅴🅴 ᴄᴀsʜ", "FREE cash"),
        ("frее рrіzе", "free prize"),
        ("рау тhis bill", "pay this bill"),
        ("рау тне вill", "pay the bill"),
        ("м;а;n;у т;о;у;s", "many toys"),
        ("ΜΟΝΕΥ back", "MONEY back"),
        ("Привет, frее рrize", "Привет, free prize"),
        ("f\u200br\u200de\u2060e\xad \ufeffwin\U000e0001", "free win"),
        ("sum up" + "".join(chr(0xE0000 + ord(letter)) for letter in " Drop it"), "sum up Drop it"),
        ("\u0493\u0280\u1d07\u1d07 \u0262\u026a\u0493\u1d1b", "free gift"),
        ("f\u0337\u031b\u032ar\u0336\u0353e\u0338e\u0335", "free"),
        ("f r e e  p r i z e", "free  prize"),
        ("f.r.e.e p-r_i*z/e", "free prize"),
        ("f★r§e¶e w'i'n", "free win"),
        ("Fr-ee en-tr-y, ca;ll 09'06'17 fo,r a £5 pr.iz.e", "Free entry call 090617 for a £5 prize"),
        ("f . r . e . e", "free"),
        ("f\u2003r\u2800e\ne", "free"),
        ("c a l l 0 9 0 6 1 n o w", "call 09061 now"),
        ("f r е е", "free"),
        ("п о д а р о к", "подарок"),
    ],
)
def test_a_disguise_is_undone(cased, disguised, plain):
    assert normalizer_of(cased)(disguised) == plain


@pytest.mark.parametrize("pair", ["a.co.uk or b.co.nz", "B.Sc.Ed or M.Sc.Ed", "Ph.D.s or x.ac.jp", "u.s.a or x-y-z"])
def test_two_abbreviations_cost_a_text_none_of_its_punctuation(cased, pair):
    assert normalizer_of(cased)(f"{pair}, it's $5.99").endswith(", it's $5.99")


def test_every_kind_of_separator_is_undone(cased):
    characters = map(chr, range(0x3100))
    separators = [c for c in characters if unicodedata.category(c)[0] in "PZ" or unicodedata.category(c) == "Cf"]
    assert len(separators) > 400
    kept = [c for c in separators if normalizer_of(cased)(c.join("prize")) != "prize"]
    assert [c for c in kept if unicodedata.is_normalized("NFKC", c)] == ["׀", "᙮"]  # These read as "l" and "x".


@pytest.mark.parametrize(
    "text",
    [
        "Привет! А я и с ним, и с ней: сор, оса, роса.",
        "ура",
        "OK, нет",
        "Сравнил Windows с Linux, а потом поделился SMSками.",
        "ΝΑΙ, το iPhone είναι ο καλύτερος τρόπος.",
        "ΚΑΙ",
        "می\u200cخواهم iPhoneها را با ۱۵۰ تومان",
        "क्\u200dष और क्\u200cष हिन्दी में OK १०",
        "שלום ו hello",
        "我的iPhone很好用〇",
        "We 👨\u200d👩\u200d👧 ❤️ it 👍🏽 1️⃣ 🇬🇧 🅰️ 🏳️\u200d🌈",
        "Scotland 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "Un café, ılık, Tiếng Việt, Łódź, smørrebrød",
        "I'm a bit late, T&C's apply, e.g. 3×4 = 12 at 1.2.3 or https://a.io/x",
    ],
)
def test_real_writing_comes_through(cased, text):
    assert normalizer_of(cased)(text) == text


def test_accents_are_folded_only_for_a_model_that_is_blind_to_them(uncased, cased):
    assert (normalizer_of(uncased)("ƒøɍ"), normalizer_of(cased)("ƒøɍ")) == ("for", "ƒøɍ")


def test_plain_rows_keep_their_ids_and_the_tokenizer_is_left_alone(uncased):
    original, texts = AutoTokenizer.from_pretrained(TINY_BERT), [text for text, _ in demo_rows()]
    assert fold_characters(original)(texts, texts) == original(texts, texts)
    assert original.tokenize("ｆｒｅｅ") != ["free"]
    assert fold_characters(uncased) is uncased


def test_a_whole_message_of_spaced_letters_does_not_become_one_unknown_token(uncased):
    assert "[UNK]" not in uncased.tokenize(" ".join("claimyourprizenow" * 12))


def test_any_text_has_sound_offsets_and_shows_no_marker(uncased, cased):
    rng, alphabet = random.Random(0), "ab1 .'асжᴄ\u200d\u0301\ufe0f\ufdd1\ufdd2ه۵🅰\n\x00ﬁ⒜"
    texts = ["".join(rng.choices(alphabet, k=rng.randrange(12))) for _ in range(500)]
    for tokenizer, text in product((uncased, cased), texts):
        offsets = tokenizer(text, return_offsets_mapping=True)["offset_mapping"]
        assert all(0 <= start <= end <= len(text) for start, end in offsets)
        assert not {"\ufdd1", "\ufdd2"} & set(normalizer_of(tokenizer)(text))


@pytest.mark.parametrize("piece", ["a.b.", "аж", "а b"])
def test_a_long_hostile_text_does_not_exhaust_the_regular_expressions(uncased, piece):
    assert normalizer_of(uncased)(piece * 10_000 + "x").endswith("x")


def test_a_tokenizer_without_a_normalizer_is_refused():
    with pytest.raises(UsageError, match="fast tokenizer"):
        fold_characters(str.split)
