"""The rules that undo disguised spelling, as regular expressions for a `tokenizers` normalizer (Oniguruma's syntax).

They run after NFKC. Each goes by Unicode's categories and scripts, and takes time linear in the text.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable

from attacktrain.text import lookalikes

Rule = tuple[str, str]
"""A pattern, and what replaces each match."""

# A replacement cannot refer to its match. So look-alikes are first marked, with characters that Unicode keeps for a
# program's own use, and then each letter's rule takes the marked ones.
MAYBE, SURE = "\ufdd1", "\ufdd2"
_INVISIBLE = r"\p{Cf}\p{Default_Ignorable_Code_Point}"
_JOINERS = r"\x{200C}\x{200D}"
_OF_EMOJI = r"\x{FE0E}\x{FE0F}\x{E0020}-\x{E007F}"
_TAG, _TAG_OF_A_WORD = r"[\x{E0020}-\x{E007E}]", r"[\x{E0020}\x{E0041}-\x{E005A}\x{E0061}-\x{E007A}]"
_HIDDEN = "\ufdd3"
_BLANKS = r"\x{115F}\x{1160}\x{2800}\x{3164}\x{FFA0}"
_KEYCAP = r"\x{FE0F}?\x{20E3}"
_PUNCTUATION = r"[\p{P}\p{S}&&[^\p{Emoji_Modifier}]]"
_AHEAD = "(?m:.{0,20000}?)"
"""Bounded, since `tokenizers` panics when one match takes ten million steps."""
_APOSTROPHE = "['’]"
_LAST_LETTER_OF_AN_ALPHABET = "\u024f"
_LONGEST_WORD = 48
"""WordPiece reads a word of over 100 characters as unknown, and joined letters can make one of a whole message."""


def rules(keep_accents: bool) -> list[Rule]:
    """In order. `keep_accents` is for a model that tells "é" from "e", and so may read French or Turkish."""
    return [
        (rf"[{_BLANKS}\v\f\x{{85}}{_HIDDEN}]", " "),
        *_tags(),
        (rf"[{_INVISIBLE}\p{{Cc}}{MAYBE}{SURE}&&[^\s{_JOINERS}{_OF_EMOJI}]]+", ""),
        (rf"(?<=\p{{LC}})[{_JOINERS}{_OF_EMOJI}]+", ""),
        *_look_alikes(keep_accents),
        # Marks and joiners belong to the letters of other scripts, and to emoji. NFKC has composed the Latin accents.
        (rf"(?<![^\p{{Latin}}\p{{ASCII}}])(?!{_KEYCAP})[\p{{M}}{_INVISIBLE}]+", ""),
        (r"(?<=\p{LC})\p{M}{3,}", ""),
        _punctuation_of_a_parted_text(),
        *_parted_letters(),
        (rf"(?:(?<![A-Za-z0-9])|\G)[A-Za-z0-9]{{{_LONGEST_WORD}}}\K(?=[A-Za-z0-9])", " "),
    ]


def _tags() -> list[Rule]:
    """Tag characters spell ASCII that people do not see and a language model reads. In a flag they are the flag."""
    in_flag = "|".join(r"\x{1F3F4}" + _TAG * count for count in range(7))
    return [(rf"(?={_TAG_OF_A_WORD})(?<!{in_flag})", _HIDDEN), (rf"{_HIDDEN}\x{{E0020}}", " ")]


def _any_of(characters: Iterable[str]) -> str:
    return f"[{''.join(sorted(characters))}]"


def _look_alikes(keep_accents: bool) -> list[Rule]:
    """In a text that has no Latin letter, or a word that is really in another script, only mixed words are folded."""
    every = lookalikes.small_cyrillic() | lookalikes.confusables() | lookalikes.ornate_letters()
    every = {c: letter for c, letter in every.items() if c > "\xff" or c.isalpha()}  # "×" is no disguise.
    latin = {c for c in every if "LATIN" in unicodedata.name(c, "")}
    others = every.keys() - latin
    if keep_accents:
        latin = {c for c in latin if c > _LAST_LETTER_OF_AN_ALPHABET and " WITH " not in unicodedata.name(c)}
    twins = others & lookalikes.confusables().keys()
    # Scripts without capitals join their suffixes to Latin names, and many of their letters are a stroke or a ring.
    twin = _any_of(c for c in twins if unicodedata.category(c) != "Lo" or unicodedata.name(c).startswith("LISU"))
    small = _any_of(lookalikes.small_cyrillic())
    before_latin = rf"(?=[{twin}{small}](?:{MAYBE}[{twin}{small}]){{0,8}}{SURE}?\p{{Latin}})"
    after_latin = "|".join(r"\p{Latin}" + f"{MAYBE}." * count + MAYBE for count in range(6))
    at_the_end = rf"(?<={after_latin})(?={twin}(?:{MAYBE}{twin}){{0,8}}(?![\p{{L}}{MAYBE}]))"
    in_mixed_word = f"{MAYBE}(?:{before_latin}|{at_the_end})"
    # "нет" is Russian beside plain English, and a disguise beside a mixed word.
    is_foreign = rf"(?={_word_beyond(others)})|(?!{_AHEAD}{SURE}\P{{Latin}})(?={_word_beyond(twins)})"
    foreign_text = rf"\A(?=[^{MAYBE}]*+{MAYBE})(?:{is_foreign}|(?!{_AHEAD}\p{{Latin}}))"
    return [
        (rf"(?={_any_of(latin)}(?!\x{{FE0F}}))", SURE),
        (rf"(?={_any_of(others)})", MAYBE),
        (in_mixed_word, SURE),
        (rf"(?:{foreign_text}|\G(?!\A))[^{MAYBE}]*+\K{MAYBE}", ""),
        (rf"{MAYBE}(?!\p{{L}})", ""),  # A digit or a symbol that stands in no Latin word is itself.
        (MAYBE, SURE),
        (_HIDDEN, SURE),
        *(
            (SURE + _any_of(forms), letter)
            for letter, forms in lookalikes.by_letter(every | lookalikes.tag_letters()).items()
        ),
    ]


def _word_beyond(look_alikes: Iterable[str]) -> str:
    """Reaches a word of two letters or more, none of them Latin, that has a letter which is not among these."""
    foreign = rf"[\p{{L}}\p{{M}}{MAYBE}&&[^\p{{Latin}}]]"
    real = rf"[\p{{L}}&&[^\p{{Latin}}{_any_of(look_alikes)}]]"
    word = rf"(?={foreign}{{0,100}}?{real}){MAYBE}?+(?>{foreign}{{2,}})"
    return rf"{_AHEAD}(?<![\p{{L}}\p{{M}}{MAYBE}{SURE}]){word}(?![\p{{L}}{SURE}])"


def _punctuation_of_a_parted_text() -> Rule:
    """Two words in short pieces, as in "en-tr-y pr.iz.e", show that none of a text's punctuation means anything."""
    mark, piece = r"[\p{P}\p{Sm}^`]", r"(?>\p{Latin}{1,2})"
    # As in "a.co.uk", "B.Sc.Ed", "u.s.a" and "x-y-z".
    ordinary = rf"{piece}\.(?:(?:co|ac|or|ne|go)\.|\p{{Lu}})|(?:\p{{Latin}}[.-]){{2}}\p{{Latin}}(?!\p{{L}})"
    start = rf"{_AHEAD}(?<![\p{{L}}\p{{N}}])(?!{ordinary})"
    word = rf"{start}{piece}(?:(?!{_APOSTROPHE}){mark}{piece}){{2}}(?![\p{{L}}\p{{N}}])"
    return rf"(?:\A(?=(?>{word})\S*+\s{word})|\G(?!\A))[^{mark}]*+\K{mark}+", ""


