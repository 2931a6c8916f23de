"""`synonyms` against what TextAttack found on the same rows. PEER_FILES names a folder with its output and inputs."""

import json
import os
from pathlib import Path

import pytest
from stubs import attack_rows

from attacktrain import build_attack, load_victim

FILES = Path(os.environ.get("PEER_FILES", "."))


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()[:100]]


@pytest.mark.slow
@pytest.mark.skipif("PEER_FILES" not in os.environ, reason="needs TextAttack's results")
def test_synonyms_does_the_work_that_textattack_does():
    attack = build_attack("synonyms", lexicon=FILES / "peer/neighbours.tsv", stopwords=FILES / "peer/stopwords.txt")
    victim = load_victim("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    ours = attack_rows(attack, victim, [(row["text"], row["label"]) for row in records(FILES / "data/mr/test.jsonl")])
    differing = [
        (theirs, mine.status, mine.perturbed, mine.queries)
        for mine, theirs in zip(ours, records(FILES / "peer/expected-synonyms.jsonl"), strict=True)
        if (mine.status, mine.perturbed, mine.queries) != (theirs["status"], theirs["perturbed"], theirs["queries"])
    ]
    print(differing)
    assert len(differing) <= 1
