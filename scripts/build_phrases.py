"""Derives the tables of fixed phrases and given names from WordNet 3.0's data files.

python scripts/build_phrases.py FOLDER    # holds data.noun, data.verb, data.adj and data.adv
"""

import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import lemminflect

from attacktrain.text.tables import FOLDER, write_table

NAME = "wordnet-phrases-1"
PERSONS = "18"  # WordNet's number for the file noun.person
MOST_WORDS = 5
# WordNet has no prepositions or conjunctions, and few quantifiers.
MORE = (
    "in spite of, in front of, in terms of, in order to, in favor of, in favour of, in light of, in place of, "
    "in search of, in need of, in charge of, in addition to, in response to, in regard to, on top of, on behalf of, "
    "by way of, by means of, due to, thanks to, according to, prior to, close to, next to, far from, apart from, "
    "instead of, regardless of, ahead of, as well as, as long as, as soon as, as far as, so long as, let alone, "
    "rather than, a lot of, lots of, plenty of, a number of, a couple of, a series of, a kind of, a sort of, a bit of, "
    "at times, at worst, at once, of sorts, for sure, used to, supposed to, going to, no matter, no wonder, "
    "the fact that, last year, last week, last month, next year, next week, next month, every bit, fall flat, "
    "falls flat, fell flat, make sense, makes sense, made sense, well worth, all the way, the rest of"
)


def inflected(words: list[str], part: str) -> set[tuple[str, ...]]:
    """A verb's first word and a noun's last one take endings."""
    at, tag = {"verb": (0, "VERB"), "noun": (len(words) - 1, "NOUN")}.get(part, (0, None))
    forms = lemminflect.getAllInflections(words[at], tag).values() if tag else ()
    return {(*words[:at], form, *words[at + 1 :]) for own in (*forms, [words[at]]) for form in own if " " not in form}


def main(folder: Path) -> None:
    phrases = {tuple(phrase.split()) for phrase in MORE.split(", ")}
    given: Counter[str] = Counter()
    for part in ("noun", "verb", "adj", "adv"):
        for line in (folder / f"data.{part}").read_text(encoding="utf-8").splitlines():
            if line.startswith(" "):
                continue
            fields = line.split()
            lemmas = [re.sub(r"\(.*\)", "", lemma) for lemma in fields[4 : 4 + 2 * int(fields[3], 16) : 2]]
            several = [lemma.split("_") for lemma in lemmas if re.fullmatch(r"[A-Za-z'-]+(_[A-Za-z'-]+)+", lemma)]
            if fields[1] == PERSONS and " @i " in line:
                given.update({words[0].lower() for words in several if words[0].istitle() and words[1].istitle()})
            for words in (words for words in several if len(words) <= MOST_WORDS):
                lower = [word.lower() for word in words]
                phrases |= inflected(lower, part) if lower == words else {tuple(lower)}
    rows = defaultdict(list)
    for first, *rest in sorted(phrases):
        rows[first].append("_".join(rest))
    write_table(FOLDER / "phrases.tsv.gz", NAME, {first: " ".join(rests) for first, rests in rows.items()})
    write_table(FOLDER / "given-names.tsv.gz", NAME, {name: str(count) for name, count in given.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
