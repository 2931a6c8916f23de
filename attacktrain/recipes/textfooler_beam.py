"""TextFooler's edits under a narrow beam search, as the standard suite runs them."""

from dataclasses import replace

from attacktrain.attacks import Attack
from attacktrain.attacks.searches import BeamSearch
from attacktrain.recipes import textfooler
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return replace(textfooler.build(kit), search=BeamSearch(2, judge_last=True))
