"""Named attacks. Each recipe is one short file with a `build(kit)` function, imported when first asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from attacktrain.errors import UsageError, unknown_name
from attacktrain.recipes.options import RecipeOptions

if TYPE_CHECKING:
    from attacktrain.attacks import Attack

__all__ = ["RECIPES", "RecipeOptions", "allowed_edits", "build_attack"]

RECIPES = {
    "a2t": "word neighbours, at the words with the largest gradients (Yoo and Qi 2021)",
    "a2t-mlm": "a2t with words from a masked language model (Yoo and Qi 2021)",
    "alzantot": "genetic search over the neighbours that a language model likes best (Alzantot et al. 2018)",
    "bad-characters": "a look-alike, invisible or reordered character, by differential evolution (Boucher et al. 2021)",
    "bae": "words from a masked language model that keep the part of speech (Garg and Ramakrishnan 2020)",
    "bert-attack": "words from a masked language model that sees the old word (Li et al. 2020)",
    "charmer": "the worst single character edit, up to five times over (Abad Rocamora et al. 2024)",
    "checklist": "other names, places and numbers, and contractions (Ribeiro et al. 2020)",
    "clare": "words replaced, inserted and merged by a masked language model (Li et al. 2020)",
    "deepwordbug": "a random typo in each of the most important words (Gao et al. 2018)",
    "disguise": "what evades a filter: parted letters, look-alikes, leetspeak, typos and harmless padding",
    "entity-swap": "for taggers: each entity swapped for others of its type, from --entities",
    "everyday": "how people write: swaps that fit, slips, informal spelling, case, punctuation and asides",
    "exhaustive": "every combination of faithful's edits, which proves a row robust against them",
    "faithful": "word swaps that fit their sentence",
    "faster-alzantot": "genetic search over neighbours that stay fluent (Jia et al. 2019)",
    "hard-label": "word neighbours, for a victim that returns only a label",
    "hotflip": "beam search over the swaps that the gradient favours, two words at most (Ebrahimi et al. 2017)",
    "iga": "genetic search that may edit a word again (Wang, Jin and He 2019)",
    "input-reduction": "deletes words while the prediction stays the same (Feng et al. 2018)",
    "kuleshov": "greedy search over neighbours that stay fluent (Kuleshov et al. 2017)",
    "leap": "particle swarm with Lévy flights over word neighbours (Xiao et al. 2023)",
    "miscorrection": "the typos that spelling repair mends wrongly or leaves, and those that spell another word",
    "morpheus": "other inflections, until a written text's BLEU is 0 (Tan et al. 2020)",
    "multilingual": "words from a masked language model, in any language that it knows",
    "pruthi": "the worst single typo inside a word (Pruthi et al. 2019)",
    "pso": "particle swarm over neighbours that keep the part of speech (Zang et al. 2020)",
    "pwws": "word neighbours, in the order of saliency times effect (Ren et al. 2019)",
    "seq2sick": "word neighbours, until a written text has no word in its right place (Cheng et al. 2018)",
    "swift": "textfooler's edits, chosen by gradients with few queries",
    "synonyms": "greedy search over word neighbours, with stopwords as the only constraint",
    "textbugger": "typos, look-alike letters and word neighbours (Li et al. 2018)",
    "textfooler": "word neighbours that keep the part of speech and the sentence's meaning (Jin et al. 2019)",
    "textfooler-beam": "textfooler's edits under a beam search of width 2, as in the standard suite",
    "typos": "one readable typo in each of a few words",
}


def build_attack(name: str, **options: object) -> Attack:
    """Builds a recipe.

    Args:
        name: One of `attacktrain list recipes`.
        **options: The recipe flags, such as `lexicon`, `max_words_changed`, `min_fit` or `protect`.

    Returns:
        The attack.

    Example:
        >>> from attacktrain import build_attack
        >>> build_attack("synonyms", max_words_changed=2).provenance()["max_count"]
        2
    """
    return as_attacks([name], **options)[0]


def allowed_edits(
    attack: str | Attack, texts: Iterable[Any], *, field_names: Sequence[str] | None = None, random_seed: int = 0
) -> list[list[tuple[int, int, str]]]:
    """The single edits that an attack admits in each text, whatever the model.

    Args:
        attack: A recipe's name, or an `Attack`.
        texts: Strings, or tuples of strings for pairs.
        field_names: The names of a pair's fields, such as ("premise", "hypothesis").
        random_seed: For a recipe that draws its edits, such as typos.

    Returns:
        For each text, a list of (start, end, replacement), by character offsets. A pair's offsets run through its
        fields laid end to end.

    Example:
        >>> from attacktrain import allowed_edits
        >>> (2, 6, "movie") in allowed_edits("synonyms", ["A film."])[0]
        True
    """
    from attacktrain.attacks.edits import single_edits

    if isinstance(texts, str):
        raise UsageError("allowed_edits takes a list of texts. Put this one in a list.")
    contents = (text if isinstance(text, str) else tuple(text) for text in texts)
    return single_edits(as_attack(attack), contents, field_names, random_seed)


def as_attack(attack: str | Attack, device: str | None = None) -> Attack:
    return as_attacks([attack], device=device)[0]


def as_attacks(attacks: Sequence[str | Attack] | str | Attack, **options: Any) -> list[Attack]:
    """Builds those that are names. Each option goes to the recipes that have a use for it, and one must."""
    from attacktrain.attacks import Attack
    from attacktrain.recipes.kit import Kit, refuse_unused

    built, unused = [], Kit(RecipeOptions(**options)).unused()
    listed = attacks.split(",") if isinstance(attacks, str) else attacks
    for attack in listed if isinstance(listed, Sequence) else [listed]:
        if isinstance(attack, str):
            name, kit = attack.strip().lower().replace("_", "-"), Kit(RecipeOptions(**options))
            if name not in RECIPES:
                raise unknown_name("recipe", name, RECIPES)
            build: Callable[[Kit], Attack] = import_module(f"{__name__}.{name.replace('-', '_')}").build
            attack = replace(kit.finish(build(kit)), name=name)
            unused &= kit.unused()
        if not isinstance(attack, Attack):
            hint = " For one of attacktrain.compat, pass attack.native()." if hasattr(attack, "native") else ""
            raise UsageError(f"An attack is a recipe's name or an Attack, not {type(attack).__name__}.{hint}")
        built.append(attack)
    refuse_unused(",".join(attack.name for attack in built) or "none", unused)
    return built
