"""Named attacks. Each recipe is one short file with a `build(kit)` function, imported when first asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from attacktrain.errors import UsageError, unknown_name
from attacktrain.recipes.options import RecipeOptions

if TYPE_CHECKING:
    from attacktrain.attacks import Attack

__all__ = ["RECIPES", "RecipeOptions", "build_attack"]

RECIPES = {
    "swift": "textfooler's edits, chosen by gradients with few queries",
    "synonyms": "greedy search over word neighbours, with stopwords as the only constraint",
    "textfooler": "word neighbours that keep the part of speech and the sentence's meaning (Jin et al. 2019)",
}


def build_attack(name: str, **options: Any) -> Attack:
    """The recipe called `name`. `options` are the fields of `RecipeOptions`."""
    from attacktrain.recipes.kit import Kit

    name = name.strip().lower().replace("_", "-")
    if name not in RECIPES:
        raise unknown_name("recipe", name, RECIPES)
    build: Callable[[Kit], Attack] = import_module(f"{__name__}.{name.replace('-', '_')}").build
    kit = Kit(RecipeOptions(**options))
    return replace(kit.finish(build(kit), name), name=name)


def as_attack(attack: str | Attack, device: str | None = None) -> Attack:
    from attacktrain.attacks import Attack

    if not isinstance(attack, str | Attack):
        raise UsageError(f"An attack is a recipe's name or an Attack, not {type(attack).__name__}.")
    return build_attack(attack, device=device) if isinstance(attack, str) else attack
