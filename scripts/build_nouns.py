"""Derives from WordNet 3.0 which of the lexicon's nouns name the same thing as another, or a wider kind of it.

python scripts/build_nouns.py FOLDER    # holds data.noun
"""

import sys
from collections import defaultdict
from pathlib import Path

import lemminflect

from attacktrain.text.tables import FOLDER, shipped_table, write_table

NAME = "wordnet-nouns-1"
HYPERNYM = "@"


def main(folder: Path) -> None:
    synsets_of, hypernyms = defaultdict(set), {}
    for line in (folder / "data.noun").read_text(encoding="utf-8").splitlines():
        if not line.startswith(" "):
            synset, _, _, count, *rest = line.partition("|")[0].split()
            for word in rest[: 2 * int(count, 16) : 2]:
                synsets_of[word].add(synset)
            hypernyms[synset] = {target for sign, target in zip(rest, rest[1:]) if sign == HYPERNYM}  # noqa: RUF007

    def senses(form: str) -> set[str]:
        lemmas = (form, *lemminflect.getAllLemmas(form, "NOUN").get("NOUN", ()))
        return set().union(*(synsets_of[lemma] for lemma in lemmas))

    rows = defaultdict(set)
    for word, row in shipped_table("neighbours").rows.items():
        for other, letters in (entry.split(":") for entry in row.split()):
            # Both ways, since the masked LM may propose a word that only lists this one.
            for old, new in ((word, other), (other, word)) if "N" in letters else ():
                same, kept = senses(old), rows[old]
                if senses(new) & same.union(*(hypernyms[synset] for synset in same)):
                    kept.add(new)
    write_table(FOLDER / "nouns.tsv.gz", NAME, {word: " ".join(sorted(others)) for word, others in rows.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
