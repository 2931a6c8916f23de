"""TextAttack's import paths, over attacktrain's engine: `import attacktrain.compat as textattack`."""

import sys

from attacktrain.compat import (
    attack_recipes,
    attack_results,
    attacker,
    augmentation,
    constraints,
    datasets,
    goal_functions,
    loggers,
    metrics,
    models,
    search_methods,
    shared,
    trainer,
    transformations,
)
from attacktrain.compat.attack import Attack
from attacktrain.compat.attacker import AttackArgs, Attacker
from attacktrain.compat.trainer import Trainer, TrainingArgs

__all__ = [
    "Attack",
    "AttackArgs",
    "Attacker",
    "Trainer",
    "TrainingArgs",
    "attack_recipes",
    "attack_results",
    "augmentation",
    "constraints",
    "datasets",
    "goal_functions",
    "loggers",
    "metrics",
    "models",
    "search_methods",
    "shared",
    "transformations",
]

# Each of TextAttack's trees of modules is one module here, which also answers to these paths.
_OTHER_PATHS = {
    attack_recipes: "attack_recipes.attack_recipe",
    attack_results: "goal_function_results goal_function_results.goal_function_result",
    attacker: "attack_args",
    augmentation: "augmentation.augmenter augmentation.recipes llms prompt_augmentation",
    constraints: "constraints.constraint constraints.pre_transformation constraints.pre_transformation_constraint "
    "constraints.overlap constraints.grammaticality constraints.grammaticality.language_models constraints.semantics "
    "constraints.semantics.sentence_encoders",
    goal_functions: "goal_functions.goal_function goal_functions.classification goal_functions.text "
    "goal_functions.custom",
    metrics: "metrics.attack_metrics metrics.quality_metrics",
    models: "models.wrappers",
    shared: "shared.attacked_text shared.utils shared.word_embeddings",
    trainer: "training_args",
    transformations: "transformations.word_swaps transformations.word_insertions transformations.word_merges "
    "transformations.sentence_transformations",
}


def _register_paths() -> None:
    for module, paths in _OTHER_PATHS.items():
        for path in (f"{__name__}.{tail}" for tail in paths.split()):
            parent, _, name = path.rpartition(".")
            sys.modules[path] = module
            setattr(sys.modules[parent], name, module)


_register_paths()
