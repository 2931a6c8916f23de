"""Print how alike people rated the pairs that a lexicon lists, and how many words of a data set it covers.

    python scripts/measure_lexicon.py --ratings simlex999.tsv simverb3500.tsv --texts mr/test.jsonl wordnet other.tsv

Rating files are TSV with the columns word1, word2 and score. Texts are JSONL with a `text` column.
"""

import argparse
import csv
import json
import re
from pathlib import Path
from statistics import mean

from attacktrain.text.lexicon import load_lexicon
from attacktrain.text.wordlists import load_stopwords


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lexicons", nargs="+")
    parser.add_argument("--ratings", nargs="+", type=Path, required=True)
    parser.add_argument("--texts", type=Path, required=True)
    args = parser.parse_args()

    texts = [json.loads(line)["text"] for line in args.texts.read_text(encoding="utf-8").splitlines()]
    words = [word for text in texts for word in re.findall(r"[a-z]+(?:['-][a-z]+)*", text.lower())]
    content_words = [word for word in words if word not in load_stopwords()]
    for lexicon in map(load_lexicon, args.lexicons):
        print(f"{lexicon.name}: {len(lexicon.words())} words")
        for path in args.ratings:
            rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines(), delimiter="\t"))
            listed = [
                float(row["score"])
                for row in rows
                if row["word2"] in lexicon.neighbours(row["word1"]) or row["word1"] in lexicon.neighbours(row["word2"])
            ]
            print(
                f"  {path.name}: lists {len(listed)} pairs, mean rating {mean(listed):.2f} "
                f"(all pairs {mean(float(row['score']) for row in rows):.2f}), "
                f"{mean(score < 4 for score in listed):.1%} rated under 4"
            )
        counts = [count for word in content_words if (count := len(lexicon.neighbours(word)))]
        print(f"  covers {len(counts) / len(content_words):.1%} of content words, {mean(counts):.1f} neighbours each")


if __name__ == "__main__":
    main()
