"""What the adapters share: TextAttack's classes around our parts, and our parts around a user's subclasses."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable
from typing import Any

from attacktrain.attacks import Attack, Constraint, Goal, Probe, Search, Transformation
from attacktrain.attacks.parts import Part
from attacktrain.errors import UsageError
from attacktrain.reporting.terminal import warn
from attacktrain.text import Text


def call(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `function`, with a message that lists its arguments if these are not among them."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"{name}: {error}. Here it takes ({', '.join(signature.parameters)}).") from None
    return function(*args, **kwargs)


def ready_made(base: type) -> Callable[[Callable[..., Part]], Any]:
    """Turns a function from TextAttack's arguments to our part into a subclass of `base` that holds it as `part`."""

    def decorate(make: Callable[..., Part]) -> Any:
        def build(self: Any, *args: Any, **kwargs: Any) -> None:
            vars(self)["part"] = call(make.__name__, make, *args, **kwargs)

        def set_attribute(self: Any, name: str, value: Any) -> None:
            if type(self) is made:
                raise UsageError(f"Setting `{name}` would not reach {make.__name__}. Pass it to the constructor.")
            vars(self)[name] = value

        members = {"__init__": build, "__setattr__": set_attribute, "__module__": make.__module__}
        made = type(make.__name__, (base,), members)
        return made

    return decorate


def dropped(name: str, substitute: str) -> Any:
    """A class that can be imported, as scripts often do with no use for it, and that refuses to be used."""

    def refuse(*_: Any, **__: Any) -> None:
        raise UsageError(f"attacktrain has no {name}. {substitute}")

    return type(name, (), {"__init__": refuse, "build": staticmethod(refuse)})


def no_effect(owner: str, reason: str, **given: Any) -> None:
    """Says so for each argument that is not None."""
    if names := [name for name, value in given.items() if value is not None]:
        warn(f"{owner}: {', '.join(names)} has no effect here. {reason}")


def overrides(thing: Any, *hooks: str) -> bool:
    """Whether the user's own code stands behind one of these methods."""
    methods = (getattr(thing, hook, None) for hook in hooks)
    return any(m is not None and not getattr(m, "__module__", "").startswith("attacktrain.") for m in methods)


class Theirs:
    """The base of the classes that users subclass."""

    part: Any = None
    """Ours, in a ready-made class."""

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in _settings(self.part or self).items() if key != "type")
        return f"{type(self).__name__}({settings})"


def _settings(thing: Any) -> dict[str, Any]:
    return thing.describe() if isinstance(thing, Part) else Part.describe(thing)


class Adapter(Part):
    """One of our parts that calls `wrapped`, a user's object."""

    wrapped: Any

    @classmethod
    def around(cls, wrapped: Any, **more: Any) -> Any:
        # Results name a part by its class.
        adapter = type(type(wrapped).__name__, (cls,), {})()
        vars(adapter).update(wrapped=wrapped, **more)
        return adapter

    def describe(self) -> dict[str, Any]:
        return _settings(self.wrapped)


def lone_probe(text: Text, constraint: Constraint | None = None) -> Probe:
    """For running one of our parts outside an attack, where a subclass calls `super()`."""
    attack = Attack(Goal(), [constraint] if constraint else [], Transformation(), Search())
    return Probe(attack, None, text.original, None, random.getrandbits(32))
