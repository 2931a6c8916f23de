"""Ways to turn a batch into losses. The classes are imported when first used, so that listing them is instant."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attacktrain.errors import UsageError, unknown_name
from attacktrain.options import name_and_arguments

if TYPE_CHECKING:
    from attacktrain.training.methods.base import Method as Method
    from attacktrain.training.methods.base import Step as Step
    from attacktrain.training.methods.consistency import Consistency as Consistency
    from attacktrain.training.methods.embedding import FGM as FGM
    from attacktrain.training.methods.embedding import PGD as PGD
    from attacktrain.training.methods.embedding import FreeLB as FreeLB
    from attacktrain.training.methods.embedding import FreeLBPlus as FreeLBPlus
    from attacktrain.training.methods.simple import Flooding as Flooding
    from attacktrain.training.methods.simple import Paired as Paired
    from attacktrain.training.methods.simple import Plain as Plain
    from attacktrain.training.methods.simple import RandomSubstitution as RandomSubstitution

_METHODS = {
    "consistency": (
        "consistency.Consistency",
        "a loss between the outputs of each row and of its adversarial row, attacked at every step",
    ),
    "fgm": ("embedding.FGM", "one gradient step on the embeddings, beside the clean loss"),
    "flooding": ("simple.Flooding", "keeps the training loss from falling below a level"),
    "freelb": ("embedding.FreeLB", "several gradient steps on the embeddings, training on each"),
    "freelb++": ("embedding.FreeLBPlus", "FreeLB with many more steps"),
    "paired": ("simple.Paired", "the task's loss on each row and on its adversarial row, attacked at every step"),
    "pgd": ("embedding.PGD", "several projected gradient steps on the embeddings, training on the last"),
    "plain": ("simple.Plain", "the task's loss on clean and adversarial rows: TextAttack's scheme"),
    "random": ("simple.RandomSubstitution", "trains on rows with random edits in place of the clean ones"),
}
METHODS = {name: purpose for name, (_, purpose) in _METHODS.items()}
_MODULE_OF = {kind: module for module, kind in (path.split(".") for path, _ in _METHODS.values())}
_MODULE_OF |= {"Method": "base", "Step": "base"}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def build_method(spec: str) -> Method:
    """From a name or `FILE.py:Class`, and any settings, as in `freelb^steps=3,step_size=0.05`."""
    name = spec.partition("^")[0].strip()
    if ".py:" in name:
        kind = _from_file(*name.rsplit(":", 1))
    else:
        name = name.lower()
        if name not in METHODS:
            raise unknown_name("method", name, METHODS)
        kind = __getattr__(_METHODS[name][0].split(".")[1])
    try:
        _, unnamed, named = name_and_arguments(spec)
        return kind(*unnamed, **named)
    except (TypeError, UsageError) as error:
        defaults = f" Its defaults are {kind().spec()}." if name in METHODS else ""
        raise UsageError(f"{spec} is no setting of `{name}`.{defaults}\n{error}") from None


def _from_file(file: str, name: str) -> Any:
    path = Path(file).expanduser().resolve()
    found = spec_from_file_location(f"method_from_{path.stem}", path)
    if not path.is_file() or found is None or found.loader is None:
        raise UsageError(f"There is no Python file {path} to take the method {name} from.")
    module = sys.modules[found.name] = module_from_spec(found)
    found.loader.exec_module(module)
    if not isinstance(kind := getattr(module, name, None), type) or not issubclass(kind, __getattr__("Method")):
        raise UsageError(f"{path} defines no subclass of Method called {name}.")
    return kind