def _parted_letters() -> list[Rule]:
    """Narrow gaps close first, so that the wider ones between words outlast them."""
    latin, digit, either = r"\p{Latin}", "[0-9]", r"[\p{Latin}0-9]"
    marks, space, wide = rf"(?:{_PUNCTUATION}\x{{FE0F}}?){{1,3}}", r"\s", rf"[\s{_PUNCTUATION}]{{1,3}}"
    no_apostrophe = f"(?!{_APOSTROPHE})"  # "T&C's" and "I'm a" are not parted.
    return [
        _join(either, marks, 5),
        _join(latin, no_apostrophe + marks, 3),
        _join(latin, _APOSTROPHE, 3),
        _join(latin, space, 3),
        _join(digit, space, 5),
        _join(latin, no_apostrophe + wide, 4),
        _join(digit, wide, 8),
        # Russian and Greek have many words of one letter.
        _join(r"\p{LC}", marks, 5),
        _join(r"\p{LC}", space, 7),
    ]


def _join(character: str, gap: str, least: int) -> Rule:
    """Closes each `gap` in a run of `least` or more lone characters."""
    in_word = r"[\p{L}\p{N}\p{M}]"
    run = rf"(?=(?:{gap}{character}){{{least - 1}}}(?!{in_word}))"
    start = rf"(?<!{in_word}|\p{{L}}{_APOSTROPHE}){character}{run}"
    return rf"(?:{start}|\G(?!\A){character})\K{gap}(?={character}(?!{in_word}))", ""
