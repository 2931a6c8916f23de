"""The TextAttack half of speed.py. It runs in TextAttack's environment, and answers one JSON job on each line."""

import gc
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from peer_recipes_worker import prepare_offline, record


@cache
def neighbours(path: str) -> dict[str, list[str]]:
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    return {word: rest for word, *rest in (line.split("\t") for line in lines)}


@cache
def all_threads() -> int:
    import torch

    return torch.get_num_threads()


def victim_for(job: dict[str, Any]) -> Any:
    import textattack as ta
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
    tokenizer.model_max_length = job["max_length"]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(job["model"])
    return ta.models.wrappers.HuggingFaceModelWrapper(model.to(ta.shared.utils.device), tokenizer)


def attack_for(job: dict[str, Any], victim: Any) -> Any:
    import textattack as ta

    table = neighbours(job["lexicon"])

    class TableSwap(ta.transformations.WordSwap):
        def _get_replacement_words(self, word: str) -> list[str]:
            return table.get(word.lower(), [])[:50]

    before = ta.constraints.pre_transformation
    constraints = [before.RepeatModification(), before.StopwordModification()]
    search = ta.search_methods.GreedyWordSwapWIR("delete")
    if job["recipe"] == "textfooler":
        window = {"window_size": 15, "skip_text_shorter_than_window": True, "compare_against_original": False}
        encoder = ta.constraints.semantics.sentence_encoders.SBERT
        constraints.append(encoder(job["min_similarity"], "cosine", job["encoder"], **window))
    goal = ta.goal_functions.UntargetedClassification(victim, model_batch_size=job["batch_size"])
    return ta.Attack(goal, constraints, TableSwap(), search)


def measure(job: dict[str, Any]) -> dict[str, Any]:
    import textattack as ta
    import torch

    torch.set_num_threads(job["threads"] or all_threads())
    ta.shared.utils.set_seed(765)
    victim = victim_for(job)
    attack = attack_for(job, victim)
    victim(["Warms the model up."])
    gc.collect()  # What loading left behind.
    start = time.perf_counter()
    results = [attack.attack(text, label) for text, label in job["rows"]]
    return {"seconds": time.perf_counter() - start, "results": list(map(record, results))}


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        prepare_offline(Path(home), sys.argv[1])
        all_threads()
        for line in sys.stdin:
            with redirect_stdout(sys.stderr):
                measured = measure(json.loads(line))
            print(json.dumps(measured), flush=True)


if __name__ == "__main__":
    main()
