"""Swift: TextFooler's lexicon and constraints, with edits chosen by gradients in place of queries."""

from dataclasses import replace

from attacktrain.attacks import Attack
from attacktrain.attacks.searches import GradientSearch
from attacktrain.recipes import textfooler
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return replace(textfooler.build(kit), search=GradientSearch())
