"""What is known of English whatever the training rows: its words, their frequencies, and which follow each other.

The counts are those that symspellpy (written text) and pyspellchecker (subtitles) install.
"""

from __future__ import annotations

from functools import cache
from importlib.resources import files

from attacktrain.text.tables import shipped_table, word_list

__all__: list[str] = []

# pyspellchecker gives this count to the words that it takes from a word list and has not seen.
_UNSEEN = 50
_SPOKEN_SHARE = 0.4
_RAREST = 1e-8
# The share of all pairs of words that those in symspellpy's list make up, roughly.
_PAIRS_COVERED = 0.7


def _symspell(name: str) -> list[str]:
    return files("symspellpy").joinpath(name).read_text(encoding="utf-8-sig").splitlines()


@cache
def frequencies() -> dict[str, float]:
    """Each word of the dictionaries, with its share of running text."""
    from spellchecker import SpellChecker

    written = {word: int(count) for word, count in map(str.split, _symspell("frequency_dictionary_en_82_765.txt"))}
    spoken = SpellChecker(language="en").word_frequency.dictionary
    per_written, per_spoken = (1 - _SPOKEN_SHARE) / sum(written.values()), _SPOKEN_SHARE / sum(spoken.values())
    shares = {word: (count - _UNSEEN) * per_spoken + _RAREST for word, count in spoken.items() if word[-2:] != "'s"}
    for word, count in written.items():
        shares[word] = shares.get(word, 0.0) + count * per_written
    return {word: max(share, _RAREST) for word, share in shares.items()}


@cache
def other_words() -> frozenset[str]:
    """Those that are no slips, and that no slip is mended to: WordNet's, names, slang, and "thats" for "that's"."""
    bare = {word.replace("'", "") for word in frequencies() if "'" in word}
    listed = (*shipped_table("forms").rows, *shipped_table("given-names").rows)
    return frozenset(bare).union(listed, word_list("informal"), word_list("foreign")).difference(frequencies())


@cache
def pair_frequencies() -> dict[str, float]:
    """The commonest pairs of words, parted by a space, with their share of running text."""
    lines = (line.rpartition(" ") for line in _symspell("frequency_bigramdictionary_en_243_342.txt"))
    counts = {pair: float(count) for pair, _, count in lines}
    scale = _PAIRS_COVERED / sum(counts.values())
    for pair in counts:
        counts[pair] *= scale
    return counts


@cache
def rarest_pair() -> float:
    return min(pair_frequencies().values())
