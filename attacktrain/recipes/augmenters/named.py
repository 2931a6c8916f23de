"""The augmenters that have names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from attacktrain.attacks import Attack, Constraint, Goal, Probe, Search, Transformation
from attacktrain.attacks import transformations as edits
from attacktrain.attacks.constraints import EditOnce, LabelGuard, MaxWordsChanged, SamePartOfSpeech
from attacktrain.attacks.searches import DisguiseSearch
from attacktrain.errors import UsageError, unknown_name
from attacktrain.recipes import checklist, clare, deepwordbug, disguise, everyday
from attacktrain.recipes.augmenters import AUGMENTERS
from attacktrain.recipes.augmenters.augmenter import Augmenter
from attacktrain.recipes.augmenters.translation import BackTranslation
from attacktrain.recipes.kit import Kit, refuse_unused
from attacktrain.recipes.options import RecipeOptions
from attacktrain.reporting.terminal import warn
from attacktrain.text import Text, split_words

__all__ = ["build_augmenter"]

Parts = tuple[list[Transformation], list[Constraint]]
_NEAREST = 5
"""An attack's victim picks among many neighbours. Drawn at random, only the nearest are synonyms often enough."""


def _wordnet(kit: Kit) -> Parts:
    constraints = [EditOnce(), kit.stopwords(), LabelGuard(), SamePartOfSpeech()]
    return [edits.NeighbourSwap(kit.lexicon(), _NEAREST)], constraints


def _embedding(kit: Kit) -> Parts:
    if not kit.lexicon().has_vectors:
        warn(f"No word vectors were given with --lexicon, so `embedding` uses the table {kit.lexicon().name}.")
        return _wordnet(kit)
    constraints = [EditOnce(), kit.stopwords(), LabelGuard(), *kit.word_similarity(0.8)]
    return [edits.NeighbourSwap(kit.lexicon(), limit=50)], constraints


def _charswap(kit: Kit) -> Parts:
    attack = deepwordbug.build(kit)
    return [attack.transformation], [EditOnce(), kit.stopwords(), LabelGuard()]


def _eda(kit: Kit) -> Parts:
    swap, insertion = edits.NeighbourSwap(kit.lexicon(), _NEAREST), edits.NeighbourInsertion(kit.lexicon(), _NEAREST)
    return [swap, insertion, edits.ExchangeWords(), edits.DeleteWord()], [EditOnce(), kit.stopwords(), LabelGuard()]


def _checklist(kit: Kit) -> Parts:
    attack = checklist.build(kit)
    return [attack.transformation], list(attack.constraints)


def _clare(kit: Kit) -> Parts:
    attack = clare.build(kit)
    return [attack.transformation], list(attack.constraints)


_PARTS: dict[str, Callable[[Kit], Parts]] = {
    "charswap": _charswap,
    "checklist": _checklist,
    "clare": _clare,
    "eda": _eda,
    "embedding": _embedding,
    "wordnet": _wordnet,
}


class _Disguiser(Augmenter):
    """A disguise has one style throughout, so it is not drawn word by word."""

    def __init__(self, attack: Attack, share: float | None, variants: int, seed: int, name: str) -> None:
        parts = attack.transformation, attack.constraints, 1.0 if share is None else share, variants
        super().__init__(*parts, random_seed=seed, splitter=attack.splitter, name=name)
        self._share = share

    async def _edited(self, probe: Probe) -> Text:
        return await DisguiseSearch().sample(probe, self._share)


def build_augmenter(
    name: str,
    *,
    pct_words_to_swap: float | None = None,
    transformations_per_example: int = 1,
    random_seed: int = 42,
    translator: str | None = None,
    pivot: str | None = None,
    language: str | None = None,
    **options: Any,
) -> Augmenter:
    """Builds a named augmenter.

    Args:
        name: One of `attacktrain list augmenters`.
        pct_words_to_swap: The share of the words to change.
        transformations_per_example: The most variants of each text.
        random_seed: Seeds each text's draws.
        translator: For back-translation, "FORWARD[,BACKWARD]".
        pivot: The language to go through, for a T5's instruction.
        language: The texts' own language, for a T5's instruction.
        **options: The recipe flags, as for `build_attack`.

    Returns:
        The augmenter.
    """
    name = name.strip().lower().replace("_", "-")
    name = "back-translation" if name == "back-trans" else name
    if name not in AUGMENTERS:
        raise unknown_name("augmenter", name, AUGMENTERS)
    kit = Kit(RecipeOptions(**options))
    if name == "back-translation":
        _refuse(name, **{**vars(kit.options), "device": None}, pct_words_to_swap=pct_words_to_swap)
        models = [model.strip() for model in translator.split(",", 1)] if translator else []
        given = dict(zip(("forward", "backward"), models)) | {"pivot": pivot, "language": language}
        settings: dict[str, Any] = {key: value for key, value in given.items() if value}
        settings |= {"device": kit.options.device, "random_seed": random_seed}
        return BackTranslation(transformations_per_example=transformations_per_example, **settings)
    _refuse(name, translator=translator, pivot=pivot, language=language, margin=kit.options.margin)
    if name.startswith("disguise"):
        kind = name.partition("-")[2] or kit.options.perturbation
        kit = Kit(replace(kit.options, perturbation=kind))
        attack = kit.finish(replace(disguise.build(kit), goal=Goal()))
        refuse_unused(name, kit.unused())
        share = 1.0 if pct_words_to_swap is None and name != "disguise" else pct_words_to_swap
        return _Disguiser(attack, share, transformations_per_example, random_seed, name)
    if name == "everyday":
        attack = everyday.build(kit)
        # The share of words to change takes the place of the attack's cap.
        constraints = [rule for rule in attack.constraints if not isinstance(rule, MaxWordsChanged)]
        transformations, splitter = [attack.transformation], attack.splitter
    else:
        (transformations, constraints), splitter = _PARTS[name](kit), split_words
    finished = kit.finish(Attack(Goal(), constraints, transformations[0], Search(), splitter=splitter))
    refuse_unused(name, kit.unused())
    return Augmenter(
        transformations,
        finished.constraints,
        0.1 if pct_words_to_swap is None else pct_words_to_swap,
        transformations_per_example,
        random_seed=random_seed,
        splitter=finished.splitter,
        name=name,
    )


def _refuse(name: str, **options: object) -> None:
    if unused := [key for key, value in options.items() if value not in (None, (), [])]:
        raise UsageError(f"The augmenter `{name}` has no use for --{unused[0].replace('_', '-')}. Leave it out.")
