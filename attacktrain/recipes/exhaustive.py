"""Every combination of `faithful`'s edits, as far as the query budget reaches."""

from dataclasses import replace

from attacktrain.attacks import Attack
from attacktrain.attacks.searches import ExhaustiveSearch
from attacktrain.recipes import faithful
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return replace(faithful.build(kit), search=ExhaustiveSearch())
