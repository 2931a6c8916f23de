"""The runs behind docs/results.md."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

STORE = Path(__file__).with_name("results")
TINY, MINILM = "google/bert_uncased_L-2_H-128_A-2", "sentence-transformers/all-MiniLM-L6-v2"
QUERY_BUDGET = 500
SEEDS = (786, 1, 2)
MIX = "textfooler,deepwordbug"
LIGHT = "textfooler without its encoder"
"""The encoder has 27 times tiny BERT's weights outside the embeddings, so with it equal time would say little."""


class Cell(NamedTuple):
    name: str
    data: str
    model: str
    recipe: str | None
    options: Mapping[str, Any]
    """Fields of `TrainingArgs` that differ from its defaults."""
    attacks: tuple[str, ...] = ("textfooler", "other lexicon")

    def training_args(self) -> dict[str, Any]:
        return {"num_test_adv_examples": 0, "query_budget": QUERY_BUDGET, "save_last": False, **self.options}

    def settings(self) -> dict[str, Any]:
        return {"data": self.data, "model": self.model, "recipe": self.recipe, **self.training_args()}

    def stored(self) -> dict[str, Any] | None:
        path = STORE / f"{self.name}.json"
        stored = json.loads(path.read_text(encoding="utf-8")) if path.exists() else None
        return stored if stored and stored["settings"] == self.settings() else None


# Epochs, or for `plain` the rows of a round, are set so that each takes about as long as `consistency`.
METHODS = {
    "consistency": (LIGHT, {}),
    "plain": (LIGHT, {"num_train_adv_examples": 0.3}),
    "random": (LIGHT, {"num_epochs": 5}),
    "fgm": (None, {"num_epochs": 4}),
    # Tiny BERT's embeddings are half as long as MiniLM's, and at the default steps these three make it constant.
    "pgd": (None, {"method": "pgd^step_size=0.04,max_norm=0.1"}),
    "freelb": (None, {"method": "freelb^step_size=0.05"}),
    "freelb++": (None, {"method": "freelb++^step_size=0.015", "num_epochs": 2}),
    "flooding": (None, {"num_epochs": 7}),
}
ALPHAS = (0.3, 3.0)
_TWIN = {"num_eval_adv_examples": 0}  # Its best epoch is the best on clean rows.
_WITH_SUITE = ("textfooler", "other lexicon", "suite")
_UNLIMITED = ("unlimited", "other lexicon")

CELLS = [
    Cell("mr-tiny-twin-786", "mr", TINY, None, _TWIN, _WITH_SUITE),
    *(Cell(f"mr-tiny-twin-{seed}", "mr", TINY, None, _TWIN | {"random_seed": seed}) for seed in SEEDS[1:]),
    *(Cell(f"mr-tiny-default-{seed}", "mr", TINY, "textfooler", {"random_seed": seed}) for seed in SEEDS),
    *(
        Cell(f"mr-tiny-method-{name}", "mr", TINY, recipe, {"method": name, **options})
        for name, (recipe, options) in METHODS.items()
    ),
    *(Cell(f"mr-tiny-alpha-{alpha:g}", "mr", TINY, LIGHT, {"alpha": alpha}, ("textfooler",)) for alpha in ALPHAS),
    Cell("mr-tiny-mix", "mr", TINY, MIX, {}, ("suite",)),
    Cell("agnews-tiny-twin", "agnews", TINY, None, _TWIN, _WITH_SUITE),
    Cell("agnews-tiny-default", "agnews", TINY, "textfooler", {}),
    Cell("agnews-tiny-mix", "agnews", TINY, MIX, {}, ("suite",)),
    Cell("mr-minilm-twin", "mr", MINILM, None, _TWIN, _UNLIMITED),
    Cell("mr-minilm-default", "mr", MINILM, "textfooler", {}, _UNLIMITED),
]
