"""The runs behind docs/results.md."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

STORE = Path(__file__).with_name("results")
MODELS = {"tiny BERT": "google/bert_uncased_L-2_H-128_A-2", "MiniLM": "sentence-transformers/all-MiniLM-L6-v2"}
DATA = {"MR": "mr", "AG News": "agnews"}
QUERY_BUDGET = 200


class Cell(NamedTuple):
    data: str
    model: str
    recipe: str
    training_rows: int
    validation_rows: int
    attacked_rows: int
    attacks: tuple[str, ...]
    seed: int = 786
    options: Mapping[str, Any] = {}
    """Fields of `TrainingArgs` that differ from its defaults."""

    @property
    def name(self) -> str:
        return f"{DATA[self.data]}-{self.model.split()[0].lower()}-{self.recipe.replace(',', '+')}-{self.seed}"

    def settings(self) -> dict[str, Any]:
        return self._asdict() | {"attacks": list(self.attacks), "query_budget": QUERY_BUDGET}

    def stored(self) -> dict[str, Any] | None:
        path = STORE / f"{self.name}.json"
        stored = json.loads(path.read_text(encoding="utf-8")) if path.exists() else None
        return stored if stored and stored["settings"] == self.settings() else None


_SEEDS = (786, 1, 2)
_EVERY_SWAP = {"doubtful_share": 1.0, "max_clean_drop": 100.0, "num_eval_adv_examples": 50}
_MANY_TYPOS = {"edit_share": 0.7, "learning_rate": 1e-3}
_THREE_EPOCHS = {"num_epochs": 3}
CELLS = [
    Cell("MR", "tiny BERT", "faithful", 8662, 1000, 500, ("faithful", "unseen swaps")),
    *(Cell("MR", "tiny BERT", "faithful", 8662, 1000, 500, ("faithful",), seed) for seed in _SEEDS[1:]),
    *(Cell("AG News", "tiny BERT", "faithful", 5500, 500, 200, ("faithful",), seed) for seed in _SEEDS),
    Cell("MR", "MiniLM", "faithful", 1500, 500, 200, ("faithful",), 786, _THREE_EPOCHS),
    Cell("AG News", "MiniLM", "faithful", 600, 200, 100, ("faithful",), 786, _THREE_EPOCHS),
    Cell("MR", "tiny BERT", "textfooler", 8662, 1000, 200, ("textfooler",)),
    Cell("MR", "tiny BERT", "textfooler", 8662, 1000, 200, ("textfooler",), 1, _EVERY_SWAP),
    Cell("MR", "MiniLM", "textfooler", 1500, 500, 100, ("textfooler",), 786, _THREE_EPOCHS),
    Cell("MR", "tiny BERT", "faithful,typos", 8662, 1000, 300, ("standard-2",)),
    Cell("AG News", "tiny BERT", "textfooler,deepwordbug", 5500, 500, 200, ("deepwordbug",), 786, _MANY_TYPOS),
]
