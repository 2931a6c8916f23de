"""The TextAttack half of peer_recipes.py, which runs it in TextAttack's environment: worker JOB.json OUT.json."""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import MagicMock

UNUSED_PACKAGES = ("flair", "flair.data", "flair.models", "jieba", "pinyin", "OpenHowNet", "bert_score", "langdetect")
STATUSES = {"Successful": "succeeded", "Maximized": "succeeded", "Failed": "failed", "Skipped": "skipped"}


def prepare_offline(home: Path, stopwords: str) -> None:
    """Spares TextAttack its first-run downloads, and makes our stopwords the ones that its recipes read."""
    import huggingface_hub.constants  # noqa: F401  It must find the model cache before TextAttack moves it.

    (home / "corpora/stopwords").mkdir(parents=True)
    shutil.copy(stopwords, home / "corpora/stopwords/english")
    (home / "post_install_check_3").touch()
    os.environ.update(NLTK_DATA=str(home), TA_CACHE_DIR=str(home))
    sys.modules.update({name: MagicMock() for name in (*UNUSED_PACKAGES, "language_tool_python")})


def build(name: str, job: dict):
    import textattack as ta
    import torch
    import transformers

    lines = Path(job["lexicon"]).read_text(encoding="utf-8").splitlines()
    table = {word: neighbours for word, *neighbours in (line.split("\t") for line in lines)}

    class TableSwap(ta.transformations.WordSwap):
        def __init__(self, limit):
            super().__init__()
            self.limit = limit

        def _get_replacement_words(self, word):
            return table.get(word.lower(), [])[: self.limit]

    class Tuned(ta.models.wrappers.HuggingFaceModelWrapper):
        """Pads to the longest text of a batch, where TextAttack's own wrapper pads to the model's limit."""

        def __call__(self, texts):
            with torch.inference_mode():
                return self.model(**self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")).logits

    model = transformers.AutoModelForSequenceClassification.from_pretrained(job["model"]).eval()
    victim = Tuned(model, transformers.AutoTokenizer.from_pretrained(job["model"]))
    recipes = {"deepwordbug": "DeepWordBugGao2018", "pruthi": "Pruthi2019", "input-reduction": "InputReductionFeng2018"}
    if name in recipes:
        return getattr(ta.attack_recipes, recipes[name]).build(victim)
    before, searches = ta.constraints.pre_transformation, ta.search_methods
    constraints = [before.RepeatModification(), before.StopwordModification()]
    if name == "genetic":
        constraints.append(ta.constraints.overlap.MaxWordsPerturbed(max_percent=0.2))
    search = {
        "pwws": searches.GreedyWordSwapWIR("weighted-saliency"),
        "genetic": searches.AlzantotGeneticAlgorithm(pop_size=60, max_iters=20, post_crossover_check=False),
        "swarm": searches.ParticleSwarmOptimization(pop_size=60, max_iters=20),
    }[name]
    goal = ta.goal_functions.UntargetedClassification(victim)
    return ta.Attack(goal, constraints, TableSwap(8 if name == "genetic" else 50), search)


def record(result) -> dict:
    old, new = result.original_result.attacked_text.words, result.perturbed_result.attacked_text.words
    # Its own count is by position, so one deletion would count every later word.
    changed = abs(len(old) - len(new)) or sum(a != b for a, b in zip(old, new))
    status = STATUSES[type(result).__name__.removesuffix("AttackResult")]
    status = "failed" if status == "succeeded" and not changed else status
    return {"status": status, "queries": result.num_queries, "words_changed": changed}


def main() -> None:
    job, measured = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")), {}
    with tempfile.TemporaryDirectory() as home:
        prepare_offline(Path(home), job["stopwords"])
        import textattack
        import torch

        torch.set_num_threads(1)
        for name in job["recipes"]:
            textattack.shared.utils.set_seed(765)
            attack = build(name, job)
            attack.goal_function.query_budget, attack.goal_function.batch_size = job["query_budget"], 64
            start = time.process_time()
            results = [attack.attack(text, label) for text, label in job["rows"]]
            measured[name] = {"seconds": time.process_time() - start, "results": list(map(record, results))}
    Path(sys.argv[2]).write_text(json.dumps(measured), encoding="utf-8")


if __name__ == "__main__":
    main()
