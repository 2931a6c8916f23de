"""An attack from `--attack-from-file`, or from TextAttack's four flags for its parts."""

from __future__ import annotations

import argparse
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from attacktrain.cli import inputs
from attacktrain.cli.flags import given
from attacktrain.errors import UsageError, unknown_name
from attacktrain.evaluation.attack_args import AttackArgs
from attacktrain.options import name_and_arguments
from attacktrain.recipes.options import RecipeOptions

if TYPE_CHECKING:
    from attacktrain.attacks import Attack

_PART_FLAGS = {"goal_function", "constraints", "transformation", "search_method"}
FLAGS = {*_PART_FLAGS, "attack_from_file"}
_CLASSES = {
    "goal_functions": {
        "hardlabel-classification": "HardLabelClassification",
        "input-reduction": "InputReduction",
        "maximize-levenshtein": "MaximizeLevenshtein",
        "minimize-bleu": "MinimizeBleu",
        "non-overlapping-output": "NonOverlappingOutput",
        "targeted-classification": "TargetedClassification",
        "untargeted-classification": "UntargetedClassification",
    },
    "constraints": {
        "bert-score": "BERTScore",
        "bleu": "BLEU",
        "chrf": "chrF",
        "cola": "COLA",
        "edit-distance": "LevenshteinEditDistance",
        "embedding": "WordEmbeddingDistance",
        "goog-lm": "GoogleLanguageModel",
        "gpt2": "GPT2",
        "infer-sent": "InferSent",
        "lang-tool": "LanguageTool",
        "learning-to-write": "LearningToWriteLanguageModel",
        "max-word-index": "MaxWordIndexModification",
        "max-words-perturbed": "MaxWordsPerturbed",
        "meteor": "METEOR",
        "muse": "MultilingualUniversalSentenceEncoder",
        "part-of-speech": "PartOfSpeech",
        "repeat": "RepeatModification",
        "sbert": "SBERT",
        "stopword": "StopwordModification",
        "thought-vector": "ThoughtVector",
        "use": "UniversalSentenceEncoder",
    },
    "transformations": {
        "random-synonym-insertion": "WordInsertionRandomSynonym",
        "word-deletion": "WordDeletion",
        "word-swap-deletions": "WordSwapDeletions",
        "word-swap-embedding": "WordSwapEmbedding",
        "word-swap-gradient": "WordSwapGradientBased",
        "word-swap-homoglyph": "WordSwapHomoglyphSwap",
        "word-swap-hownet": "WordSwapHowNet",
        "word-swap-inflections": "WordSwapInflections",
        "word-swap-invisible-characters": "WordSwapInvisibleCharacters",
        "word-swap-masked-lm": "WordSwapMaskedLM",
        "word-swap-neighboring-char-swap": "WordSwapNeighboringCharacterSwap",
        "word-swap-qwerty": "WordSwapQWERTY",
        "word-swap-random-char-deletion": "WordSwapRandomCharacterDeletion",
        "word-swap-random-char-insertion": "WordSwapRandomCharacterInsertion",
        "word-swap-random-char-substitution": "WordSwapRandomCharacterSubstitution",
        "word-swap-reorderings": "WordSwapReorderings",
        "word-swap-wordnet": "WordSwapWordNet",
    },
    "search_methods": {
        "beam-search": "BeamSearch",
        "differential-evolution": "DifferentialEvolution",
        "ga-word": "AlzantotGeneticAlgorithm",
        "greedy": "GreedySearch",
        "greedy-word-wir": "GreedyWordSwapWIR",
        "pso": "ParticleSwarmOptimization",
    },
}
_OUR_MODULES = {"goal_functions": "goals", "search_methods": "searches"}


def _part(kind: str, spec: str, wrapper: object = None) -> Any:
    """By TextAttack's name, or by the one that `attacktrain list` shows."""
    from attacktrain.compat.goal_functions import goal_function_of
    from attacktrain.compat.support import call

    name, args, kwargs = name_and_arguments(spec)
    theirs = import_module(f"attacktrain.compat.{kind}")
    ours = import_module(f"attacktrain.attacks.{_OUR_MODULES.get(kind, kind)}")
    if name not in (*_CLASSES[kind], *ours.__all__):
        raise unknown_name(kind.replace("_", " ").removesuffix("s"), name, _CLASSES[kind])
    try:
        if name in _CLASSES[kind]:
            unnamed = [wrapper, *args] if wrapper else args
            return call(name, getattr(theirs, _CLASSES[kind][name]), *unnamed, **kwargs)
        part = call(name, getattr(ours, name), *args, **kwargs)
    except TypeError as error:
        raise UsageError(f"Cannot build {spec!r}: {error}.") from None
    return goal_function_of(part, wrapper) if wrapper else part


def build(
    args: argparse.Namespace, settings: AttackArgs, model: dict[str, Any]
) -> tuple[Attack, AttackArgs, dict[str, Any]]:
    """The attack, the settings with its query budget, and the model's arguments now that it is loaded."""
    if sum(bool(args.typed & way) for way in ({"recipe"}, {"attack_from_file"}, _PART_FLAGS)) > 1:
        raise UsageError("Give one of --recipe, --attack-from-file, and the flags for an attack's parts.")

    from attacktrain import compat
    from attacktrain.compat.models import VictimWrapper
    from attacktrain.models.processes import Processes
    from attacktrain.models.victims.loading import load_victim
    from attacktrain.recipes import as_attacks

    device = Processes.join(settings.device).device_name(settings.device)
    victim = load_victim(**model, task=args.task, precision=settings.precision, device=device)
    wrapper = model["model"] if isinstance(model["model"], compat.models.ModelWrapper) else VictimWrapper(victim)
    if "attack_from_file" in args:
        path, _, name = args.attack_from_file.partition("^")
        attack = inputs.run_file(path, name or "attack")[name or "attack"]
        attack = attack(wrapper) if callable(attack) else attack
    else:
        attack = compat.Attack(
            _part("goal_functions", getattr(args, "goal_function", "untargeted-classification"), wrapper),
            [_part("constraints", spec) for spec in getattr(args, "constraints", ("repeat", "stopword"))],
            _part("transformations", getattr(args, "transformation", "word-swap-embedding")),
            _part("search_methods", getattr(args, "search_method", "greedy-word-wir")),
        )
    if isinstance(attack, compat.Attack):
        settings = replace(settings, query_budget=settings.query_budget or attack.query_budget)
        attack = attack.native(victim.task)
    return as_attacks([attack], **given(args, RecipeOptions))[0], settings, {"model": victim}
