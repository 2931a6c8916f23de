"""Stopwords, negations and antonyms: the words that an attack leaves alone or must not offer."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

from attacktrain.errors import UsageError
from attacktrain.text.tables import FOLDER, shipped_table, word_list

__all__ = ["are_antonyms", "is_english", "is_negation", "load_stopwords", "looks_english"]

_NEGATED_VERBS = "ai are ca could did do does had has have is must need should was were wo would"
_NEGATING_WORDS = (
    "no not never none nor neither nothing nobody nowhere noone no-one without cannot hardly scarcely barely"
)
NEGATIONS = frozenset([*_NEGATING_WORDS.split(), *(f"{verb}nt" for verb in _NEGATED_VERBS.split())])
"""Those that are written with no apostrophe."""
_NEGATING_PREFIXES = ("un", "non", "non-", "dis", "in", "im", "il", "ir", "mis", "anti", "anti-")
# Words that only look negated.
_FALSE_NEGATIVES = frozenset(
    {"invaluable", "inflammable", "infamous", "inhabitable", "impassioned", "unloose", "unloosen", "unravel", "unthaw"}
    | {"unless", "until", "into", "inside", "indoors", "inborn", "inbuilt", "input", "intake", "income", "insight"}
    | {"inform", "intend", "intense", "invest", "invent", "indeed", "impress", "imprint", "imprison", "implant"}
    | {"impart", "import", "impose", "improve", "impulse", "imperil", "irradiate", "inflame", "inset", "inlay"}
    | {"display", "dispatch", "dismiss", "dissolve", "dissever", "discard", "discourse", "dispose", "disannul"}
)
_SAMPLED_TEXTS = 200
_SAMPLED_CHARACTERS = 1000
_ENGLISH_SHARE, _ENGLISH_SHARE_OF_ONE_TEXT = 0.6, 0.4


def _normalised(word: str) -> str:
    return word.strip().lower().replace("’", "'")


def load_stopwords(source: str | Path | Iterable[str] | None = None) -> frozenset[str]:
    """Lower-cased stopwords: the built-in English list, a file of words parted by white space, or the words given."""
    if source is None:
        return _english_stopwords()
    if isinstance(source, (str, Path)):
        try:
            source = Path(source).expanduser().read_text(encoding="utf-8-sig").split()
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"Cannot read stopwords from {source}: {error}. Give a UTF-8 file, one a line.") from None
    words = {_normalised(word) for word in source} - {""}
    # Texts use both apostrophes, and a caller should need no more than `word.lower() in stopwords`.
    return frozenset(words | {word.replace("'", "’") for word in words})


@cache
def _english_stopwords() -> frozenset[str]:
    return load_stopwords(FOLDER / "stopwords.txt")


@lru_cache(maxsize=1 << 16)
def is_negation(word: str) -> bool:
    """Whether the word negates what follows it: not, never, without, isn't, n't and the like."""
    return (plain := _normalised(word)) in NEGATIONS or re.fullmatch(r"\w*n't", plain) is not None


def _negates_by_affix(negative: str, positive: str) -> bool:
    for less, ful in (("less", "ful"), ("lessly", "fully"), ("lessness", "fulness")):
        if negative.endswith(less) and positive == negative.removesuffix(less) + ful:
            return negative != "shameless"  # it is as bad as shameful
    if len(positive) < 3 or not negative.endswith(positive):
        return False
    stems = (negative, negative.removesuffix("s"), negative.removesuffix("d"), negative.removesuffix("ed"))
    return negative.removesuffix(positive) in _NEGATING_PREFIXES and _FALSE_NEGATIVES.isdisjoint(stems)


@lru_cache(maxsize=1 << 17)
def are_antonyms(a: str, b: str) -> bool:
    """Whether WordNet opposes the words (loved, hated) or an affix does (bearable, unbearable; useful, useless)."""
    a, b = a.lower(), b.lower()
    return _negates_by_affix(a, b) or _negates_by_affix(b, a) or b in shipped_table("antonyms").rows.get(a, "").split()


def _english_letters(words: list[str]) -> int:
    """Letters, and not words: short words are often English by chance, and some scripts do not space their words."""
    known, stopwords = shipped_table("forms").rows, _english_stopwords()
    return sum(len(word) for word in words if word in known or word in stopwords)


def looks_english(texts: Iterable[str]) -> bool:
    """Whether most words of the first 200 texts are English. Texts with no letters give no reason for doubt."""
    sample = [texts] if isinstance(texts, str) else islice(texts, _SAMPLED_TEXTS)
    words = [word for text in sample for word in re.findall(r"[^\W\d_]+", text[:_SAMPLED_CHARACTERS].lower())]
    return _english_letters(words) >= _ENGLISH_SHARE * sum(map(len, words))


@lru_cache(maxsize=4096)
def is_english(text: str) -> bool:
    """`looks_english` for one text, which may be short and full of names: only clear signs count against it."""
    words = re.findall(r"[^\W\d_]+", text[:_SAMPLED_CHARACTERS].lower())
    stopwords, foreign = _english_stopwords(), word_list("foreign")
    if sum(word in foreign for word in words) > sum(word in stopwords and word not in foreign for word in words):
        return False
    return _english_letters(words) >= _ENGLISH_SHARE_OF_ONE_TEXT * sum(map(len, words))
