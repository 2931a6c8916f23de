"""Make NLP models robust: attack a model while it trains, and train on what the attack finds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attacktrain.attacks import Attack as Attack
    from attacktrain.data import DataOptions as DataOptions
    from attacktrain.errors import RunError as RunError
    from attacktrain.errors import UsageError as UsageError
    from attacktrain.evaluation.attack_args import AttackArgs as AttackArgs
    from attacktrain.evaluation.attacker import Attacker as Attacker
    from attacktrain.evaluation.eval_args import EvalArgs as EvalArgs
    from attacktrain.evaluation.evaluate import evaluate as evaluate
    from attacktrain.evaluation.findings import Evaluation as Evaluation
    from attacktrain.models.folding import fold_characters as fold_characters
    from attacktrain.models.store.loading import load_weights as load_weights
    from attacktrain.models.store.saving import save_model as save_model
    from attacktrain.models.victims.loading import load_victim as load_victim
    from attacktrain.models.victims.served.classifier import ServedClassifier as ServedClassifier
    from attacktrain.models.vocabulary import replace_vocabulary as replace_vocabulary
    from attacktrain.models.vocabulary import trim_vocabulary as trim_vocabulary
    from attacktrain.recipes import allowed_edits as allowed_edits
    from attacktrain.recipes import build_attack as build_attack
    from attacktrain.recipes.augmenters import Augmenter as Augmenter
    from attacktrain.recipes.augmenters import build_augmenter as build_augmenter
    from attacktrain.reporting.collected import Results as Results
    from attacktrain.reporting.result_files import read_results as read_results
    from attacktrain.reporting.results import AttackResult as AttackResult
    from attacktrain.served_args import ServedArgs as ServedArgs
    from attacktrain.serving import pipeline as pipeline
    from attacktrain.training.adafactor import Adafactor as Adafactor
    from attacktrain.training.args import TrainingArgs as TrainingArgs
    from attacktrain.training.callback import AdversarialCallback as AdversarialCallback
    from attacktrain.training.trainer import Trainer as Trainer

# Each name is imported when first used, so that `import attacktrain` and `--help` do not wait for torch.
_HOMES = {
    "Adafactor": "training.adafactor",
    "AdversarialCallback": "training.callback",
    "Attack": "attacks",
    "AttackArgs": "evaluation.attack_args",
    "AttackResult": "reporting.results",
    "Attacker": "evaluation.attacker",
    "Augmenter": "recipes.augmenters",
    "DataOptions": "data",
    "EvalArgs": "evaluation.eval_args",
    "Evaluation": "evaluation.findings",
    "Results": "reporting.collected",
    "RunError": "errors",
    "ServedArgs": "served_args",
    "ServedClassifier": "models.victims.served.classifier",
    "Trainer": "training.trainer",
    "TrainingArgs": "training.args",
    "UsageError": "errors",
    "allowed_edits": "recipes",
    "build_attack": "recipes",
    "build_augmenter": "recipes.augmenters",
    "evaluate": "evaluation.evaluate",
    "fold_characters": "models.folding",
    "load_victim": "models.victims.loading",
    "load_weights": "models.store.loading",
    "pipeline": "serving",
    "read_results": "reporting.result_files",
    "replace_vocabulary": "models.vocabulary",
    "save_model": "models.store.saving",
    "trim_vocabulary": "models.vocabulary",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
