import json
import re
from collections import Counter
from pathlib import Path

import pytest

import attacktrain
from attacktrain.text.lexicon import load_lexicon

DEMO = Path(attacktrain.__file__).parent / "data" / "demo"


def read(split):
    return [json.loads(line) for line in (DEMO / f"{split}.jsonl").read_text(encoding="utf-8").splitlines()]


def all_sentences():
    return [tuple(re.findall(r"[a-z'-]+", row["text"].lower())) for row in read("train") + read("validation")]


@pytest.mark.parametrize(("split", "size"), [("train", 1042), ("validation", 200)])
def test_each_split_is_complete_and_balanced(split, size):
    assert Counter(row["label"] for row in read(split)) == {"positive": size // 2, "negative": size // 2}


def test_no_sentence_occurs_twice_within_or_across_splits():
    sentences = all_sentences()
    assert len(set(sentences)) == len(sentences)


def test_sentences_are_short_and_varied():
    sentences = all_sentences()
    assert all(7 <= len(words) <= 18 for words in sentences)
    assert len({word for words in sentences for word in words}) > 2500
    assert max(Counter(words[:3] for words in sentences).values()) <= 10


def test_every_sentence_can_be_attacked_with_the_shipped_lexicon():
    assert all(any(map(load_lexicon().neighbours, words)) for words in all_sentences())
