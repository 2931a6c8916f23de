"""Ways to turn a batch into losses. The classes are imported when first used, so that listing them is instant."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from attacktrain.errors import UsageError, unknown_name
from attacktrain.options import name_and_arguments

if TYPE_CHECKING:
    from attacktrain.training.methods.base import Method as Method
    from attacktrain.training.methods.base import Step as Step
    from attacktrain.training.methods.embedding import FGM as FGM
    from attacktrain.training.methods.embedding import PGD as PGD
    from attacktrain.training.methods.embedding import FreeLB as FreeLB
    from attacktrain.training.methods.embedding import FreeLBPlus as FreeLBPlus
    from attacktrain.training.methods.simple import Flooding as Flooding
    from attacktrain.training.methods.simple import Plain as Plain
    from attacktrain.training.methods.simple import RandomSubstitution as RandomSubstitution
    from attacktrain.training.methods.twins import Consistency as Consistency

METHODS = {
    "consistency": "a loss between each row's output and its adversarial twin's, attacked at every step",
    "fgm": "one gradient step on the embeddings, beside the clean loss",
    "flooding": "keeps the training loss from falling below a level",
    "freelb": "several gradient steps on the embeddings, training on each",
    "freelb++": "FreeLB with many more steps",
    "pgd": "several projected gradient steps on the embeddings, training on the last",
    "plain": "the task's loss on clean and adversarial rows: TextAttack's scheme",
    "random": "trains on rows with random edits in place of the clean ones",
}
_CLASSES = {
    "consistency": "twins.Consistency",
    "fgm": "embedding.FGM",
    "flooding": "simple.Flooding",
    "freelb": "embedding.FreeLB",
    "freelb++": "embedding.FreeLBPlus",
    "pgd": "embedding.PGD",
    "plain": "simple.Plain",
    "random": "simple.RandomSubstitution",
}
_HOMES = dict(path.split(".")[::-1] for path in (*_CLASSES.values(), "base.Method", "base.Step"))
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def build_method(spec: str) -> Method:
    """From a name, or a name with settings such as `freelb^steps=3,step_size=0.05`."""
    name = spec.partition("^")[0].strip().lower()
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    kind = __getattr__(_CLASSES[name].split(".")[1])
    try:
        _, unnamed, named = name_and_arguments(spec)
        return kind(*unnamed, **named)
    except (TypeError, UsageError) as error:
        raise UsageError(f"{spec} is no setting of `{name}`. Its defaults are {kind().spec()}.\n{error}") from None
