"""Fixed sets of attacks. A published version never changes: a change gets the next number."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import FitTogether
from attacktrain.attacks.searches import BeamSearch, DisguiseSearch
from attacktrain.attacks.transformations import FittingSwap
from attacktrain.errors import UsageError, unknown_name
from attacktrain.recipes import as_attacks, build_attack

_NEWEST = {"standard": "standard-3", "guard": "guard-2"}
_GUARD_1 = "parted split merged look-alikes styled full-width decorated leet case typos padding"


class Suite(NamedTuple):
    name: str | None
    attacks: list[Attack]
    query_budget: int | None = None
    """For each attack on each row."""
    loose: Sequence[Attack] = ()
    """Attacks whose edits often change the meaning. Their worst case stands beside the headline."""
    kinds: Sequence[Attack] = ()
    """For a filter: attacks that each meet every harmful row, before `attacks` meet the rows that none broke."""


def _standard_1(**options: object) -> Suite:
    words, characters, masked = as_attacks(["textfooler", "deepwordbug", "bae"], **options)
    stronger = replace(words, search=BeamSearch(2, judge_last=True), name="textfooler-beam")
    return Suite("standard-1", [words, characters, masked, stronger], 5000)


def _standard_2(**options: object) -> Suite:
    """It judges each swap alone, and lets a noun become any of its neighbours."""

    def looser(attack: Attack) -> Attack:
        if not isinstance(swap := attack.transformation, FittingSwap):
            return attack
        constraints = [part for part in attack.constraints if not isinstance(part, FitTogether)]
        any_noun = FittingSwap(swap.scorer, swap.min_fit, swap.lexicon, swap.stopwords)
        return replace(attack, constraints=constraints, transformation=any_noun)

    newer = _standard_3(**options)
    return newer._replace(name="standard-2", attacks=list(map(looser, newer.attacks)))


def _standard_3(**options: object) -> Suite:
    attacks = as_attacks(["faithful", "typos", "exhaustive", "textfooler", "deepwordbug", "bae"], **options)
    return Suite("standard-3", attacks[:3], 2000, attacks[3:])


def _guard(version: str, names: str, passes: int, **options: object) -> Suite:
    if options.get("perturbation"):
        raise UsageError("The guard suite tries every kind of disguise. For some of them, use --recipe disguise.")

    def disguise(name: str, kinds: str) -> Attack:
        attack = build_attack("disguise", **options | {"perturbation": kinds})
        return replace(attack, name=name, search=DisguiseSearch(passes=passes))

    combined = disguise("disguise", names.replace(" ", ","))
    return Suite(version, [combined], 1000, kinds=[disguise(name, name) for name in names.split()])


SUITES: dict[str, Callable[..., Suite]] = {
    "standard-1": _standard_1,
    "standard-2": _standard_2,
    "standard-3": _standard_3,
    "guard-1": partial(_guard, "guard-1", _GUARD_1, 1),
    "guard-2": partial(_guard, "guard-2", f"{_GUARD_1} repeated dropped masked grouped woven", 4),
}


def build_suite(
    name: str | None, attacks: Sequence[Attack | str] | None, query_budget: int | None, **options: object
) -> Suite:
    """The named suite, or else `attacks`. A suite with any setting changed says so in its name."""
    changed = [key for key, value in options.items() if key != "device" and value not in (None, ())]
    if attacks is not None:
        if changed and not attacks:
            raise UsageError(f"--{changed[0].replace('_', '-')} needs an attack. Choose a --recipe, or leave it out.")
        return Suite(None, as_attacks(attacks, **options), query_budget)
    name = _NEWEST.get(name or "standard", name)
    if name not in SUITES:
        raise unknown_name("suite", str(name), [*_NEWEST, *SUITES])
    suite = SUITES[name](**options)
    if query_budget not in (None, suite.query_budget):
        changed.append("query_budget")
    if changed:
        name = f"{name} with another {', '.join(key.replace('_', ' ') for key in changed)}"
    return suite._replace(name=name, query_budget=query_budget or suite.query_budget)
